package cli

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/entry/rancher/connection"
	"slipway.dev/slipway/internal/entry/rancher/server"
)

type rancherServeOptions struct {
	server.Options
	adminKubeconfig string
}

func newRancherServeCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o rancherServeOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Keep a record for each of the driver's clusters, and serve the driver to Rancher",
		Long: `Run the server that "slipway rancher install" deploys. It registers the driver and the
extension with Rancher, keeps a record for each of the driver's clusters, and shows the
record's progress on that cluster. The operator does the work.`,
		Example: `  slipway rancher serve --namespaces rancher-clusters --address :8082`,
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.Namespaces, "namespaces", nil, "the namespaces in which Rancher's users may have clusters; the first is the default")
	flags.StringVar(&o.Address, "address", "127.0.0.1:8082", "where to listen")
	flags.StringVar(&o.URL, "url", connection.DefaultURL, "where Rancher reaches that address")
	flags.StringVar(&o.Extension, "extension", "/extension", `the folder that "make ui" writes`)
	flags.StringVar(&o.adminKubeconfig, "admin-kubeconfig", "", "the admin cluster's kubeconfig, if that is not Rancher's local cluster")
	_ = cmd.MarkFlagDirname("extension")
	_ = cmd.MarkFlagFilename("admin-kubeconfig")
	return cmd
}

func (o *rancherServeOptions) run(ctx context.Context, streams *ui.Streams, local *admincluster.Connector) error {
	if err := server.ValidateNamespaces(o.Namespaces); err != nil {
		return err
	}
	conn, err := connectRancher(ctx, local)
	if err != nil {
		return err
	}
	o.Rancher, o.Admin = conn.Config, conn.Config
	if o.adminKubeconfig != "" {
		admin := &admincluster.Connector{Kubeconfig: o.adminKubeconfig, UserAgent: local.UserAgent}
		defer admin.Close()
		if conn, err = admin.Connect(ctx); err != nil {
			return err
		}
		o.Admin = conn.Config
	}
	o.Logger = slog.New(slog.NewJSONHandler(streams.Err, &slog.HandlerOptions{Level: streams.LogLevel()}))
	klog.SetSlogLogger(o.Logger)
	return server.Run(ctx, o.Options)
}
