package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/home"
	"slipway.dev/slipway/sandbox/internal/supervisor"
)

func upCommand() *cobra.Command {
	var opts control.Options
	var checkOnly bool
	cmd := &cobra.Command{
		Use: "up", Short: "Start the sandbox, unless it runs, and wait until it is ready", Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if !opts.Real && (opts.Outbound || checkOnly) {
				return errors.New("--outbound and --check are about real machines; add --real")
			}
			return nil
		},
		RunE: inFolder(func(cmd *cobra.Command, dir home.Dir, _ []string) error {
			if checkOnly {
				return supervisor.CheckReal()
			}
			return up(cmd, dir, opts)
		}),
	}
	cmd.Flags().BoolVar(&opts.Real, "real", false, "boot real machines with kubeadm, on which pods really run; needs Linux and root")
	cmd.Flags().BoolVar(&opts.Outbound, "outbound", false, "let real machines connect to what this host can, such as public registries")
	cmd.Flags().BoolVar(&checkOnly, "check", false, "start nothing, and fail if this host cannot run real machines")
	return cmd
}

func up(cmd *cobra.Command, dir home.Dir, opts control.Options) error {
	began := time.Now()
	if err := supervisor.Up(cmd.Context(), dir, opts, cmd.ErrOrStderr()); err != nil {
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
	if status.Options != opts {
		return fmt.Errorf("a sandbox already runs in %s, and its machines are %s; stop it with `slipway sandbox down`, "+
			"or set SLIPWAY_SANDBOX_DIR to another folder", dir, machines(status.Options))
	}
	cmd.PrintErrf("The sandbox is ready (%.1fs)\n", time.Since(began).Seconds())
	return printStatus(cmd.OutOrStdout(), status)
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
