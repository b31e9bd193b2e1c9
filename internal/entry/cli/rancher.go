package cli

import (
	"io"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/entry/rancher"
)

func newRancherCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{Use: "rancher", Short: "Set Slipway up as a cluster driver in Rancher"}
	cmd.AddCommand(newRancherManifestsCommand(streams, admin), newRancherKubeconfigCommand(streams, admin))
	return cmd
}

type rancherManifestsOptions struct {
	setup      rancher.Setup
	binary     string
	valuesOnly bool
}

func newRancherManifestsCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o rancherManifestsOptions
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print the driver's objects, its service account and Rancher's Helm values",
		Long: `Print the KontainerDriver, a service account that may work only in the given namespaces,
and a role for the users of the form. The values for Rancher's Helm chart follow as a comment.

Rancher does not tell a driver who the user is. Anyone who may create a cluster in Rancher
can use every Secret in these namespaces.`,
		Example: `  slipway rancher manifests --namespaces rancher-clusters \
    --binary dist/kontainer-engine-driver-slipway-linux-amd64 \
    --url https://downloads.example.com/kontainer-engine-driver-slipway-linux-amd64 | kubectl apply -f -
  slipway rancher manifests --namespaces rancher-clusters --helm-values`,
		Args: takes(),
		RunE: func(*cobra.Command, []string) error { return o.run(streams, admin) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.setup.URL, "url", "", "address from which Rancher downloads the driver")
	flags.StringVar(&o.binary, "binary", "", "the file that is served at that address, to take its checksum")
	flags.StringVar(&o.setup.Checksum, "checksum", "", "that file's SHA-256, instead of --binary")
	flags.StringSliceVar(&o.setup.Namespaces, "namespaces", []string{"rancher-clusters"},
		"namespaces that the driver may work in; the first is the default")
	flags.StringSliceVar(&o.setup.APIGroups, "api-groups", nil, "API groups that your cluster templates use beyond Cluster API's")
	flags.StringSliceVar(&o.setup.Register, "register", nil,
		"let the driver register clusters with ArgoCD or Verrazzano, in their namespaces")
	flags.BoolVar(&o.valuesOnly, "helm-values", false, "print only the values for Rancher's Helm chart")
	_ = cmd.MarkFlagFilename("binary")
	_ = cmd.RegisterFlagCompletionFunc("register", oneOf("ArgoCD", "Verrazzano"))
	return cmd
}

func (o *rancherManifestsOptions) run(streams *ui.Streams, admin *admincluster.Connector) (err error) {
	if admin.NamespaceFlag != "" {
		return problem.New("use --namespaces to say where Rancher's clusters go")
	}
	render := o.setup.HelmValues
	if !o.valuesOnly {
		if o.setup.URL == "" || (o.binary == "") == (o.setup.Checksum == "") {
			return problem.New(`give --url, where Rancher downloads the driver, and either --binary or --checksum; "make dist" builds the driver`)
		}
		if o.binary != "" {
			o.setup.Checksum, err = rancher.Checksum(o.binary)
			if err != nil {
				return err
			}
		}
		render = o.setup.Manifests
	}
	text, err := render()
	if err == nil {
		_, err = io.WriteString(streams.Out, text)
	}
	return err
}

func newRancherKubeconfigCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var server string
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print the kubeconfig of the driver's service account",
		Example: `  slipway rancher kubeconfig |
    kubectl -n cattle-system create secret generic slipway-driver --from-file=kubeconfig=/dev/stdin`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := admin.Connect(cmd.Context())
			if err != nil {
				return err
			}
			kubeconfig, err := rancher.Kubeconfig(cmd.Context(), conn.Client, server)
			if err == nil {
				_, err = streams.Out.Write(kubeconfig)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&server, "server", "https://kubernetes.default.svc", "the admin cluster's address, as Rancher's pods reach it")
	return cmd
}
