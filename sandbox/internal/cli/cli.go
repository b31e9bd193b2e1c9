// Package cli is the sandbox's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/home"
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
			"State is kept in $SLIPWAY_SANDBOX_DIR, or else in your cache folder.",
		SilenceErrors: true, SilenceUsage: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(upCommand(), downCommand(), statusCommand(), kubeconfigCommand(), clusterCommand(), simulateCommand(), &cobra.Command{
		Use: supervisor.Command, Hidden: true,
		RunE: inFolder(func(cmd *cobra.Command, _ home.Dir, _ []string) error { return supervisor.Main(cmd.Context()) }),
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

func upCommand() *cobra.Command {
	return &cobra.Command{
		Use: "up", Short: "Start the sandbox, unless it runs, and wait until it is ready", Args: cobra.NoArgs,
		RunE: inFolder(func(cmd *cobra.Command, dir home.Dir, _ []string) error {
			began := time.Now()
			if err := supervisor.Up(cmd.Context(), dir, cmd.ErrOrStderr()); err != nil {
				return err
			}
			endpoint, err := control.Connect(dir)
			if err != nil {
				return err
			}
			status, err := endpoint.Status(cmd.Context())
			if err != nil {
				return err
			}
			cmd.PrintErrf("The sandbox is ready (%.1fs)\n", time.Since(began).Seconds())
			return printStatus(cmd.OutOrStdout(), status)
		}),
	}
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use: "down", Short: "Stop the sandbox and delete its clusters and files", Args: cobra.NoArgs,
		RunE: inFolder(func(cmd *cobra.Command, dir home.Dir, _ []string) error {
			if err := supervisor.Down(cmd.Context(), dir); err != nil {
				return err
			}
			cmd.PrintErrln("The sandbox is down")
			return nil
		}),
	}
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
