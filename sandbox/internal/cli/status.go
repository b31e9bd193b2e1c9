package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/sandbox/internal/control"
)

func statusCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use: "status", Short: "Show the sandbox and its clusters; fail if none runs", Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if !slices.Contains([]string{"", "json", "yaml", "registry"}, output) {
				return fmt.Errorf("--output %q is not known; use json, yaml or registry", output)
			}
			return nil
		},
		RunE: connected(func(cmd *cobra.Command, endpoint control.Endpoint, _ []string) error {
			status, err := endpoint.Status(cmd.Context())
			if err != nil {
				return err
			}
			switch output {
			case "":
				return printStatus(cmd.OutOrStdout(), status)
			case "registry":
				_, err := fmt.Fprintln(cmd.OutOrStdout(), status.Registry)
				return err
			}
			data, err := json.MarshalIndent(status, "", "  ")
			if err == nil && output == "yaml" {
				data, err = yaml.JSONToYAML(data)
			}
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSpace(string(data)))
			}
			return err
		}),
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "json, yaml, or registry for the registry's host:port alone")
	return cmd
}

func printStatus(w io.Writer, status control.Status) error {
	flux := map[string]string{
		"real":     "real (source-controller and helm-controller from PATH)",
		"stand-in": "stand-in (source-controller and helm-controller were not both on PATH)",
		"pods":     "pods (their images must be loaded, or pulled with --outbound)",
	}[status.Flux]
	text := fmt.Sprintf("Kubeconfig:\t%s\nRegistry:\t%s\nMachines:\t%s\nFlux:\t%s\n", status.Kubeconfig, status.Registry, machines(status.Options), flux)
	if len(status.Clusters) > 0 {
		text += "\nCLUSTER\tAPI\tSERVER\n"
	}
	for _, c := range status.Clusters {
		text += fmt.Sprintf("%s\t%s\t%s\n", c.Key, c.State, c.Server)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text); err != nil {
		return err
	}
	return table.Flush()
}

func machines(opts control.Options) string {
	switch {
	case opts.Outbound:
		return "real, with outbound traffic"
	case opts.Real:
		return "real, on a closed network"
	}
	return "simulated"
}

func kubeconfigCommand() *cobra.Command {
	return &cobra.Command{
		Use: "kubeconfig [[NAMESPACE/]NAME]", Short: "Print the kubeconfig of the admin cluster, or of another", Args: cobra.MaximumNArgs(1),
		RunE: connected(func(cmd *cobra.Command, endpoint control.Endpoint, args []string) error {
			status, err := endpoint.Status(cmd.Context())
			if err != nil {
				return err
			}
			path := status.Kubeconfig
			if len(args) == 1 {
				c, err := resolve(status.Clusters, args[0])
				if err != nil {
					return err
				}
				path = c.Kubeconfig
			}
			data, err := os.ReadFile(path)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(data)
			}
			return err
		}),
	}
}
