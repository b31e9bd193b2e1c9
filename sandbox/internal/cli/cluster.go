package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/control"
)

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cluster", Short: "Make standalone clusters, and stop, hang or start any workload cluster's API", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	set := func(action, short string) *cobra.Command {
		return onCluster(action+" [NAMESPACE/]NAME", short, func(e control.Endpoint, ctx context.Context, key cluster.Key) error {
			return e.Set(ctx, key, action)
		})
	}
	cmd.AddCommand(
		createCommand(),
		onCluster("delete NAME", "Delete a standalone cluster", control.Endpoint.Delete),
		set("stop", "Stop a cluster's API server, so that connections are refused"),
		set("hang", "Make a cluster's API server accept connections and never answer"),
		set("start", "Undo stop or hang"),
	)
	return cmd
}

func createCommand() *cobra.Command {
	var spec cluster.Standalone
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Start a cluster outside Cluster API, and print the path of its kubeconfig", Args: cobra.ExactArgs(1),
		RunE: connected(func(cmd *cobra.Command, endpoint control.Endpoint, args []string) error {
			info, err := endpoint.Create(cmd.Context(), args[0], spec)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), info.Kubeconfig)
			}
			return err
		}),
	}
	cmd.Flags().IntVar(&spec.Nodes, "nodes", 1, "number of nodes")
	cmd.Flags().BoolVar(&spec.NeedsNetwork, "needs-network", false, "keep nodes NotReady until a network DaemonSet runs")
	cmd.Flags().BoolVar(&spec.APIOnly, "api-only", false, "start only an API server")
	cmd.Flags().BoolVar(&spec.Admin, "admin", false, "make it another admin cluster for the same real machines")
	cmd.MarkFlagsMutuallyExclusive("api-only", "nodes")
	cmd.MarkFlagsMutuallyExclusive("api-only", "needs-network")
	return cmd
}

func onCluster(use, short string, act func(control.Endpoint, context.Context, cluster.Key) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1),
		RunE: connected(func(cmd *cobra.Command, endpoint control.Endpoint, args []string) error {
			status, err := endpoint.Status(cmd.Context())
			if err != nil {
				return err
			}
			c, err := resolve(status.Clusters, args[0])
			if err != nil {
				return err
			}
			return act(endpoint, cmd.Context(), c.Key)
		}),
	}
}

// resolve finds a cluster by its full name, or by its name alone if only one has it.
func resolve(clusters []cluster.Info, name string) (found cluster.Info, err error) {
	var matches []string
	for _, c := range clusters {
		if c.String() == name {
			return c, nil
		}
		if c.Name == name {
			found, matches = c, append(matches, c.String())
		}
	}
	switch len(matches) {
	case 0:
		return found, fmt.Errorf("there is no cluster %q; `slipway sandbox status` lists them", name)
	case 1:
		return found, nil
	default:
		return found, fmt.Errorf("several clusters are called %q; name one of %s", name, strings.Join(matches, ", "))
	}
}
