package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func commandsPage(root *cobra.Command) []byte {
	page := bytes.NewBufferString(generatedNote)
	fmt.Fprintf(page, "# Commands\n\n%s\n\n| Command | What it does |\n|---|---|\n", root.Long)
	commands := leaves(root)
	for _, cmd := range commands {
		fmt.Fprintf(page, "| [`%s`](#%s) | %s |\n", cmd.CommandPath(), strings.ReplaceAll(cmd.CommandPath(), " ", "-"), cell(cmd.Short))
	}
	page.WriteString("\n`slipway completion bash` (or `zsh`, `fish`, `powershell`) prints a completion script, which also completes the names\n" +
		"of clusters. `NO_COLOR` turns colours off. Every command but `sandbox` takes these flags:\n")
	writeFlags(page, root.PersistentFlags())
	for _, cmd := range commands {
		fmt.Fprintf(page, "\n## %s\n\n```\n%s\n```\n\n%s\n", cmd.CommandPath(), cmd.UseLine(), cmp.Or(strings.TrimSpace(cmd.Long), cmd.Short+"."))
		if cmd.Example != "" {
			fmt.Fprintf(page, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+strings.Trim(cmd.Example, "\n"), "\n  ", "\n"))
		}
		writeFlags(page, cmd.LocalFlags())
	}
	return page.Bytes()
}

// leaves returns the commands that have no subcommands, in the order of the help.
func leaves(cmd *cobra.Command) (found []*cobra.Command) {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	group := func(sub *cobra.Command) int {
		if i := slices.IndexFunc(cmd.Groups(), func(g *cobra.Group) bool { return g.ID == sub.GroupID }); i >= 0 {
			return i
		}
		return len(cmd.Groups())
	}
	for _, sub := range slices.SortedStableFunc(slices.Values(cmd.Commands()), func(a, b *cobra.Command) int { return group(a) - group(b) }) {
		if !sub.Hidden {
			found = append(found, leaves(sub)...)
		}
	}
	return found
}

func writeFlags(page *bytes.Buffer, flags *pflag.FlagSet) {
	if !flags.HasAvailableFlags() {
		return
	}
	page.WriteString("\n| Flag | Meaning |\n|---|---|\n")
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		argument, usage := pflag.UnquoteUsage(flag)
		name := "--" + flag.Name
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if flag.NoOptDefVal == "" {
			name += " " + argument
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
			usage += " (default " + flag.DefValue + ")"
		}
		fmt.Fprintf(page, "| `%s` | %s |\n", strings.ReplaceAll(name, "|", `\|`), cell(usage))
	})
}

// cell makes plain text safe for one cell of a table.
func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace(strings.Join(strings.Fields(text), " "))
}
