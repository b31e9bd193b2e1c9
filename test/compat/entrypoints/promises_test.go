package entrypoints_test

import (
	"testing"

	"github.com/rancher/kontainer-engine/types"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"slipway.dev/slipway/test/compat/entrypoints"
)

// product is a small command line and driver, which a case changes before it is built.
type product struct {
	command, flag, short, value string
	aliases                     []string
	args                        cobra.PositionalArgs
	options                     map[string]*types.Flag
	then                        func(root, cmd *cobra.Command)
}

func promises(change func(*product)) entrypoints.Promises {
	p := &product{
		command: "apply", flag: "file", short: "f", value: "a.yaml", args: cobra.MaximumNArgs(1),
		options: map[string]*types.Flag{"bundle": {Type: types.StringType}}, then: func(_, _ *cobra.Command) {},
	}
	change(p)
	root, cmd := &cobra.Command{Use: "slipway"}, &cobra.Command{Use: p.command, Aliases: p.aliases, Args: p.args}
	root.AddCommand(cmd)
	if p.flag != "" {
		cmd.Flags().StringP(p.flag, p.short, p.value, "")
	}
	p.then(root, cmd)
	all := entrypoints.Promises{}
	all.AddCommand("", root)
	all.AddOptions("create", &types.DriverFlags{Options: p.options})
	return all
}

func TestBreaksAreFoundAndAdditionsPass(t *testing.T) {
	type cmd = *cobra.Command
	old := promises(func(*product) {})
	for name, c := range map[string]struct {
		change func(*product)
		want   string
	}{
		"renamed command": {func(p *product) { p.command = "make" }, "slipway apply: removed"},
		"renamed flag":    {func(p *product) { p.flag = "from" }, "slipway apply --file: removed"},
		"other shorthand": {func(p *product) { p.short = "F" }, "slipway apply --file as -f: removed"},
		"other default":   {func(p *product) { p.value = "" }, `slipway apply --file default: changed from "a.yaml" to ""`},
		"fewer arguments": {func(p *product) { p.args = cobra.ExactArgs(1) }, "slipway apply with 0 arguments: removed"},
		"required flag": {func(p *product) { p.then = func(_, c cmd) { _ = c.MarkFlagRequired("file") } },
			`slipway apply required flags: changed from "" to "file"`},
		"value made optional": {func(p *product) { p.then = func(_, c cmd) { c.Flag("file").NoOptDefVal = "-" } },
			`slipway apply --file alone: changed from "" to "-"`},
		"removed option": {func(p *product) { p.options = nil }, "Rancher's create option bundle: removed"},
		"option's type": {func(p *product) { p.options["bundle"].Type = types.IntType },
			`Rancher's create option bundle type: changed from "string" to "int"`},
		"option's default": {func(p *product) { p.options["bundle"].Default = &types.Default{DefaultString: "full"} },
			`Rancher's create option bundle default: changed from "" to "defaultString:\"full\""`},

		"new option":     {change: func(p *product) { p.options["more"] = &types.Flag{} }},
		"more arguments": {change: func(p *product) { p.args = cobra.MaximumNArgs(2) }},
		"old name kept":  {change: func(p *product) { p.command, p.aliases = "make", []string{"apply"} }},
		"new command and flag": {change: func(p *product) {
			p.then = func(root, c cmd) { root.AddCommand(&cobra.Command{Use: "plan"}); c.Flags().Bool("wait", true, "") }
		}},
		"flag made global": {change: func(p *product) {
			p.flag, p.then = "", func(root, _ cmd) { root.PersistentFlags().StringP("file", "f", "a.yaml", "") }
		}},
	} {
		if breaks := old.Breaks(promises(c.change)); c.want == "" {
			assert.Empty(t, breaks, name)
		} else {
			assert.Equal(t, []string{c.want}, breaks, name)
		}
	}
}
