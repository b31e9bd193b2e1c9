// Package cli is Slipway's command line. Each command has a file of its name, in which it loads its input (package input),
// connects (package admincluster), calls pkg/driver and prints the result (package ui). Read apply.go first.
package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
)

// Main runs one command line, without the program's name, and returns its exit code.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	o := &rootOptions{streams: ui.Streams{In: stdin, Out: stdout, Err: stderr}}
	root := newRootCommand(o)
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	o.admin.Close()
	return int(o.report(ctx, cmd, err))
}

// Commands returns the tree of commands, for the program that writes their reference.
func Commands() *cobra.Command { return newRootCommand(&rootOptions{}) }

// rootOptions hold the global flags. A command gets only streams and admin.
type rootOptions struct {
	streams ui.Streams
	admin   admincluster.Connector
	// parsed is set once cobra has accepted the command line. An error before that is a usage error.
	parsed bool
}

func newRootCommand(o *rootOptions) *cobra.Command {
	root := &cobra.Command{
		Use:   "slipway",
		Short: "Turn one short record into a Kubernetes cluster that is ready for work",
		Long: `Slipway turns one short record into a Kubernetes cluster that is ready for work,
keeps it that way, and moves fleets to new versions in stages.

It talks to the admin cluster, which runs Cluster API, and finds it as kubectl does.

Exit codes: 0 done, 1 failed or interrupted, 2 bad input, 3 changes (plan --exit-code).`,
		Example: `  slipway init
  slipway new shop --template local > shop.yaml
  slipway apply -f shop.yaml`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	streams, admin := &o.streams, &o.admin
	admin.UserAgent = "slipway/" + version
	flags := root.PersistentFlags()
	flags.StringVar(&admin.Kubeconfig, "kubeconfig", "", "the admin cluster's kubeconfig (default $KUBECONFIG, then ~/.kube/config)")
	flags.StringVar(&admin.Context, "context", "", "the kubeconfig's context to use")
	flags.StringVarP(&admin.NamespaceFlag, "namespace", "n", "", "the namespace of the records (default the context's)")
	flags.CountVarP(&streams.Verbosity, "verbose", "v", "log each write and decision; -vv adds Helm's own log")
	flags.BoolVar(&streams.ShowSensitive, "show-sensitive", false, "print errors and pods' logs that may quote a Secret")
	_ = root.RegisterFlagCompletionFunc("context", completeContext(admin))
	_ = root.RegisterFlagCompletionFunc("namespace", completeNamespace(admin))

	group := func(title string, commands ...func(*ui.Streams, *admincluster.Connector) *cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, newCommand := range commands {
			cmd := newCommand(streams, admin)
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Clusters:", newNewCommand, newImportCommand, newJoinCommand, newRenderCommand, newPlanCommand, newApplyCommand, newListCommand,
		newStatusCommand, newHistoryCommand, newKubeconfigCommand, newHoldCommand, newUnholdCommand, newRollbackCommand, newDeleteCommand)
	group("Templates, platforms and fleets:", newTemplateCommand, newPlatformCommand, newChannelCommand, newRolloutCommand, newDashboardCommand)
	group("Setting up:", newInitCommand, newUninstallCommand, newSandboxCommand, newOperatorCommand, newAgentCommand, newRancherCommand)
	root.AddCommand(newVersionCommand(streams))
	fitHelp(root)
	o.prepare(root)
	return root
}

// prepare walks the tree of commands. It makes each command apply the global flags before it runs, and makes an unknown
// subcommand an error at every level. PersistentPreRun would not do: cobra calls it before it checks required flags.
func (o *rootOptions) prepare(cmd *cobra.Command) {
	switch run := cmd.RunE; {
	case run != nil:
		completeNoFiles(cmd)
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			o.parsed = true
			if o.streams.Verbosity > 0 {
				o.admin.Logger = slog.New(slog.NewTextHandler(o.streams.Err, &slog.HandlerOptions{Level: o.streams.LogLevel()}))
				klog.SetSlogLogger(o.admin.Logger)
			}
			return run(cmd, args)
		}
	case cmd.HasSubCommands():
		cmd.Args, cmd.DisableFlagsInUseLine = unknownCommand, true
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, sub := range cmd.Commands() {
		o.prepare(sub)
	}
}

func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %q?", args[0], near[0])
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if cmd.HasParent() {
		return fmt.Errorf("unknown command %q; use one of %s", args[0], strings.Join(names, ", "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// fitHelp makes every command's help fit the terminal that it is printed on.
func fitHelp(root *cobra.Command) {
	standard := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		out := cmd.OutOrStdout()
		var text strings.Builder
		cmd.SetOut(&text)
		standard(cmd, args)
		cmd.SetOut(out)
		cmd.Print(ui.ReflowHelp(text.String(), ui.TerminalWidth(out)))
	})
}

func keyOf(o metav1.Object) driver.Key {
	return driver.Key{Namespace: o.GetNamespace(), Name: o.GetName()}
}
