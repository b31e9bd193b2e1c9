package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"slipway.dev/slipway/internal/machines/capi"
)

// bootAllowance is how long the autoscaler waits by default for a machine that it has asked for.
const bootAllowance = 15 * time.Minute

func topology(s Snapshot, all capi.Set, goal Goal) (waiting []string) {
	left := all.Where(func(o capi.Object) bool { return capi.EntryName(o) != "" })
	for _, list := range capi.TopologyLists() {
		for _, entry := range capi.Maps(capi.Field(s.Cluster, "spec.topology.workers."+list)) {
			var worker capi.Object
			if i := slices.IndexFunc(left, func(o capi.Object) bool { return capi.EntryName(o) == entry["name"] }); i >= 0 {
				worker = left[i]
			}
			left = left.Without(worker)
			waiting = append(waiting, prefixed(fmt.Sprintf("pool %v", entry["name"]), workers(s, worker, goal)))
		}
	}
	for _, worker := range left {
		waiting = append(waiting, "pool "+capi.EntryName(worker)+": "+cmp.Or(capi.Doing(worker, "Deleting"), "being removed"))
	}
	reconciled := capi.FindCondition(s.Cluster, "TopologyReconciled")
	if stale := reconciled.Generation != 0 && reconciled.Generation < s.Cluster.GetGeneration(); stale || !capi.Observed(s.Cluster) {
		return append(waiting, "ClusterClass: the change is not applied yet")
	}
	if !reconciled.True() {
		waiting = append(waiting, "ClusterClass: "+cmp.Or(reconciled.Explanation(), "not applied yet"))
	}
	return waiting
}

func workers(s Snapshot, worker capi.Object, goal Goal) string {
	if worker == nil {
		return "does not exist yet"
	}
	wanted, _ := capi.Number(worker, "spec.replicas")
	var waiting string
	if capi.Is(worker, capi.MachinePool) {
		waiting = machinePool(s, worker, wanted, goal)
	} else {
		// A MachineDeployment's counts go on describing the old machines for a while after it has seen a change.
		sets := s.Sets.Where(func(set capi.Object) bool { return ownedBy(set, worker) })
		among := func(sets capi.Set) capi.Set {
			return s.Machines.Where(func(m capi.Object) bool {
				return slices.ContainsFunc(sets, func(set capi.Object) bool { return ownedBy(m, set) })
			})
		}
		currentSets := sets.Where(func(set capi.Object) bool { return capi.SameMachines(set, worker) })
		all, current := among(sets), among(currentSets)
		if len(all) > len(current) || !onlyAutoscaling(worker, currentSets, current, goal.Now) {
			waiting = group(worker, all, current, wanted, goal)
		}
	}
	if waiting == "" && !capi.Observed(worker) {
		return "its controller has not seen the change yet"
	}
	return waiting
}

// onlyAutoscaling reports whether an autoscaled pool is well, but for machines that are just coming or going. That is its
// everyday state, and lasts minutes in a cloud; a rollout would take it for a failed soak.
func onlyAutoscaling(worker capi.Object, sets, machines capi.Set, now time.Time) bool {
	fewest, err := strconv.Atoi(worker.GetAnnotations()[capi.MinSizeAnnotation])
	if err != nil || now.IsZero() {
		return false
	}
	old := func(o capi.Object) bool { return now.Sub(o.GetCreationTimestamp().Time) > bootAllowance }
	ready := machines.Where(capi.MachineReady)
	sick := machines.Without(ready...).Where(func(m capi.Object) bool { return old(m) && m.GetDeletionTimestamp() == nil })
	// A new kind of machine has yet to show that it works.
	return len(sick) == 0 && len(ready) >= fewest && (len(ready) > 0 || slices.ContainsFunc(sets, old))
}

// ownedBy goes by name, since a restore changes UIDs.
func ownedBy(o, owner capi.Object) bool {
	for _, reference := range capi.Maps(capi.Field(o, "metadata.ownerReferences")) {
		if reference["kind"] == owner.GetKind() && reference["name"] == owner.GetName() {
			return true
		}
	}
	return false
}
