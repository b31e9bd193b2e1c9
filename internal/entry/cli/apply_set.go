package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// setApplier stores the objects of one apply, in an order in which none lacks what it needs.
type setApplier struct {
	*applyOptions
	streams *ui.Streams
	admin   *admincluster.Connector
	conn    *admincluster.Connection
	set     *input.Set
}

func (a *setApplier) apply(ctx context.Context) ([]*v1.WorkloadCluster, error) {
	mayRun, err := a.conn.Driver.MayRun(ctx)
	switch a.driver.FollowOperator = !mayRun; {
	case err != nil:
		return nil, err
	case !mayRun && len(a.driver.Only) > 0:
		return nil, problem.New("--only is for administrators, since the operator runs all steps; drop it")
	case mayRun && a.set.IsOnlyClusters():
		return a.applyClusters(ctx)
	}
	plan, err := a.conn.Driver.PlanSet(ctx, a.set.ForDriver())
	if err != nil {
		return nil, err
	}
	if err := a.set.Err(plan); err != nil {
		return nil, fmt.Errorf("%w\nnothing was stored", err)
	}
	return a.applyAll(ctx, plan)
}

// applyClusters applies each record by itself, with its template and platform, so that a bad one stops no other.
func (a *setApplier) applyClusters(ctx context.Context) ([]*v1.WorkloadCluster, error) {
	// A pushed version cannot change, so a new one is pushed only if at least one record passes its checks.
	isNew := func(f *input.PlatformFolder) bool { return !f.IsPublished() && len(f.Loaded.Lock.Local) > 0 }
	if len(a.set.Records) > 0 && slices.ContainsFunc(a.set.Folders, isNew) {
		plan, err := a.conn.Driver.PlanSet(ctx, a.set.ForDriver())
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(plan.Clusters, func(c driver.ClusterPlan) bool { return c.Err() == nil }) {
			return nil, a.set.Err(plan)
		}
	}
	if err := a.pushCharts(ctx); err != nil {
		return nil, err
	}
	applied, err := a.applyRecords(ctx, a.set.Records)
	if err != nil {
		return nil, err
	}
	return applied, a.publish(ctx, func(o runtime.Object) bool {
		return !slices.ContainsFunc(a.set.Records, func(r *input.Record) bool { return o == r.Sources.Template || o == r.Sources.Platform })
	})
}

// applyAll stores a set that has passed its plan. A new channel comes before the records, which take its versions. An edited one
// comes after them, so that its rollout goes by their new labels and pins.
func (a *setApplier) applyAll(ctx context.Context, plan *driver.SetPlan) ([]*v1.WorkloadCluster, error) {
	actionOn := func(ref object.Ref) object.Action {
		if i := slices.IndexFunc(plan.Objects, func(c object.Change) bool { return c.Ref == ref }); i >= 0 {
			return plan.Objects[i].Action
		}
		return object.Unchanged
	}
	isNew := func(c *v1.Channel) bool { return actionOn(channelRef(c)) == object.Create }
	if err := a.pushCharts(ctx); err != nil {
		return nil, err
	}
	if err := a.publish(ctx, func(runtime.Object) bool { return true }); err != nil {
		return nil, err
	}
	var changedSecrets []driver.Key
	for _, manifest := range a.set.Inputs {
		ref := object.RefOf(manifest)
		if err := a.conn.Driver.ApplyInput(ctx, manifest); err != nil {
			return nil, a.set.Locate(ref, err)
		}
		a.report("%s is stored", ref)
		if ref.GroupVersionKind() == gvr.Secret && actionOn(ref) == object.Update {
			changedSecrets = append(changedSecrets, keyOf(manifest))
		}
	}
	first, err := a.storeChannels(ctx, slices.DeleteFunc(slices.Clone(a.set.Channels), func(c *v1.Channel) bool { return !isNew(c) }))
	for i := 0; err == nil && i < len(first); i++ {
		err = a.awaitFirstDecision(ctx, first[i])
	}
	if err != nil {
		return nil, err
	}
	var applied []*v1.WorkloadCluster
	for _, batch := range batches(a.set.Records, changedSecrets) {
		done, err := a.applyRecords(ctx, batch)
		if err != nil {
			return nil, err
		}
		applied = append(applied, done...)
	}
	rest, err := a.storeChannels(ctx, slices.DeleteFunc(slices.Clone(a.set.Channels), isNew))
	if err != nil {
		return nil, err
	}
	return applied, a.carryOut(ctx, slices.Concat(first, rest), actionOn)
}

// batches puts the records that use a changed Secret in batches of 1, 1, 2, 4 and so on, as the operator does, and the
// others in a last one.
func batches(records []*input.Record, changed []driver.Key) (all [][]*input.Record) {
	var users, others []*input.Record
	for _, r := range records {
		uses := func(name string) bool {
			return slices.Contains(changed, driver.Key{Namespace: r.Namespace, Name: name})
		}
		if slices.ContainsFunc(r.Spec.InputSecrets(), uses) {
			users = append(users, r)
		} else {
			others = append(others, r)
		}
	}
	for done := 0; done < len(users); done = min(len(users), max(1, 2*done)) {
		all = append(all, users[done:min(len(users), max(1, 2*done))])
	}
	return append(all, others)
}

// report keeps stdout for the records if --output is set.
func (a *setApplier) report(format string, args ...any) {
	a.textStreams().Printf(format, args...)
}

func (a *setApplier) textStreams() *ui.Streams {
	streams := *a.streams
	if a.output != "" {
		streams.Out = streams.Err
	}
	return &streams
}

func (a *setApplier) pushCharts(ctx context.Context) error {
	for _, folder := range a.set.Folders {
		// A team cannot push, and a published version's charts were pushed by whoever published it.
		if len(folder.Loaded.Lock.Local) == 0 || folder.IsPublished() && a.driver.FollowOperator {
			continue
		}
		if err := folder.PushCharts(ctx); err != nil {
			return err
		}
	}
	return nil
}

// publish publishes those of the templates and platforms that are chosen.
func (a *setApplier) publish(ctx context.Context, chosen func(runtime.Object) bool) error {
	one := func(name string, o runtime.Object) error {
		if !chosen(o) {
			return nil
		}
		created, err := a.conn.Driver.Publish(ctx, o)
		switch {
		case apierrors.IsForbidden(err):
			return fmt.Errorf("%w; have someone with the role slipway-publisher publish the %s first", err, name)
		case created:
			a.streams.Notef("Published %s.", name)
		case err == nil:
			a.streams.Notef("The %s was already published.", name)
		}
		return err
	}
	set := a.set.ForDriver()
	for _, platform := range set.Platforms {
		if err := one("platform "+platform.Spec.String(), platform); err != nil {
			return err
		}
	}
	for _, template := range set.Templates {
		if err := one("template "+template.Spec.String(), template); err != nil {
			return err
		}
	}
	return nil
}

func (a *setApplier) storeChannels(ctx context.Context, channels []*v1.Channel) (stored []*v1.Channel, _ error) {
	for _, c := range channels {
		result, err := a.conn.Driver.ApplyChannel(ctx, c)
		if err != nil {
			return nil, a.set.Locate(channelRef(c), err)
		}
		a.report("channel %s is stored", keyOf(c))
		stored = append(stored, result)
	}
	return stored, nil
}

// awaitFirstDecision waits until a new channel has its first revision, or has said why not.
func (a *setApplier) awaitFirstDecision(ctx context.Context, c *v1.Channel) error {
	hasOperator, err := a.conn.HasOperator(ctx, c)
	if err != nil {
		return err
	}
	if !hasOperator {
		return a.conn.Driver.RunChannel(ctx, keyOf(c))
	}
	return a.conn.Client.Wait(ctx, channelRef(c), func(live *unstructured.Unstructured) (bool, string, error) {
		if live == nil {
			return false, "", errors.New("it was deleted")
		}
		observed, _, err := unstructured.NestedInt64(live.Object, "status", "observedGeneration")
		return observed >= c.Generation, "the operator has not got to it yet", err
	})
}

// carryOut stores the rollouts, and follows the channels' and the new ones to their end.
func (a *setApplier) carryOut(ctx context.Context, channels []*v1.Channel, actionOn func(object.Ref) object.Action) error {
	var rollouts []*v1.Rollout
	for _, r := range a.set.Rollouts {
		ref := object.NewRef(gvr.Rollout, r.Namespace, r.Name)
		stored, err := a.conn.Driver.ApplyRollout(ctx, r)
		if err != nil {
			return a.set.Locate(ref, err)
		}
		a.report("rollout %s is stored", keyOf(r))
		if actionOn(ref) != object.Unchanged || !stored.Status.Phase.Finished() {
			rollouts = append(rollouts, stored)
		}
	}
	for _, c := range channels {
		if err := (channelWatcher{a.textStreams(), a.admin, a.conn, c}).carryOut(ctx, a.driver.NoWait); err != nil {
			return err
		}
	}
	for _, r := range rollouts {
		if err := (rolloutWatcher{a.textStreams(), a.admin, a.conn, r}).carryOutStored(ctx, a.driver.NoWait); err != nil {
			return err
		}
	}
	return nil
}
