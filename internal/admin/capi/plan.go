package capi

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/pkg/object"
)

// Plan is what Apply and Finish would do.
type Plan struct {
	// Changes lists the objects that would be written or deleted.
	Changes []object.Change
	// Pools lists the groups of machines that would change, the control plane first.
	Pools []PoolChange
	// Warnings are about input that was accepted and may not do what its author meant.
	Warnings []string
}

// makePlan describes a diff for people, with secrets masked, and adds the stored objects that Finish would prune.
func makePlan(ctx context.Context, a applier, d diff, state State) (Plan, error) {
	plan := Plan{Warnings: slices.Concat(a.desired.Warnings, d.warnings)}
	for _, o := range d.objects {
		change := d.changes[o]
		if !change.Writes() {
			continue
		}
		// The core group's kinds have no conversion annotation, and Client.Diff has masked a Secret's data already.
		mayBeConverted := change.Action == object.Update && o.GroupVersionKind().Group != ""
		if mayBeConverted || render.HasSecretFields(o) || render.HasSecretFields(change.Object) {
			before, after := withoutCopyAnnotations(change.Object), withoutCopyAnnotations(d.after(o))
			change.Diff = object.DiffObjects(render.HideSecretFields(before, after))
		}
		if a.desired.Unmatched.Find(contract.LinkTo(o)) != nil {
			change = secretdiff.NewMasker(a.desired.Words).Mask(change)
		}
		plan.Changes = append(plan.Changes, change)
	}

	groups := groupChanges(d)
	stale := except(state.Objects, refsOf(d.objects))
	for _, ref := range except(stale, revisionHistory(d.live, stale)) {
		live, err := a.admin.Find(ctx, ref)
		if err != nil {
			return plan, err
		}
		if live == nil || !object.OwnedBy(live, a.owner.ID) {
			continue
		}
		change := object.Change{Ref: ref, Action: object.Delete, Object: live}
		switch {
		case isKept(ref):
			change.Action, change.Note = object.Keep, "it may hold what others made"
		case contract.IsTemplate(ref.GroupVersionKind().GroupKind()):
			change.Note = "once no machine uses it"
		case contract.IsWorker(live):
			groups = append(groups, groupChange{name: render.WorkerName(live), before: replicas(live), removed: true})
		}
		plan.Changes = append(plan.Changes, change)
	}
	for _, group := range groups {
		if pool := group.describe(); pool.Summary != "" {
			plan.Pools = append(plan.Pools, pool)
		}
	}
	return plan, nil
}

// withoutCopyAnnotations drops the annotations in which Cluster API's conversion and kubectl keep a copy of the whole
// object, with its secrets and status.
func withoutCopyAnnotations(o contract.Object) contract.Object {
	o = o.DeepCopy()
	if o != nil {
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", "cluster.x-k8s.io/conversion-data")
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	}
	return o
}

// controlPlaneName contains a space, so that no pool can have the same name.
const controlPlaneName = "control plane"

// PoolChange is what would happen to one group of machines.
type PoolChange struct {
	// Name is the pool's name, or "control plane".
	Name string `json:"name"`
	// Summary is a phrase such as "scaled from 2 to 3", "changed in place" or "3 machines replaced".
	Summary string `json:"summary"`
	// Replaced is the most machines that would be replaced.
	Replaced int `json:"replaced,omitempty"`
}

// groupChange is how the control plane or one group of workers would change.
type groupChange struct {
	name           string
	before, after  int
	added, removed bool
	// hosted marks a control plane with no machines.
	hosted bool
	// touched is true if something other than the size changes, and replaced if that is certain to replace machines.
	touched, replaced bool
	// decidedBy, if set, names what decides whether the change replaces machines.
	decidedBy string
}

func (c groupChange) describe() PoolChange {
	change, kept := PoolChange{Name: c.name}, min(c.before, c.after)
	var parts []string
	switch {
	case c.added && c.hosted:
		return PoolChange{Name: c.name, Summary: "added, hosted by the provider"}
	case c.added:
		return PoolChange{Name: c.name, Summary: "added with " + readiness.Count(c.after)}
	case c.removed:
		return PoolChange{Name: c.name, Summary: "removed with " + readiness.Count(c.before)}
	case c.replaced && kept > 0 && !c.hosted:
		change.Replaced, parts = kept, append(parts, readiness.Count(kept)+" replaced")
	case c.decidedBy != "" && kept > 0 && !c.hosted:
		change.Replaced, parts = kept, append(parts, fmt.Sprintf("up to %s replaced, as %s decides", readiness.Count(kept), c.decidedBy))
	case c.touched || c.replaced || c.decidedBy != "":
		parts = append(parts, "changed in place")
	}
	if c.before != c.after {
		parts = append(parts, fmt.Sprintf("scaled from %d to %d", c.before, c.after))
	}
	change.Summary = strings.Join(parts, ", ")
	return change
}

// groupChanges compares the control plane and each desired group of workers with the live ones.
func groupChanges(d diff) (changes []groupChange) {
	cluster := d.objects.Cluster()
	if contract.HasTopology(cluster) {
		return topologyChanges(d.live, d.after(cluster))
	}
	groups := append(contract.Set{d.objects.Find(contract.ControlPlane(cluster))}, d.objects.Where(contract.IsWorker)...)
	for _, o := range groups.Without(nil) {
		before, after := d.changes[o].Object, d.after(o)
		change := groupChange{name: controlPlaneName, before: replicas(before), after: replicas(after)}
		change.added, change.touched = before == nil, !equalExceptReplicas(before, after)
		switch {
		case contract.IsWorker(o):
			change.name, change.replaced = render.WorkerName(o), before != nil && !contract.SameMachines(before, after)
			for _, link := range readiness.PartsOf(o) {
				if contract.Is(o, contract.MachinePool) && d.changes[d.objects.Find(link)].Action == object.Update {
					change.decidedBy = "the provider"
				}
			}
		case contract.HasMachines(o):
			change.replaced = before != nil && replacesControlPlane(before, after)
		default:
			change.hosted = true
		}
		changes = append(changes, change)
	}
	return changes
}

// topologyChanges compares the live topology with that of the Cluster after the write. The ClusterClass's patches decide
// what a variable does, so for a changed variable only the most machines that could be replaced is known.
func topologyChanges(live readiness.Snapshot, after contract.Object) []groupChange {
	differs := func(a, b any, paths ...string) bool {
		return slices.ContainsFunc(paths, func(p string) bool { return !reflect.DeepEqual(contract.At(a, p), contract.At(b, p)) })
	}
	classDigest := func(topology any) any {
		annotations, _ := contract.At(topology, "controlPlane.metadata.annotations").(map[string]any)
		return annotations[render.ClassAnnotation]
	}
	old, next := contract.Field(live.Cluster, "spec.topology"), contract.Field(after, "spec.topology")
	classChanged := differs(old, next, "variables", "class", "classRef") || classDigest(old) != classDigest(next)
	compare := func(name string, was, is any, group contract.Object) groupChange {
		change := groupChange{name: name, before: replicas(group), after: replicas(group), added: group == nil}
		if n, ok := contract.At(is, "replicas").(int64); ok {
			change.after = int(n)
		} else if group == nil {
			change.after = autoscalerMinSize(is)
		}
		change.touched = !reflect.DeepEqual(without(was, "replicas"), without(is, "replicas"))
		change.replaced = differs(old, next, "version") || differs(was, is, "failureDomain")
		if classChanged || differs(was, is, "variables", "class") {
			change.decidedBy = "the ClusterClass"
		}
		return change
	}
	controlPlane := compare(controlPlaneName, contract.At(old, "controlPlane"), contract.At(next, "controlPlane"), live.ControlPlane)
	controlPlane.hosted = live.ControlPlane != nil && !contract.HasMachines(live.ControlPlane)
	changes := []groupChange{controlPlane}

	left := slices.Concat(live.Deployments, live.Pools).Where(func(o contract.Object) bool { return contract.EntryName(o) != "" })
	for _, list := range contract.TopologyLists() {
		for _, entry := range contract.Maps(contract.At(next, "workers."+list)) {
			var was any
			for _, earlier := range contract.Maps(contract.At(old, "workers."+list)) {
				if earlier["name"] == entry["name"] {
					was = earlier
				}
			}
			group := left.First(func(o contract.Object) bool { return contract.EntryName(o) == entry["name"] })
			left = left.Without(group)
			changes = append(changes, compare(fmt.Sprint(entry["name"]), was, entry, group))
		}
	}
	for _, group := range left {
		changes = append(changes, groupChange{name: contract.EntryName(group), before: replicas(group), removed: true})
	}
	return changes
}

// replicas returns a group's size, or the size that the autoscaler would start it at.
func replicas(o contract.Object) int {
	if n, ok := contract.Number(o, "spec.replicas"); ok || o == nil {
		return n
	}
	return autoscalerMinSize(o.Object)
}

func autoscalerMinSize(holder any) int {
	annotations, _ := contract.At(holder, "metadata.annotations").(map[string]any)
	text, _ := annotations[contract.MinSizeAnnotation].(string)
	n, _ := strconv.Atoi(text)
	return n
}

// without returns a copy of a map without some keys. The copy is never nil, so an absent map equals an empty one.
func without(value any, keys ...string) map[string]any {
	fields, _ := value.(map[string]any)
	rest := map[string]any{}
	maps.Copy(rest, fields)
	maps.DeleteFunc(rest, func(key string, _ any) bool { return slices.Contains(keys, key) })
	return rest
}

func equalExceptReplicas(a, b contract.Object) bool {
	if a == nil || b == nil {
		return false
	}
	theirs := func(o contract.Object) map[string]string {
		annotations := withoutCopyAnnotations(o).GetAnnotations()
		maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.Contains(key, "slipway.dev/") })
		return annotations
	}
	return reflect.DeepEqual(without(a.Object["spec"], "replicas"), without(b.Object["spec"], "replicas")) &&
		maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(theirs(a), theirs(b))
}

// replacesControlPlane assumes that any field replaces machines unless it is known to change in place, because each provider
// has its own name for the bootstrap configuration.
func replacesControlPlane(before, after contract.Object) bool {
	rolling := func(o contract.Object) map[string]any {
		return without(o.Object["spec"], "replicas", "machineTemplate", "rollout", "rolloutStrategy", "rolloutBefore",
			"remediation", "remediationStrategy", "machineNaming", "machineNamingStrategy")
	}
	return contract.Infrastructure(before) != contract.Infrastructure(after) || !reflect.DeepEqual(rolling(before), rolling(after))
}
