// Package cli is Slipway's command line. A command only turns its input into a record or a call to pkg/driver.
// Results go to stdout, and progress and errors to stderr.
package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"
)

// The groups of commands in the help.
const (
	groupClusters = "clusters"
	groupFleet    = "fleet"
	groupSetup    = "setup"
)

// Main runs one command line, without the program's name, and returns its exit code.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := newRootCommand(a)
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	a.close()
	return a.exit(ctx, cmd, err)
}

// Commands returns the tree of commands, for the program that writes their reference.
func Commands() *cobra.Command { return newRootCommand(&app{}) }

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "slipway",
		Short: "Turn one short record into a Kubernetes cluster that is ready for work",
		Long: `Slipway turns one short record into a Kubernetes cluster that is ready for work,
keeps it that way, and moves fleets to new versions in stages.

It talks to the admin cluster, which runs Cluster API, and finds it as kubectl does.
Exit codes: 0 done, 1 failed, 2 bad input, 3 changes (plan --exit-code).`,
		Example: `  slipway init
  slipway new shop --template local > shop.yaml
  slipway apply -f shop.yaml`,
		Version:       Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.addGlobalFlags(root)
	root.AddGroup(
		&cobra.Group{ID: groupClusters, Title: "Clusters:"},
		&cobra.Group{ID: groupFleet, Title: "Templates, platforms and rollouts:"},
		&cobra.Group{ID: groupSetup, Title: "Setting up:"},
	)

	for _, newCommand := range []func(*app) *cobra.Command{
		newRenderCommand, newPlanCommand, newApplyCommand, newListCommand, newStatusCommand, newKubeconfigCommand,
		newHoldCommand, newUnholdCommand, newDeleteCommand,
	} {
		root.AddCommand(inGroup(groupClusters, newCommand(a)))
	}
	root.AddCommand(inGroup(groupClusters, newNewCommand(a)), inGroup(groupFleet, newTemplateCommand(a)))
	root.AddCommand(inGroup(groupFleet, newPlatformCommand(a)))
	root.AddCommand(inGroup(groupSetup, newInitCommand(a)))
	root.AddCommand(inGroup(groupSetup, newSandboxCommand(a)))
	root.AddCommand(inGroup(groupSetup, newOperatorCommand(a)), inGroup(groupFleet, newRolloutCommand(a)))

	root.AddCommand(inGroup(groupSetup, newRancherCommand(a)))

	root.AddCommand(newVersionCommand(a))

	a.prepare(root)
	return root
}

func inGroup(id string, cmd *cobra.Command) *cobra.Command {
	cmd.GroupID = id
	return cmd
}
