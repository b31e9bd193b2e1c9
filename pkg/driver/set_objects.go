package driver

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// planCatalog finds the templates and platforms that would be published. One that cannot be is planned all the same, since
// authors plan an edit before they raise its version.
func (p *setPlanner) planCatalog(ctx context.Context) error {
	var all []runtime.Object
	for _, template := range p.set.Templates {
		all = append(all, template)
	}
	for _, platform := range p.set.Platforms {
		all = append(all, platform)
	}
	for _, o := range all {
		manifest, err := publishable(o)
		if err != nil {
			return err
		}
		ref := object.RefOf(manifest)
		live, err := p.stored.admin.Find(ctx, ref)
		if err != nil {
			return err
		}
		// The operator may not publish, even in a dry run.
		if live != nil || p.caller == nil {
			_, err = p.stored.publish(ctx, o, true)
		}
		switch {
		case live != nil && err == nil:
			continue
		case apierrors.IsForbidden(err) && !problem.Is(err):
			p.leaveUnchecked(ref, "you may not publish it, so the API server has not checked it")
			err = nil
		case err != nil && !problem.Is(err):
			return err
		}
		p.unpublished[ref] = err
		if live == nil {
			p.addChange(object.Change{Ref: ref, Action: object.Create, Note: "published"})
		}
		if err := p.assume(manifest); err != nil {
			return err
		}
	}
	return nil
}

// reportUnusedRefusals reports each version that cannot be published, unless the plan of a cluster that uses it has.
func (p *setPlanner) reportUnusedRefusals() {
	for ref, err := range p.unpublished {
		if err != nil && !slices.ContainsFunc(p.plan.AllClusters(), func(c ClusterPlan) bool { return slices.Contains(c.Refusals, err.Error()) }) {
			p.fail(ref, err)
		}
	}
}

// planInputs plans the Secrets and ConfigMaps, and returns the stored Secrets that would change.
func (p *setPlanner) planInputs(ctx context.Context) (changed []Key, _ error) {
	unread := slices.Clone(p.set.Unread)
	for _, manifest := range p.set.Inputs {
		ref := object.RefOf(manifest)
		key, isSecret := Key{Namespace: ref.Namespace, Name: ref.Name}, ref.GroupVersionKind() == gvr.Secret
		if manifest = manifest.DeepCopy(); p.fail(ref, object.FoldStringData(manifest)) {
			continue
		}
		change, merged, err := p.stored.planObject(ctx, manifest)
		if apierrors.IsForbidden(err) && !problem.Is(err) {
			p.leaveUnchecked(ref, "you may not both read and write it")
		} else if !p.fail(ref, err) {
			p.addChange(change)
			if err := p.assume(merged); err != nil {
				return nil, err
			}
		}
		if isSecret && err != nil {
			unread = append(unread, key)
		} else if isSecret && change.Action == object.Update {
			changed = append(changed, key)
		}
	}
	for _, key := range unread {
		_, err := p.stored.admin.Get(ctx, object.NewRef(gvr.Secret, key.Namespace, key.Name))
		p.absent[key] = object.IsAbsent(err) // A cluster that uses the Secret reports any other error.
	}
	return changed, nil
}

// planChannelObjects returns the channels as they would be stored.
func (p *setPlanner) planChannelObjects(ctx context.Context) (channels []*v1.Channel) {
	for _, c := range p.set.Channels {
		planned := &v1.Channel{}
		manifest, err := channelManifest(c)
		if _, ok := p.planStored(ctx, object.NewRef(gvr.Channel, c.Namespace, c.Name), manifest, err, planned); ok {
			channels = append(channels, planned)
		}
	}
	return channels
}

// planRolloutObjects returns the Rollouts that are new.
func (p *setPlanner) planRolloutObjects(ctx context.Context) (starts []rolloutStart) {
	for _, r := range p.set.Rollouts {
		ref, planned := object.NewRef(gvr.Rollout, r.Namespace, r.Name), &v1.Rollout{}
		manifest, err := rolloutManifest(r)
		if change, ok := p.planStored(ctx, ref, manifest, err, planned); ok && change.Action == object.Create {
			starts = append(starts, rolloutStart{source: ref, rollout: planned})
		}
	}
	return starts
}

// planStored plans a channel's or a rollout's manifest, unless making that failed, and decodes the result.
func (p *setPlanner) planStored(
	ctx context.Context, ref object.Ref, manifest *unstructured.Unstructured, invalid error, into any,
) (object.Change, bool) {
	if p.fail(ref, invalid) {
		return object.Change{}, false
	}
	change, merged, err := p.stored.planObject(ctx, manifest)
	if p.fail(ref, err) || p.fail(ref, object.Into(merged, into)) {
		return change, false
	}
	p.addChange(change)
	return change, true
}

// plannedRecord is a record as it is stored, which is nil for a new one, and as it would be.
type plannedRecord struct {
	stored, next *v1.WorkloadCluster
	change       object.Change
}

func (p *setPlanner) planRecordObjects(ctx context.Context) []plannedRecord {
	return eachCluster(p, len(p.set.Records), func(i int) *plannedRecord {
		r, err := p.planRecordObject(ctx, p.set.Records[i])
		if p.fail(recordRef(p.set.Records[i]), err) {
			return nil
		}
		return r
	})
}

func (p *setPlanner) planRecordObject(ctx context.Context, record *v1.WorkloadCluster) (*plannedRecord, error) {
	change, err := p.stored.prepareRecordAsSynced(ctx, record)
	if err != nil {
		return nil, err
	}
	r := &plannedRecord{next: change.record, change: change.summary()}
	if change.live != nil {
		r.stored = &v1.WorkloadCluster{}
		if err := object.Into(change.live, r.stored); err != nil {
			return nil, err
		}
		// Rollouts then judge the cluster by its last status, and not as one that is busy with this edit.
		r.next.Generation = r.stored.Generation
	}
	// A channel counts a record only once that has joined it. If it cannot join yet, its own plan says why.
	assumed := r.next
	if joined, err := p.stored.engine.WithAssignment(ctx, r.next); err == nil {
		assumed = joined
	}
	return r, p.assumeTyped(gvr.WorkloadCluster, assumed)
}

// usersOf returns the stored records that use one of the Secrets, and are not in the set.
func (p *setPlanner) usersOf(ctx context.Context, secrets []Key) (users []plannedRecord, _ error) {
	seen := map[object.Ref]bool{}
	for _, record := range p.set.Records {
		seen[recordRef(record)] = true
	}
	for _, secret := range secrets {
		records, err := p.stored.List(ctx, secret.Namespace, "")
		if err != nil {
			return nil, err
		}
		for i := range records {
			r := &records[i]
			if ref := recordRef(r); !seen[ref] && r.DeletionTimestamp == nil && slices.Contains(r.Spec.InputSecrets(), secret.Name) {
				seen[ref], users = true, append(users, plannedRecord{stored: r, next: r, change: object.Change{Ref: ref, Action: object.Unchanged}})
			}
		}
	}
	return users, nil
}
