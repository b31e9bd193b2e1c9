package cli

import (
	"io"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
)

func newJoinCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o driver.JoinOptions
	cmd := &cobra.Command{
		Use:   "join NAME",
		Short: "Print the manifest with which a cluster behind NAT dials the operator",
		Long: `Print the manifest of the agent for a record that has "existing: {agent: {}}". Apply it in
the cluster. The agent dials the operator's gateway over HTTPS, and Slipway then reaches
the cluster through that connection.

The manifest has a token that works once. Whoever uses it becomes that record's cluster,
and gets its Secrets. An agent that has joined before works on until then.`,
		Example: `  slipway join store-17 | kubectl --context store-17 apply -f -
  (umask 077; slipway join store-17 --lifetime 72h > agent.yaml)`,
		Args:              takes("NAME"),
		ValidArgsFunction: completeArgs[v1.WorkloadCluster](admin, gvr.WorkloadCluster, nil),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Lifetime <= 0 {
				return problem.Field("--lifetime", "must be above zero, such as 1h")
			}
			conn, record, err := admin.Record(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			manifest, err := conn.Driver.Join(cmd.Context(), keyOf(record), o)
			if err == nil {
				_, err = io.WriteString(streams.Out, manifest)
			}
			return err
		},
	}
	cmd.Flags().DurationVar(&o.Lifetime, "lifetime", driver.DefaultJoinLifetime, "how long the token works, up to 720h")
	cmd.Flags().StringVar(&o.Image, "image", "", "the agent's image (default the operator's, from the site's mirror)")
	cmd.Flags().StringVar(&o.PullSecret, "pull-secret", "", "copy the record's pull secret of this `name` into the manifest, for that image")
	return cmd
}
