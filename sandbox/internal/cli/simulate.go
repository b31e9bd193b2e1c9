package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/sandbox/internal/simulated"
)

func simulateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "simulate KUBECONFIG", Short: "Serve many simulated API servers until interrupted", Args: cobra.ExactArgs(1),
		Long: "Serve many simulated API servers until interrupted. No sandbox need run.\n\n" +
			"KUBECONFIG is a new file to write. Add /clusters/0, /clusters/1 and so on to its server to reach each cluster.",
	}
	size := cmd.Flags().Int("clusters", 100, "number of clusters")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := os.Lstat(args[0]); err == nil {
			return fmt.Errorf("%s exists; name a new file for the kubeconfig", args[0])
		}
		fleet, err := simulated.Listen(*size)
		if err != nil {
			return err
		}
		if err := os.WriteFile(args[0], fleet.Kubeconfig, 0o600); err != nil {
			return failure{err}
		}
		defer func() { _ = os.Remove(args[0]) }()
		_, _ = fmt.Fprintf(cmd.OutOrStdout(), "Serving %d simulated clusters\n", *size)
		if err := fleet.Serve(cmd.Context()); err != nil {
			return failure{err}
		}
		return nil
	}
	return cmd
}
