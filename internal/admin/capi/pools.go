package capi

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/provider"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// keepScaledReplicas keeps the live spec.replicas of a MachinePool that the provider scales. Cluster API defaults an absent
// field to 1, so the field is left out only once another field manager owns it.
func keepScaledReplicas(desired, live contract.Object) contract.Object {
	if live == nil || !contract.Is(desired, contract.MachinePool) || contract.Field(desired, "spec.replicas") == nil {
		return desired
	}
	// A pool that the record autoscaled, and now gives a size, is about to lose the annotation.
	staysScaled := contract.ScaledByOthers(live) && live.GetAnnotations()[contract.MinSizeAnnotation] == ""
	if !contract.ScaledByOthers(desired) && !staysScaled {
		return desired
	}
	kept := desired.DeepCopy()
	spec, _ := kept.Object["spec"].(map[string]any)
	spec["replicas"] = int64(replicas(live))
	for _, entry := range contract.Maps(contract.Field(live, "metadata.managedFields")) {
		if entry["manager"] != object.FieldManager && contract.At(entry, "fieldsV1.f:spec.f:replicas") != nil {
			delete(spec, "replicas")
		}
	}
	return kept
}

// checkPools refuses what a MachinePool's provider would accept, and never bring to the pool's Nodes.
func checkPools(d diff) (warnings []string, _ error) {
	var problems []error
	for _, pool := range d.objects.Where(func(o contract.Object) bool { return contract.Is(o, contract.MachinePool) }) {
		problems = append(problems, checkIgnored(d, pool), checkBounds(d, pool))
		for _, key := range unreachableLabels(d, pool) {
			text := fmt.Sprintf("pool %q: the label %s would never reach a Node, since Cluster API passes it on through Machines, and a %s "+
				"has none; use a prefix of your own", render.WorkerName(pool), key, contract.Infrastructure(pool).Kind)
			// A label that the pool has already is no reason to stop the record's other changes.
			if labels, _ := contract.Field(d.changes[pool].Object, machineLabels).(map[string]any); labels[key] != nil {
				warnings = append(warnings, text)
			} else {
				problems = append(problems, problem.New("%s", text))
			}
		}
	}
	return warnings, errors.Join(problems...)
}

func checkIgnored(d diff, pool contract.Object) error {
	const (
		refusal = "pool %q: the provider would accept the change to %s, and leave the machines as they are; "
		fix     = "give the pool a new name, which makes a new one before it removes the old"
	)
	link := contract.Infrastructure(pool)
	kind, infrastructure := provider.Of(link.Kind), d.objects.Find(link)
	for _, path := range kind.Ignored {
		switch {
		case !d.updates(infrastructure, path):
		case kind.IgnoredUnless == "":
			return problem.New(refusal+fix, render.WorkerName(pool), path+" of "+link.String())
		case contract.Field(infrastructure, kind.IgnoredUnless) != true:
			return problem.New(refusal+"set %s to true with a patch, or "+fix, render.WorkerName(pool), path+" of "+link.String(), kind.IgnoredUnless)
		}
	}
	changes := func(path string) bool { return d.updates(infrastructure, path) }
	switch i := slices.IndexFunc(kind.Deferred, changes); {
	case d.updates(pool, "spec.template.spec.version") || slices.ContainsFunc(kind.ReplacedBy, changes):
	case i >= 0:
		return problem.New(refusal+fix, render.WorkerName(pool), kind.Deferred[i]+" of "+link.String())
	case kind.DefersBootstrap && d.updates(d.objects.Find(contract.Bootstrap(pool)), "spec"):
		return problem.New(refusal+fix, render.WorkerName(pool), contract.Bootstrap(pool))
	}
	return nil
}

// checkBounds refuses new bounds that leave out the size of a managed pool which an autoscaler sets. The provider would send that
// size with them, and the cloud would refuse both.
func checkBounds(d diff, pool contract.Object) error {
	link, live := contract.Infrastructure(pool), d.changes[pool].Object
	kind, infrastructure := provider.Of(link.Kind), d.objects.Find(link)
	if !kind.Managed || !kind.Scaling.Always || live == nil || !contract.ScaledByOthers(pool) ||
		!d.updates(infrastructure, kind.Scaling.Min) && !d.updates(infrastructure, kind.Scaling.Max) {
		return nil
	}
	low, _ := contract.Number(infrastructure, kind.Scaling.Min)
	high, bounded := contract.Number(infrastructure, kind.Scaling.Max)
	if size := replicas(live); size < low || bounded && size > high {
		return problem.New("pool %q has %s, and its cloud takes no bounds that leave that out; apply it with replicas: %d first",
			render.WorkerName(pool), readiness.Count(size), max(low, min(size, high)))
	}
	return nil
}

const machineLabels = "spec.template.metadata.labels"

// unreachableLabels returns the record's labels that need Machines, for a pool that has none. A provider may have a feature gate
// that gives it some, which the status of its running pools then shows.
func unreachableLabels(d diff, pool contract.Object) []string {
	kind := contract.Infrastructure(pool).Kind
	if !provider.Of(kind).NoMachines || pool.GetLabels()[render.PoolLabel] == "" {
		return nil
	}
	for link, part := range d.live.Parts {
		if link.Kind == kind && contract.Text(part, "status.infrastructureMachineKind") != "" {
			return nil
		}
	}
	labels, _ := contract.Field(pool, machineLabels).(map[string]any)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(labels)), func(key string) bool { return !render.NeedsMachine(kind, key) })
}

// updates reports whether the write would change a field of an object that exists. The object may be nil.
func (d diff) updates(o contract.Object, path string) bool {
	change := d.changes[o]
	return change.Action == object.Update && !reflect.DeepEqual(contract.Field(change.Before, path), contract.Field(change.After, path))
}

// patchWarnings says that a new patch number does nothing, if the provider chooses that itself.
func patchWarnings(d diff) []string {
	asked, wanted := contract.Text(d.live.ControlPlane, "spec.version"), d.objects.Version()
	if !contract.ChoosesPatch(d.live.ControlPlane) || contract.Minor(asked) != contract.Minor(wanted) || contract.SameRelease(asked, wanted) {
		return nil
	}
	return []string{"spec.kubernetesVersion: the provider chooses the patch release of the control plane and its MachinePools, " +
		"so this change does not upgrade them"}
}
