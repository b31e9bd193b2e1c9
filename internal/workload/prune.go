package workload

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/pullsecret"
	"slipway.dev/slipway/pkg/object"
)

// ProvenanceName is the ConfigMap, in Slipway's namespace, that says what provisioned the cluster.
const ProvenanceName = "slipway-provisioned-by"

// pruneTasks returns the tasks that end a run whose other tasks have all succeeded. They prune what the listed steps have
// and the bundle lacks, and then record the run as complete.
func (p *Prepared) pruneTasks(listed []stepEntry) ([]task, error) {
	s, d := p.scope, p.desired
	remaining := p.entries.afterPrune(listed)
	keep := combine(slices.Concat(p.entries.wanted, remaining))
	r := remover{client: s.client, owner: s.owner, delivery: d.delivery, deleteVolumes: s.allows(v1.AllowDeleteVolumes)}
	r.staying = keep.Releases
	tasks, err := p.staleStepTasks(r, listed, keep)
	if err != nil {
		return nil, err
	}
	// A bundle that reads .Capabilities may have dropped a step only because discovery failed.
	if len(tasks) > 0 && len(d.lookup.unanswered) > 0 {
		postponed := graph.Skip("nothing is pruned while the cluster's API %s does not answer", graph.Some(d.lookup.unanswered))
		return []task{{name: prunePrefix + "steps:postponed", skip: postponed}, p.recordTask(nil, func(*inventory) {})}, nil
	}
	// Sources and pull secrets go last, because uninstall hooks need them. While a hold keeps a dropped step, the old pull
	// secrets stay too.
	tasks = append(tasks, d.delivery.pruneTasks(d.bundle, p.entries, namesOf(tasks))...)
	copies := d.pullSecrets.Copies
	if len(remaining) > len(p.entries.wanted) {
		copies = pullsecret.Union(s.stored.PullSecrets, copies)
	}
	if surplus := pullsecret.Surplus(s.stored.PullSecrets, copies); !surplus.Empty() {
		tasks = append(tasks, prunePullSecretsTask(r, surplus, remaining, namesOf(tasks)))
	}
	return append(tasks, p.recordTask(namesOf(tasks), func(inv *inventory) {
		inv.Steps, inv.Secrets, inv.PullSecrets = remaining, wantedSecrets(d.bundle, inv.Secrets), copies
		inv.Delivery = s.transition.delivery
	})), nil
}

// staleStepTasks returns a task for each listed step that has something to remove. Dependants go first.
func (p *Prepared) staleStepTasks(r remover, listed []stepEntry, keep stepEntry) ([]task, error) {
	keep.Objects = append(keep.Objects, p.migrations.appliedObjects()...)
	for _, secret := range wantedSecrets(p.desired.bundle, nil) {
		keep.Objects = append(keep.Objects, secret.ref())
	}
	for _, c := range p.desired.pullSecrets.Copies {
		keep.Objects = append(keep.Objects, c.Ref())
	}
	stale, err := staleEntries(listed, keep, func(kind schema.GroupKind) (bool, error) {
		return r.client.Namespaced(kind.WithVersion(""))
	})
	if err != nil {
		return nil, err
	}
	return r.tasks(prunePrefix, stale, func(e stepEntry) bool { return !e.empty() }), nil
}

// staleEntries returns the listed entries, each with only the releases and objects that keep lacks. An object that was
// listed before its CRD existed may have a namespace in error, so namespaces count only for kinds that are namespaced.
func staleEntries(listed []stepEntry, keep stepEntry, namespaced func(schema.GroupKind) (bool, error)) (_ []stepEntry, failure error) {
	type kindAndName struct {
		kind schema.GroupKind
		name string
	}
	keptIn := map[kindAndName][]string{}
	for _, ref := range keep.Objects {
		key := kindAndName{ref.GroupVersionKind().GroupKind(), ref.Name}
		keptIn[key] = append(keptIn[key], ref.Namespace)
	}
	entries := slices.Clone(listed)
	for i, entry := range entries {
		entries[i].Releases = slices.DeleteFunc(slices.Clone(entry.Releases), keep.hasRelease)
		entries[i].Objects = slices.DeleteFunc(slices.Clone(entry.Objects), func(old object.Ref) bool {
			kind := old.GroupVersionKind().GroupKind()
			namespaces := keptIn[kindAndName{kind, old.Name}]
			if len(namespaces) == 0 || slices.Contains(namespaces, old.Namespace) {
				return len(namespaces) > 0
			}
			distinct, err := namespaced(kind)
			if err != nil && !object.IsAbsent(err) {
				failure = err
			}
			return !distinct
		})
	}
	return entries, failure
}

// prunePullSecretsTask removes the surplus copies, except one whose name a step or a chart now uses.
func prunePullSecretsTask(r remover, surplus pullsecret.Removal, remaining []stepEntry, after []string) task {
	copies := stepEntry{Objects: slices.DeleteFunc(surplus.Secrets, combine(remaining).hasObject)}
	return task{
		name: prunePrefix + "pullsecret:copies", after: after,
		run: func(ctx context.Context) error {
			return errors.Join(surplus.Detach(ctx, r.client), r.remove(ctx, copies))
		},
		plan: func(ctx context.Context) ([]object.Change, error) {
			changes, err := r.plan(ctx, copies)
			for _, account := range surplus.Accounts {
				note := "loses " + graph.Some(account.Secrets)
				changes = append(changes, object.Change{Ref: account.Ref(), Action: object.Update, Note: note})
			}
			return changes, err
		},
	}
}

// recordTask records the platform as running. In the same write, dropPruned takes what is gone out of the inventory.
func (p *Prepared) recordTask(after []string, dropPruned func(*inventory)) task {
	s := p.scope
	manifest := provenance(s, p.desired.bundle)
	// A ConfigMap of that name in Slipway's namespace can only be Slipway's, so it is always adopted.
	owner := object.Owner{ID: s.owner.ID, Adopt: true}
	return task{name: recordStep, after: after, plan: planApply(s.client, manifest, owner), run: func(ctx context.Context) error {
		if _, err := s.client.Apply(ctx, manifest, owner); err != nil {
			return err
		}
		return updateInventory(ctx, s, func(inv *inventory) {
			dropPruned(inv)
			inv.Platform = p.migrations.history()
			if inv.Platform != nil {
				inv.Platform.Running = s.in.Platform.Ref().Version
			}
		})
	}}
}

// provenance returns the manifest of ProvenanceName. It omits Slipway's own version, so that a new binary changes no cluster.
func provenance(s *scope, bundle *platform.Bundle) *unstructured.Unstructured {
	record := s.in.Record
	data := map[string]any{"provisioner": "slipway", "name": record.Name, "namespace": record.Namespace}
	if template := record.Spec.Template; template != nil {
		data["template"], data["templateVersion"] = template.Name, template.Version
	}
	if p := s.in.Platform; p != nil {
		data["platform"], data["platformVersion"] = p.Ref().Name, p.Ref().Version
		data["bundle"], data["delivery"] = bundle.Name, string(s.transition.delivery)
	}
	metadata := map[string]any{"namespace": v1.SystemNamespace, "name": ProvenanceName}
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}}
}
