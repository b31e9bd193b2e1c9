package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/entry/operator"
)

type initOptions struct {
	operator      bool
	image, values string
}

func newInitCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o initOptions
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Prepare the admin cluster, and say what else it lacks",
		Long: `Install Slipway's CRDs, its namespace, the policies that protect records, and the
built-in cluster templates. Run it again after upgrading Slipway; it changes no
workload cluster. It does not install Cluster API, but says if that is missing.

With --operator it also installs the objects of the Helm chart in charts/slipway.`,
		Example: `  slipway init
  slipway init --context admin --operator --image registry.example.com/slipway:v0.2.0`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	cmd.Flags().BoolVar(&o.operator, "operator", false, "also install the operator, and the roles for teams")
	cmd.Flags().StringVar(&o.image, "image", "", `the operator's image, from "make image"`)
	cmd.Flags().StringVar(&o.values, "values", "", "a `file` of values for the operator's Helm chart")
	_ = cmd.MarkFlagFilename("values")
	return cmd
}

func (o *initOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) error {
	operatorObjects, err := o.renderOperator(ctx, streams)
	if err != nil {
		return err
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	missing, err := conn.Driver.Init(ctx)
	if err != nil {
		return err
	}
	streams.Printf("Slipway is installed in the admin cluster at %s.", conn.Config.Host)
	if o.operator {
		if err := operator.Install(ctx, conn.Client, operatorObjects); err != nil {
			return err
		}
		streams.Printf(`The operator is installed; "kubectl -n %s rollout status deployment slipway-operator" waits for it.`, v1.SystemNamespace)
	}
	if len(missing) == 0 {
		streams.Notef(`Next, "slipway template list" shows what it can make, and "slipway new" prints a record.`)
		return nil
	}
	streams.Printf("Before it can make clusters:")
	for _, what := range missing {
		streams.Printf("  - %s", what)
	}
	return nil
}

// renderOperator renders the operator's chart. It returns nothing without --operator.
func (o *initOptions) renderOperator(ctx context.Context, streams *ui.Streams) ([]*unstructured.Unstructured, error) {
	if !o.operator {
		if o.image+o.values != "" {
			return nil, problem.New("--image and --values need --operator")
		}
		return nil, nil
	}
	values, err := readChartValues(ctx, streams, o.values, o.image)
	if err != nil {
		return nil, err
	}
	if values["image"] == nil {
		streams.Warn(`no public image of the operator exists; unless the nodes have the one from "make image", push it and pass --image`)
	}
	return operator.Manifests(values)
}

// readChartValues returns the values in a file, with an image in place of the file's. Either may be empty.
func readChartValues(ctx context.Context, streams *ui.Streams, file, image string) (map[string]any, error) {
	values := map[string]any{}
	if file != "" {
		docs, err := input.Documents(ctx, streams.In, file)
		for _, doc := range docs {
			err = errors.Join(err, doc.Decode(&values))
		}
		if err != nil {
			return nil, err
		}
	}
	if image != "" {
		values["image"] = image
	}
	return values, nil
}
