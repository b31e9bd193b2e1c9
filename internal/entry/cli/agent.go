package cli

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/kube/tunnel"
)

type agentOptions struct {
	tunnel.Agent
	record, apiServer, readyFile string
	check                        bool
}

func newAgentCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o agentOptions
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Connect this cluster's API server to an operator's gateway",
		Long: `Run the agent, as the manifest from "slipway join" does. It keeps a connection to the
gateway open, by way of HTTPS_PROXY if that is set, and sends the requests that come
through it to the API server of its own pod, or of --kubeconfig.`,
		Example: "  slipway agent --url https://slipway.example.com --record shop/store-17",
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.URL, "url", "", "the gateway's URL")
	flags.StringVar(&o.CA, "ca", "", "PEM certificates to trust beside the system's")
	flags.StringVar(&o.record, "record", "", "the record, as `NAMESPACE/NAME`")
	flags.StringVar(&o.apiServer, "api-server", "", "the API server's `host:port` (default its Service, or else this node's port 6443)")
	flags.DurationVar(&o.Rotation, "rotation", tunnel.DefaultRotation, "how long to keep one token")
	flags.StringVar(&o.readyFile, "ready-file", "", "make this `file` once the API server has answered the gateway")
	flags.BoolVar(&o.check, "check", false, "only fail unless --ready-file exists")
	return cmd
}

func (o *agentOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) (err error) {
	if o.check {
		_, err := os.Stat(o.readyFile)
		return err
	}
	o.Record.Namespace, o.Record.Name, _ = strings.Cut(o.record, "/")
	if !strings.HasPrefix(o.URL, "https://") || o.Record.Name == "" || o.Rotation < time.Second {
		return problem.New("give --url as https://HOST, --record as NAMESPACE/NAME, and --rotation of at least 1s")
	}
	// An agent makes its cluster's credentials the gateway's, so it never takes a kubeconfig that it is not told to.
	if admin.Kubeconfig != "" {
		o.API, err = admin.ClientConfig().ClientConfig()
	} else {
		o.API, err = tunnel.InCluster(o.apiServer)
	}
	if err != nil {
		return err
	}
	o.Log = slog.New(slog.NewJSONHandler(streams.Err, &slog.HandlerOptions{Level: streams.LogLevel()}))
	if o.readyFile != "" {
		o.Ready = func() {
			if err := os.WriteFile(o.readyFile, nil, 0o600); err != nil {
				o.Log.Error("could not report that it is ready", "error", err)
			}
		}
	}
	return o.Run(ctx)
}
