package cli

import (
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/entry/dashboard"
	"slipway.dev/slipway/pkg/gvr"
)

func newDashboardCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve a live page of the clusters, channels and rollouts",
		Long: `Serve a live page of the clusters, channels and rollouts on loopback, and print its URL.
The URL has a token, with which anyone on this machine could act with your kubeconfig.

It shows every namespace if you may read them all, and otherwise your context's.
--namespace limits it to one.`,
		Example:    "  slipway dashboard\n  slipway dashboard -n shop --port 8080",
		SuggestFor: []string{"ui", "web"},
		Args:       takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := admin.ConnectFor(cmd.Context(), gvr.Channel)
			if err != nil {
				return err
			}
			namespaces := []string{"", admin.Namespace()}
			if admin.NamespaceFlag != "" {
				namespaces = namespaces[1:]
			}
			server, err := dashboard.New(conn, namespaces)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
			if err != nil {
				return problem.Field("--port", "%v; choose another, or leave it out", err)
			}
			streams.Printf("%s", server.URL(listener.Addr()))
			streams.Notef("Open that in a browser. Ctrl-C stops it.")
			return server.Serve(cmd.Context(), listener)
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on this `port` of 127.0.0.1 (default any free one)")
	return cmd
}
