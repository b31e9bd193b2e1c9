// Package cli is the sandbox's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/home"
	"slipway.dev/slipway/sandbox/internal/machine"
	"slipway.dev/slipway/sandbox/internal/supervisor"
)

// failure marks an error that arose after the command line was accepted.
type failure struct{ error }

// Run runs one command line and returns the exit code: 0 done, 1 failed, 2 bad input.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use: "slipway-sandbox", Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "slipway sandbox"},
		Short: "Run an admin cluster that can make workload clusters, with no Docker, cloud or root",
		Long: "Run an admin cluster that can make workload clusters, with no Docker, cloud or root.\n\n" +
			"Control planes and Cluster API are real; nodes are simulated, and no container runs.\n" +
			"With \"up --real\", as root on Linux, kubeadm boots real nodes, and pods really run.\n" +
			"State is kept in $SLIPWAY_SANDBOX_DIR, or else in your cache folder.",
		SilenceErrors: true, SilenceUsage: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(upCommand(), downCommand(), statusCommand(), kubeconfigCommand(), clusterCommand(), imageCommand(), simulateCommand())
	root.AddCommand(&cobra.Command{
		Use: supervisor.Command, Hidden: true,
		RunE: inFolder(func(cmd *cobra.Command, _ home.Dir, _ []string) error { return supervisor.Main(cmd.Context()) }),
	}, &cobra.Command{
		Use: machine.Command, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return machine.Boot(args[0]) },
	})
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "error:", err)
	if errors.As(err, &failure{}) {
		return 1
	}
	return 2
}

// inFolder makes a RunE that finds the sandbox's folder, and marks any error as a failure.
func inFolder(run func(*cobra.Command, home.Dir, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		dir, err := home.Find()
		if err == nil {
			err = run(cmd, dir, args)
		}
		if err != nil {
			return failure{err}
		}
		return nil
	}
}

// connected is inFolder for a command that needs a running sandbox.
func connected(run func(*cobra.Command, control.Endpoint, []string) error) func(*cobra.Command, []string) error {
	return inFolder(func(cmd *cobra.Command, dir home.Dir, args []string) error {
		endpoint, err := control.Connect(dir)
		if err != nil {
			return err
		}
		return run(cmd, endpoint, args)
	})
}
