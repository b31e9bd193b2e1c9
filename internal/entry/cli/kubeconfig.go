package cli

import (
	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
)

func newKubeconfigCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	return &cobra.Command{
		Use:   "kubeconfig NAME",
		Short: "Print a cluster's kubeconfig",
		Long:  "Print the kubeconfig with which Slipway reaches a cluster. It has full rights there.",
		Example: `  (umask 077; slipway kubeconfig shop > shop.kubeconfig)
  kubectl --kubeconfig shop.kubeconfig get nodes`,
		Args:              takes("NAME"),
		ValidArgsFunction: completeArgs[v1.WorkloadCluster](admin, gvr.WorkloadCluster, nil),
		RunE: func(cmd *cobra.Command, args []string) error {
			conn, record, err := admin.Record(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			kubeconfig, err := conn.Driver.Kubeconfig(cmd.Context(), keyOf(record))
			if err == nil {
				_, err = streams.Out.Write(kubeconfig)
			}
			return err
		},
	}
}
