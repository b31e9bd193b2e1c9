package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
)

type renderOptions struct {
	input    input.RecordFlags
	output   ui.Format
	workload bool
}

func newRenderCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o renderOptions
	cmd := &cobra.Command{
		Use:   "render -f FILE",
		Short: "Print the objects that records make, with no cluster",
		Long: `Print the objects that records make in the admin cluster or, with --workload, in
the workload cluster. It uses no network and reads no Secret, so it knows only the
built-in templates and what -f, --template and --platform give it.`,
		Example: `  slipway render -f shop.yaml
  slipway render -f shop.yaml --template cluster-template.yaml
  slipway render -f shop.yaml --platform platforms/base --workload`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	o.input.AddTo(cmd)
	addOutputFlag(cmd, &o.output)
	cmd.Flags().BoolVar(&o.workload, "workload", false, "print the workload cluster's side")
	return cmd
}

// run prints what kubectl can apply: a List in JSON, and otherwise a stream of YAML documents.
func (o *renderOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) error {
	set, err := o.input.Load(ctx, streams, admin, input.ForRender)
	if err != nil {
		return err
	}
	render := driver.Render
	if o.workload {
		render = driver.RenderWorkload
	}
	var all []*unstructured.Unstructured
	var problems []error
	for _, r := range set.Records {
		objects, warnings, err := render(ctx, r.WorkloadCluster, r.Sources)
		streams.Warn(warnings...)
		all, problems = append(all, objects...), append(problems, set.Locate(r.Ref(), err))
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	if o.output == "json" {
		return streams.Encode(o.output, ui.List(all))
	}
	for _, rendered := range all {
		streams.Printf("---")
		if err := streams.Encode(o.output, rendered); err != nil {
			return err
		}
	}
	return nil
}
