package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
)

type applyOptions struct {
	input   input.RecordFlags
	driver  driver.RunOptions
	output  ui.Format
	timeout time.Duration
}

func newApplyCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o applyOptions
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update clusters, and wait until they are ready",
		Long: `Check the records, store them in the admin cluster, and bring each cluster to its
record. Templates and platforms from -f, --template and --platform are published.

With Channels, Rollouts, Secrets or ConfigMaps among the files, it first plans them all
together, and stores nothing if one would be refused. It then follows the rollouts too.

If you may only write records, it stores them and follows the operator's work.

It is safe to interrupt: the next apply, or the operator, continues the work.`,
		Example: `  slipway apply -f shop.yaml
  slipway apply -f clusters/ --no-wait
  slipway apply -R -f platforms -k environments/dev --registry oci://registry.example.com/charts
  slipway apply -f shop.yaml --only ingress --set ingress.replicas=3
  slipway apply -f shop.yaml --platform platforms/base --registry oci://registry.example.com/charts
  sops decrypt secret.yaml | slipway apply -f -`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	o.input.AddTo(cmd)
	addOutputFlag(cmd, &o.output)
	addTimeoutFlag(cmd, &o.timeout)
	cmd.Flags().BoolVar(&o.driver.NoWait, "no-wait", false,
		"return once the machines are asked for, and leave the rest to the operator or the next apply")
	cmd.Flags().StringSliceVar(&o.driver.Only, "only", nil, "run only this `step` of the platform; repeatable")
	cmd.MarkFlagsMutuallyExclusive("no-wait", "only")
	return cmd
}

func (o *applyOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) error {
	const rerun = "the same apply again"
	ctx, cancel := withTimeout(ctx, o.timeout)
	defer cancel()
	set, err := o.input.Load(ctx, streams, admin, input.ForApply)
	if err != nil {
		return withRerunHint(ctx, streams, err, rerun)
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	applied, err := (&setApplier{applyOptions: o, streams: streams, admin: admin, conn: conn, set: set}).apply(ctx)
	if err != nil || o.output == "" {
		return withRerunHint(ctx, streams, err, rerun)
	}
	for _, record := range applied {
		ui.PrepareRecord(record)
	}
	if len(applied) == 1 {
		return streams.Encode(o.output, applied[0])
	}
	return streams.Encode(o.output, ui.List(applied))
}

// applyRecords calls the driver's Apply for each record, which does all the work on its cluster, and prints the outcomes.
func (a *setApplier) applyRecords(ctx context.Context, records []*input.Record) ([]*v1.WorkloadCluster, error) {
	o, streams, admin := a.applyOptions, a.streams, a.admin
	keys := make([]driver.Key, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	applied, consents := make([]*v1.WorkloadCluster, len(keys)), make([][]driver.ConsentUse, len(keys))
	failures := withProgress(streams, "Applying", keys, o.driver, func(i int, options driver.RunOptions) (err error) {
		r := records[i]
		options.ConsentUsed = func(use driver.ConsentUse) { consents[i] = append(consents[i], use) }
		applied[i], err = a.conn.Driver.Apply(ctx, r.WorkloadCluster, r.Sources, options)
		if err == nil && !options.NoWait && len(options.Only) == 0 {
			err = stillBroken(applied[i])
		}
		return a.set.Locate(r.Ref(), err)
	})
	for i, key := range keys {
		for _, use := range consents[i] {
			streams.Notef("%s used %s to %s", key, use.Consent, ui.OneLine(use.Action))
		}
		if o.output == "" && failures[i] == nil {
			streams.Printf("%s %s", key, o.outcome(admin, applied[i]))
		}
		if applied[i] != nil && applied[i].Spec.RolledBack() {
			streams.Notef("A rollback overrides the record of %s, until %q.", key, admin.Hint("rollback", applied[i])+" --cancel")
		}
	}
	return applied, errors.Join(failures...)
}

// stillBroken returns an error for a cluster that a run has left Failed or Degraded without failing itself, as when the broken
// step is on hold.
func stillBroken(record *v1.WorkloadCluster) error {
	if state := ui.State(record); state == v1.ReasonFailed || state == v1.ReasonDegraded {
		ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady)
		return fmt.Errorf("the record is applied, but the cluster is still %s: %s", state, ready.Message)
	}
	return nil
}

func (o *applyOptions) outcome(admin *admincluster.Connector, record *v1.WorkloadCluster) string {
	switch {
	case record.Spec.Suspend:
		return "is stored but suspended, so its cluster was left alone"
	case len(o.driver.Only) > 0:
		return "is stored, and only the named steps were run"
	case record.IsReady() && len(record.Spec.Holds) > 0:
		return "is ready, with " + ui.Quantity(len(record.Spec.Holds), "step") + " on hold"
	case record.IsReady():
		return "is ready"
	case ui.State(record) == v1.ReasonHeld:
		return fmt.Sprintf("is applied but for %s on hold, and is not ready; %q says why",
			ui.Quantity(len(record.Spec.Holds), "step"), admin.Hint("status", record))
	case o.driver.NoWait:
		return "is stored; the operator or the next apply finishes it"
	}
	return fmt.Sprintf("is stored but not ready; %q says why", admin.Hint("status", record))
}
