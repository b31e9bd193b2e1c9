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
	input                          input.RecordFlags
	output                         planFormat
	exitCode, failUnchecked, diffs bool
}

// planFormat is the value of --output, which for a plan may also be markdown.
type planFormat struct{ ui.Format }

var planFormats = []string{"json", "yaml", "markdown"}

func (f *planFormat) Set(value string) error {
	if !slices.Contains(planFormats, value) {
		return errors.New("use json or yaml, or markdown")
	}
	f.Format = ui.Format(value)
	return nil
}

func newPlanCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show what apply or a merge would change, and which machines it would replace",
		Long: `Plan the files together: what would be published, which clusters would move in which
stages, what would change in each, and which machines would be replaced. It changes
nothing. The data of Secrets is masked. If a file would be refused, plan exits with 2.

A cluster that does not answer is listed as unchecked. If you lack the rights to plan,
the operator plans for you. With -R or -k, the plan also shows what Flux or Argo CD would
delete because it has left the files.`,
		Example: `  slipway plan -f shop.yaml
  slipway plan -f shop.yaml --platform platforms/base --registry oci://registry.example.com/charts
  slipway plan -R -f . --exit-code --diff=false
  slipway plan -R -f platforms -k environments -o markdown > plan.md`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	o.input.AddTo(cmd)
	cmd.Flags().VarP(&o.output, "output", "o", "print this `format`: json, yaml, or markdown for a pull request")
	_ = cmd.RegisterFlagCompletionFunc("output", oneOf(planFormats...))
	cmd.Flags().BoolVar(&o.exitCode, "exit-code", false, "exit with 3 if anything would change")
	cmd.Flags().BoolVar(&o.failUnchecked, "fail-unchecked", false, "exit with 1 if a cluster could not be checked")
	cmd.Flags().BoolVar(&o.diffs, "diff", true, "show the lines that change in each updated object")
	return cmd
}

func (o *planOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) error {
	set, plan, err := o.plan(ctx, streams, admin)
	if err != nil {
		// The comment of a failed job should say why, and not be empty.
		if o.output.Format == "markdown" {
			streams.Printf("%s", ui.PlanMarkdown(&driver.SetPlan{}, err, false))
		}
		return err
	}
	refusals := set.Err(plan)
	switch o.output.Format {
	case "":
		err = streams.PrintSetPlan(plan, o.diffs)
	case "markdown":
		streams.Printf("%s", ui.PlanMarkdown(plan, refusals, o.diffs))
	default:
		err = streams.Encode(o.output.Format, plan)
	}
	switch err := errors.Join(refusals, err); {
	case err != nil:
		return err
	case o.failUnchecked && plan.HasUncheckedCluster():
		return errors.New("not every cluster could be checked, which --fail-unchecked refuses")
	case o.exitCode && plan.Changed():
		return exitChanges
	}
	return nil
}

func (o *planOptions) plan(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) (*input.Set, *driver.SetPlan, error) {
	set, err := o.input.Load(ctx, streams, admin, input.ForPlan)
	if err != nil {
		return nil, nil, err
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	plan, err := conn.Driver.PlanSet(ctx, set.ForDriver())
	if err != nil {
		return nil, nil, err
	}
	if o.input.IsRepository() {
		if err := conn.Driver.PlanPruning(ctx, plan, set.Refs()); err != nil {
			return nil, nil, err
		}
	}
	for _, ref := range set.Encrypted {
		plan.Unchecked = append(plan.Unchecked, driver.UncheckedObject{Object: ref, Reason: "it is encrypted with SOPS"})
	}
	return set, plan, nil
}
