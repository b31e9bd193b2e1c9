// Package entrypoints lists what the command line and the Rancher driver promise, in a form that two commits can compare.
package entrypoints

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rancher/kontainer-engine/types"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Promises holds each thing that a user may rely on, with its value if it has one.
type Promises map[string]string

// Breaks returns the promises that now lacks, or has with another value. Of a thing that is gone with all its parts,
// such as a command and its flags, it names only the thing.
func (p Promises) Breaks(now Promises) (breaks []string) {
	gone := func(name string) bool {
		_, was := p[name]
		_, is := now[name]
		return was && !is
	}
	for name, old := range p {
		words, partOfGone := strings.Fields(name), false
		for n := 1; n < len(words); n++ {
			partOfGone = partOfGone || gone(strings.Join(words[:n], " "))
		}
		switch {
		case partOfGone:
		case gone(name):
			breaks = append(breaks, name+": removed")
		case now[name] != old:
			breaks = append(breaks, fmt.Sprintf("%s: changed from %q to %q", name, old, now[name]))
		}
	}
	return breaks
}

// AddCommand adds a command and those below it. Hidden ones count: that is how an old name is kept.
func (p Promises) AddCommand(parent string, cmd *cobra.Command) {
	for _, name := range append([]string{cmd.Name()}, cmd.Aliases...) {
		path := strings.TrimSpace(parent + " " + name)
		p[path] = ""
		p.addArguments(path, cmd)
		p.addFlags(path, cmd)
		for _, sub := range cmd.Commands() {
			p.AddCommand(path, sub)
		}
	}
}

func (p Promises) addArguments(path string, cmd *cobra.Command) {
	for _, word := range cmd.ValidArgs {
		p[path+" "+word] = ""
	}
	for count := range 4 {
		if !cmd.HasSubCommands() && cmd.ValidateArgs(slices.Repeat([]string{"name"}, count)) == nil {
			p[fmt.Sprintf("%s with %d arguments", path, count)] = ""
		}
	}
}

func (p Promises) addFlags(path string, cmd *cobra.Command) {
	var required []string
	add := func(flag *pflag.Flag) {
		name := path + " --" + flag.Name
		p[name], p[name+" type"], p[name+" default"], p[name+" alone"] = "", flag.Value.Type(), flag.DefValue, flag.NoOptDefVal
		if flag.Shorthand != "" {
			p[name+" as -"+flag.Shorthand] = ""
		}
		if flag.Annotations[cobra.BashCompOneRequiredFlag] != nil {
			required = append(required, flag.Name)
		}
	}
	cmd.InheritedFlags().VisitAll(add)
	cmd.LocalFlags().VisitAll(add)
	p[path+" required flags"] = strings.Join(required, ",")
}

// AddOptions adds the options of one of Rancher's calls.
func (p Promises) AddOptions(call string, flags *types.DriverFlags) {
	for option, flag := range flags.GetOptions() {
		name := fmt.Sprintf("Rancher's %s option %s", call, option)
		p[name], p[name+" type"], p[name+" password"] = "", flag.GetType(), fmt.Sprint(flag.GetPassword())
		p[name+" default"] = flag.GetValue()
		if given := flag.GetDefault(); given != nil {
			p[name+" default"] += strings.TrimSpace(given.String())
		}
	}
}
