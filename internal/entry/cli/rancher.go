package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/entry/operator"
	"slipway.dev/slipway/internal/entry/rancher/server"
	"slipway.dev/slipway/internal/entry/rancher/setup"
	"slipway.dev/slipway/pkg/object"
)

func newRancherCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{Use: "rancher", Short: "Set Slipway up as a cluster driver in Rancher"}
	cmd.AddCommand(newRancherInstallCommand(streams, admin), newRancherCheckCommand(streams, admin),
		newRancherUninstallCommand(streams, admin), newRancherServeCommand(streams, admin))
	return cmd
}

// connectRancher connects to the cluster that the flags select, which must be Rancher's local cluster.
func connectRancher(ctx context.Context, admin *admincluster.Connector) (*admincluster.Connection, error) {
	if admin.NamespaceFlag != "" {
		return nil, problem.Field("--namespace", `it has no meaning here; "slipway rancher install --namespaces" says where Rancher's clusters go`)
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn, setup.RequireRancher(conn.Client)
}

type rancherInstallOptions struct {
	image, values string
	namespaces    []string
	timeout       time.Duration
	noWait        bool
}

func newRancherInstallCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o rancherInstallOptions
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade Slipway in Rancher's local cluster",
		Long: `Do all that "slipway init --operator" does, and add the server that gives Rancher the
driver and its extension. Then wait for them, and say what is still missing. Rancher is not
restarted, and its settings are not changed.

To upgrade, run it again with the new image and the same --values.`,
		Example: `  slipway rancher install --image registry.example.com/slipway:v0.2.0
  slipway rancher install --values operator.yaml --namespaces shops,labs`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.image, "image", "", `Slipway's image, from "make image"`)
	flags.StringVar(&o.values, "values", "", "a `file` of values for the operator's Helm chart")
	flags.StringSliceVar(&o.namespaces, "namespaces", nil,
		"the namespaces in which Rancher's users may have clusters (default the present ones, or rancher-clusters)")
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "how long to wait for the pods and for Rancher")
	flags.BoolVar(&o.noWait, "no-wait", false, "return once the objects are stored")
	_ = cmd.MarkFlagFilename("values")
	return cmd
}

func (o *rancherInstallOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) error {
	values, err := readChartValues(ctx, streams, o.values, o.image)
	if err != nil {
		return err
	}
	if values["image"] == nil {
		return problem.New(`no public image of Slipway exists; push the one from "make image" to your registry, and pass --image`)
	}
	if len(o.namespaces) == 0 {
		o.namespaces, _, _ = unstructured.NestedStringSlice(values, "rancher", "namespaces") // The chart's schema checks the type.
	}
	if len(o.namespaces) > 0 {
		if err := server.ValidateNamespaces(o.namespaces); err != nil {
			return err
		}
	}
	if _, err := operator.Manifests(values); err != nil {
		return err
	}
	conn, err := connectRancher(ctx, admin)
	if err != nil {
		return err
	}
	if err := o.install(ctx, conn, values); err != nil {
		return err
	}
	streams.Printf("Slipway is installed in Rancher's local cluster at %s.", conn.Config.Host)
	if o.noWait {
		streams.Notef(`"slipway rancher check" says when it is ready.`)
		return nil
	}
	streams.Notef("Waiting for the pods, and for Rancher to download the driver")
	_ = wait.PollUntilContextTimeout(ctx, time.Second, o.timeout, true, func(ctx context.Context) (bool, error) {
		findings, err := setup.Check(ctx, conn.Client)
		return err == nil && !slices.ContainsFunc(findings, blocksUse), nil
	})
	return printRancherCheck(ctx, streams, conn.Client)
}

func (o *rancherInstallOptions) install(ctx context.Context, conn *admincluster.Connection, values map[string]any) error {
	namespaces, err := setup.Namespaces(ctx, conn.Client, o.namespaces)
	if err != nil {
		return err
	}
	if err := unstructured.SetNestedStringSlice(values, namespaces, "rancher", "namespaces"); err != nil {
		return problem.Field("--values", "%v", err)
	}
	objects, err := operator.Manifests(values)
	if err != nil {
		return err
	}
	if _, err := conn.Driver.Init(ctx); err != nil {
		return err
	}
	if err := setup.CreateNamespaces(ctx, conn.Client, namespaces); err != nil {
		return err
	}
	if err := operator.Install(ctx, conn.Client, objects); err != nil {
		return err
	}
	return setup.Prune(ctx, conn.Client, objects)
}

func newRancherCheckCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Say what is missing before Rancher's users can make clusters",
		Long: `Check the operator, the server, the driver and the extension, and exit with 1 if one of them
is not ready. Also name what is left to an administrator, such as giving users their role.`,
		Example: `  slipway rancher check`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := connectRancher(cmd.Context(), admin)
			if err != nil {
				return err
			}
			return printRancherCheck(cmd.Context(), streams, conn.Client)
		},
	}
}

func blocksUse(f setup.Finding) bool { return f.Installed && f.Missing != "" }

func printRancherCheck(ctx context.Context, streams *ui.Streams, local *object.Client) error {
	findings, err := setup.Check(ctx, local)
	if err != nil {
		return err
	}
	for _, f := range findings {
		if f.Missing == "" {
			streams.Printf("ok       %s", f.Subject)
		} else {
			streams.Printf("missing  %s: %s", f.Subject, f.Missing)
		}
	}
	if slices.ContainsFunc(findings, blocksUse) {
		return errors.New("the parts that are missing keep Rancher from using Slipway")
	}
	return nil
}

func newRancherUninstallCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the driver from Rancher, and keep its clusters as imported ones",
		Long: `Remove the driver, the extension and their server. Each of the driver's clusters goes on
running, and stays in Rancher as an imported cluster, which cannot be undone. The records
and the operator stay, so "slipway apply" changes those clusters from then on.`,
		Example: `  slipway rancher uninstall --yes`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			conn, err := connectRancher(ctx, admin)
			if err != nil {
				return err
			}
			clusters, err := setup.Clusters(ctx, conn.Client)
			if err != nil {
				return err
			}
			if len(clusters) > 0 && !yes {
				return problem.New("the driver has %s, which Rancher would keep as imported, and could no longer edit or destroy; pass --yes to go on",
					ui.Quantity(len(clusters), "cluster"))
			}
			if err := setup.Uninstall(ctx, conn.Client, clusters); err != nil {
				return err
			}
			for _, cluster := range clusters {
				streams.Printf("%s is now an imported cluster.", cluster.Spec.DisplayName)
			}
			streams.Printf("The driver is removed from Rancher. The operator and the records stay.")
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "go on even if clusters use the driver")
	return cmd
}
