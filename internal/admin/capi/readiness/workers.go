package readiness

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"slipway.dev/slipway/internal/admin/capi/contract"
)

// maxProvisionTime is how long the autoscaler waits by default for a machine that it has asked for.
const maxProvisionTime = 15 * time.Minute

// topology returns what each pool of a topology is waiting for, and whether the topology itself has been reconciled.
func topology(s Snapshot, all contract.Set, goal Goal) (waiting []string) {
	left := all.Where(func(o contract.Object) bool { return contract.EntryName(o) != "" })
	for _, list := range contract.TopologyLists() {
		for _, entry := range contract.Maps(contract.Field(s.Cluster, "spec.topology.workers."+list)) {
			worker := left.First(func(o contract.Object) bool { return contract.EntryName(o) == entry["name"] })
			left = left.Without(worker)
			waiting = append(waiting, prefixed(fmt.Sprintf("pool %v", entry["name"]), workers(s, worker, goal)))
		}
	}
	for _, worker := range left {
		waiting = append(waiting, "pool "+contract.EntryName(worker)+": "+cmp.Or(contract.WhyTrue(worker, "Deleting"), "being removed"))
	}
	reconciled := contract.FindCondition(s.Cluster, "TopologyReconciled")
	stale := reconciled.Generation != 0 && reconciled.Generation < s.Cluster.GetGeneration()
	if stale || !contract.Observed(s.Cluster) {
		return append(waiting, "ClusterClass: the change is not applied yet")
	}
	if !reconciled.True() {
		waiting = append(waiting, "ClusterClass: "+cmp.Or(reconciled.Explanation(), "not applied yet"))
	}
	return waiting
}

func workers(s Snapshot, worker contract.Object, goal Goal) string {
	if worker == nil {
		return "does not exist yet"
	}
	wanted, _ := contract.Number(worker, "spec.replicas")
	var waiting string
	if contract.Is(worker, contract.MachinePool) {
		waiting = machinePool(s, worker, wanted, goal)
	} else {
		// A MachineDeployment's status counts the old machines for a while after observedGeneration has risen, so the
		// Machines themselves are counted.
		sets := s.Sets.Where(func(set contract.Object) bool { return ownedBy(set, worker) })
		among := func(sets contract.Set) contract.Set {
			return s.Machines.Where(func(m contract.Object) bool {
				return slices.ContainsFunc(sets, func(set contract.Object) bool { return ownedBy(m, set) })
			})
		}
		currentSets := sets.Where(func(set contract.Object) bool { return contract.SameMachines(set, worker) })
		all, current := among(sets), among(currentSets)
		if len(all) > len(current) || !onlyAutoscaling(worker, currentSets, current, goal.Now) {
			waiting = machineGroup(worker, all, current, wanted, goal)
		}
	}
	if waiting == "" && !contract.Observed(worker) {
		return "its controller has not seen the change yet"
	}
	return waiting
}

// onlyAutoscaling reports whether an autoscaled pool is healthy, apart from machines that are being added or removed. That
// is its normal state and lasts minutes, so a rollout must not take it for a failed soak.
func onlyAutoscaling(worker contract.Object, sets, machines contract.Set, now time.Time) bool {
	minSize, err := strconv.Atoi(worker.GetAnnotations()[contract.MinSizeAnnotation])
	if err != nil || now.IsZero() {
		return false
	}
	old := func(o contract.Object) bool { return now.Sub(o.GetCreationTimestamp().Time) > maxProvisionTime }
	ready := machines.Where(contract.MachineReady)
	unhealthy := machines.Without(ready...).Where(func(m contract.Object) bool { return old(m) && !deleting(m) })
	// A new MachineSet with no ready machine has not shown yet that its template works.
	return len(unhealthy) == 0 && len(ready) >= minSize && (len(ready) > 0 || slices.ContainsFunc(sets, old))
}

// ownedBy compares owner references by kind and name, because a restore changes UIDs.
func ownedBy(o, owner contract.Object) bool {
	return slices.ContainsFunc(contract.Maps(contract.Field(o, "metadata.ownerReferences")), func(reference map[string]any) bool {
		return reference["kind"] == owner.GetKind() && reference["name"] == owner.GetName()
	})
}
