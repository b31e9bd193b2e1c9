package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
)

type planOptions struct {
	input           input.RecordFlags
	output          ui.Format
	exitCode, diffs bool
}

func newPlanCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what apply would change, and which machines it would replace",
		Long: `Show what apply would change in the admin cluster and in the workload cluster, and
which machines it would replace. It writes nothing. The data of Secrets is masked.
If apply would refuse a record, plan exits with 2.`,
		Example: `  slipway plan -f shop.yaml
  slipway plan -f shop.yaml --platform platforms/base --registry oci://registry.example.com/charts
  slipway plan -f clusters/ --exit-code --diff=false`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	o.input.AddTo(cmd)
	addOutputFlag(cmd, &o.output)
	cmd.Flags().BoolVar(&o.exitCode, "exit-code", false, "exit with 3 if anything would change")
	cmd.Flags().BoolVar(&o.diffs, "diff", true, "show the lines that change in each updated object")
	return cmd
}

// recordPlan is one item of "plan -o json".
type recordPlan struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Changed   bool   `json:"changed"`
	*driver.Plan
}

func (o *planOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) error {
	set, err := o.input.Load(ctx, streams, admin, input.ForPlan)
	if err != nil {
		return err
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	plans, failures := planRecords(ctx, conn.Driver, set)
	var items []recordPlan
	for i, r := range set.Records {
		if plans[i] == nil {
			continue
		}
		items = append(items, recordPlan{r.Namespace, r.Name, plans[i].Changed(), plans[i]})
		if o.output == "" {
			streams.PrintStyled(ui.DescribePlan(r.Key, plans[i], o.diffs))
			streams.Warn(plans[i].Warnings...)
		}
	}
	if o.output != "" && len(items) > 0 {
		failures = append(failures, streams.Encode(o.output, map[string]any{"items": items}))
	}
	err = errors.Join(failures...)
	if err == nil && o.exitCode && slices.ContainsFunc(plans, (*driver.Plan).Changed) {
		return exitChanges
	}
	return err
}

// planRecords returns each record's plan, if it has one, and the error with which apply would refuse it.
func planRecords(ctx context.Context, d *driver.Driver, set *input.Set) ([]*driver.Plan, []error) {
	plans := make([]*driver.Plan, len(set.Records))
	return plans, inParallel(len(plans), func(i int) (err error) {
		r := set.Records[i]
		sources := r.Sources
		if set.Folder != nil {
			sources.Charts = set.Folder.Loaded // Its charts may not be in the registry yet.
		}
		plans[i], err = d.Plan(ctx, r.WorkloadCluster, sources)
		if err == nil {
			err = plans[i].Err()
		}
		return set.Locate(r, err)
	})
}
