package cli

import (
	"context"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
)

type importOptions struct {
	// from selects the user's own kubeconfig of the cluster, if its Kubeconfig or Context is set.
	from          admincluster.Connector
	platform      string
	sources, skip []string
}

func newImportCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o importOptions
	cmd := &cobra.Command{
		Use:   "import NAME",
		Short: "Print the template and record that take over a running cluster",
		Long: `Print a template and a record that describe a running Cluster API cluster as it is.
Applying them takes the cluster over, and replaces no machine.

With --platform, also write a platform from the cluster's Helm releases. Their
values go to the Secret NAME-values, since any of them may be secret.

With --from-context or --from-kubeconfig, the cluster may be any that you administer.
Slipway makes a service account there, and keeps its token in the Secret NAME-access.`,
		Example: `  slipway import shop > shop.yaml
  slipway import shop --platform shop --source cilium=https://helm.cilium.io > shop.yaml
  slipway import legacy --from-context my-eks > legacy.yaml`,
		Args: takes("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.platform, "platform", "", "write a platform into this new `folder`")
	flags.StringArrayVar(&o.sources, "source", nil, "a chart's repository, as `CHART=URL`, or a URL for all other charts")
	flags.StringArrayVar(&o.skip, "skip", nil, "leave a `release` out of the platform, as NAME or NAMESPACE/NAME")
	flags.StringVar(&o.from.Kubeconfig, "from-kubeconfig", "", "reach the cluster with this `file`, which may run a credential plugin")
	flags.StringVar(&o.from.Context, "from-context", "", "reach the cluster with this `context` of that file, or of your usual kubeconfig")
	return cmd
}

// driverOptions checks the flags.
func (o *importOptions) driverOptions() (options driver.ImportOptions, err error) {
	options = driver.ImportOptions{PlatformDir: o.platform, Sources: map[string]string{}, Skip: o.skip}
	if o.platform == "" && len(o.sources)+len(o.skip) > 0 {
		return options, problem.New("--source and --skip are for a platform; add --platform FOLDER, or drop them")
	}
	for _, source := range o.sources {
		chart, address, named := strings.Cut(source, "=")
		if !named || strings.Contains(chart, "://") {
			chart, address = "", source
		}
		// The error omits the text, which may hold a login.
		if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.User != nil {
			return options, problem.New("--source takes CHART=URL or a URL, such as https://charts.example.com, with no login in it")
		}
		options.Sources[chart] = address
	}
	if o.from.Kubeconfig != "" || o.from.Context != "" {
		if options.From, err = o.from.ClientConfig().ClientConfig(); err != nil {
			return options, problem.New("the cluster's kubeconfig cannot be used: %v; check --from-kubeconfig and --from-context", err)
		}
	}
	return options, nil
}

func (o *importOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, name string) error {
	options, err := o.driverOptions()
	if err != nil {
		return err
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	imported, err := conn.Driver.Import(ctx, driver.Key{Namespace: admin.Namespace(), Name: name}, options)
	if err != nil {
		return err
	}
	if template := imported.Template; template != nil {
		streams.Printf("# Whoever may read templates can read this one, so move any secret in it to a variable before you apply it.")
		streams.Printf("# It has the images of today's Kubernetes version. Give those of the next under perVersion.")
		if err := streams.Encode("yaml", ui.ManifestForGit(v1.ClusterTemplateKind, template.Name, template.Spec)); err != nil {
			return err
		}
		streams.Printf("---")
	}
	record := ui.ManifestForGit(v1.WorkloadClusterKind, name, imported.Record.Spec)
	record["metadata"] = map[string]string{"name": name, "namespace": imported.Record.Namespace}
	if err := streams.Encode("yaml", record); err != nil {
		return err
	}
	streams.Warn(imported.Warnings...)
	for _, note := range imported.Notes {
		streams.Notef("%s", note)
	}
	next := "slipway plan -f FILE"
	if o.platform != "" {
		next += " --platform " + o.platform
	}
	streams.Notef(`Save this output, and check it with "%s".`, next)
	return nil
}
