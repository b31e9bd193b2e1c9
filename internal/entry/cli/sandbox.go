package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
)

const sandboxProgram = "slipway-sandbox"

func newSandboxCommand(*ui.Streams, *admincluster.Connector) *cobra.Command {
	return &cobra.Command{
		Use:   "sandbox up|down|status|kubeconfig|image",
		Short: "Run an admin cluster on this machine, to try Slipway",
		Long: `Run an admin cluster on this machine, with real API servers and Cluster API and
simulated machines. It needs no Docker and no root. As root on Linux, "up --real"
boots real machines with kubeadm, on which pods really run.

This runs the program slipway-sandbox, from beside slipway or from PATH.`,
		Example: `  slipway sandbox up
  slipway sandbox kubeconfig > admin.kubeconfig
  slipway sandbox down`,
		ValidArgs:             []string{"up", "down", "status", "kubeconfig", "image"},
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := findSandbox()
			if err != nil && (len(args) == 0 || args[0] == "--help" || args[0] == "-h") {
				return cmd.Help()
			} else if err != nil {
				return err
			}
			// Exec replaces this process, so the sandbox gets its streams and signals, and the shell gets the sandbox's exit code.
			return fmt.Errorf("starting %s: %w", path, syscall.Exec(path, append([]string{path}, args...), os.Environ()))
		},
	}
}

func findSandbox() (string, error) {
	if self, err := os.Executable(); err == nil {
		if target, err := filepath.EvalSymlinks(self); err == nil {
			self = target
		}
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), sandboxProgram)); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(sandboxProgram); err == nil {
		return path, nil
	}
	return "", errors.New(sandboxProgram + ` is neither beside slipway nor on PATH; "make install" and the archives for Linux have both`)
}
