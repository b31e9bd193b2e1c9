package capi

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/provider"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/admin/capi/render"
)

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
			if contract.Is(o, contract.MachinePool) {
				change = withProviderChange(change, d, o)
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

// withProviderChange adds the changes to a MachinePool's infrastructure and bootstrap objects, which replace machines or not as
// the provider decides. So does the first version of a pool that had none. New bounds of its size replace none.
func withProviderChange(change groupChange, d diff, pool contract.Object) groupChange {
	if before := d.changes[pool].Object; change.replaced && contract.Text(before, "spec.template.spec.version") == "" {
		change.replaced, change.decidedBy = false, "the provider"
	}
	for _, link := range readiness.PartsOf(pool) {
		part := d.objects.Find(link)
		if d.updates(part, "spec") && !reflect.DeepEqual(withoutBounds(d.changes[part].Before), withoutBounds(d.changes[part].After)) {
			change.decidedBy = "the provider"
		}
	}
	return change
}

// withoutBounds returns the spec of a pool's infrastructure without the top-level fields that hold the bounds of its size.
func withoutBounds(o contract.Object) map[string]any {
	top := func(path string) string { key, _, _ := strings.Cut(strings.TrimPrefix(path, "spec."), "."); return key }
	scaling := provider.Of(o.GetKind()).Scaling
	return without(o.Object["spec"], top(scaling.Min), top(scaling.Max))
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
	a, b = withoutOwnMetadata(withoutCopyAnnotations(a)), withoutOwnMetadata(withoutCopyAnnotations(b))
	return reflect.DeepEqual(without(a.Object["spec"], "replicas"), without(b.Object["spec"], "replicas")) &&
		maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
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
