package cli

import (
	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
)

func newKubeconfigCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var own bool
	cmd := &cobra.Command{
		Use:   "kubeconfig NAME",
		Short: "Print a cluster's kubeconfig",
		Long: `Print the kubeconfig that the cluster's provider makes for people, as those of EKS,
AKS and GKE do. For any other cluster, print the one with which Slipway reaches it,
which has full rights there.`,
		Example: `  (umask 077; slipway kubeconfig shop > shop.kubeconfig)
  kubectl --kubeconfig shop.kubeconfig get nodes`,
		Args:              takes("NAME"),
		ValidArgsFunction: completeArgs[v1.WorkloadCluster](admin, gvr.WorkloadCluster, nil),
		RunE: func(cmd *cobra.Command, args []string) error {
			conn, record, err := admin.Record(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			read := conn.Driver.UserKubeconfig
			if own {
				read = conn.Driver.Kubeconfig
			}
			kubeconfig, err := read(cmd.Context(), keyOf(record))
			if err == nil {
				_, err = streams.Out.Write(kubeconfig)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&own, "admin", false, "print the kubeconfig that Slipway uses, whose token may soon expire")
	return cmd
}
