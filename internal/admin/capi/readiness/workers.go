package readiness

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/pkg/object"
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

// providerGrace is how long a provider that reports no observedGeneration gets to update its status after a change.
const providerGrace = 30 * time.Second

// topologyManager is the field manager under which Cluster API writes what a ClusterClass makes.
const topologyManager = "capi-topology"

// PartsOf returns the links to a MachinePool's infrastructure and bootstrap objects. Unlike templates, they are changed in
// place, which does not raise the pool's own generation.
func PartsOf(pool contract.Object) []contract.Link {
	links := []contract.Link{contract.Infrastructure(pool), contract.Bootstrap(pool)}
	return slices.DeleteFunc(links, func(link contract.Link) bool { return link.Name == "" })
}

// ReadyIn counts a MachinePool's Ready Nodes. For a pool with no Machines, v1beta2 calls every instance ready, and only
// its deprecated count looks at Nodes.
func ReadyIn(pool contract.Object) int {
	ready, _ := contract.Number(pool, "status.readyReplicas")
	if contract.Field(pool, "status.deprecated.v1beta1") != nil {
		nodes, _ := contract.Number(pool, "status.deprecated.v1beta1.readyReplicas")
		return min(ready, nodes)
	}
	return ready
}

func machinePool(s Snapshot, pool contract.Object, wanted int, goal Goal) string {
	ready := ReadyIn(pool)
	if !goal.Ready {
		ready = len(contract.Maps(contract.Field(pool, "status.nodeRefs")))
	}
	why := contract.WhyFalse(pool, "BootstrapConfigReady", "BootstrapReady", "InfrastructureReady")
	for _, link := range PartsOf(pool) {
		if part := s.Parts[link]; part != nil && !contract.Observed(part) {
			why = cmp.Or(why, link.String()+": its controller has not seen the change yet")
		} else {
			why = cmp.Or(why, prefixed(link.String(), contract.WhyFalse(part, "Ready")))
		}
	}
	if updated, found := contract.Number(pool, "status.upToDateReplicas"); found && updated < wanted && updated > 0 {
		why = cmp.Or(why, fmt.Sprintf("%d are up to date", updated))
	}
	asked := contract.Text(pool, "spec.template.spec.version")
	if contract.ChoosesPatch(s.ControlPlane) {
		asked = contract.Minor(asked)
	}
	// In v1beta1 only the pool's Machines, which take the version of their Nodes, show that an upgrade is unfinished.
	running := []string{contract.RunningVersion(pool)}
	for _, m := range s.Machines.Where(func(m contract.Object) bool { return ownedBy(m, pool) }) {
		running = append(running, contract.Text(m, "spec.version"))
	}
	if i := slices.IndexFunc(running, func(version string) bool { return contract.Behind(version, asked) }); i >= 0 {
		why = cmp.Or(why, "some still run "+running[i])
	}
	if ready == wanted && why == "" {
		return ""
	}
	return fmt.Sprintf("%d of %d machines ready", ready, wanted) + inBrackets(why)
}

// GraceLeft returns how much longer a status in the snapshot may still describe the spec from before a change, and the
// object that has that status. Most managed control planes and pools report no observedGeneration, so the time of the change
// is read from the managed fields, which the snapshot must have.
func GraceLeft(s Snapshot, now time.Time) (left time.Duration, link contract.Link) {
	consider := func(provider contract.Object, changed ...contract.Object) {
		if _, found := contract.ObservedGeneration(provider); provider == nil || found {
			return
		}
		for _, o := range append(contract.Set(changed).Without(nil), provider) {
			for _, entry := range o.GetManagedFields() {
				if entry.Manager != object.FieldManager && entry.Manager != topologyManager || entry.Time == nil {
					continue
				}
				if remains := min(providerGrace, entry.Time.Add(providerGrace).Sub(now)); remains > left {
					left, link = remains, contract.LinkTo(provider)
				}
			}
		}
	}
	if !contract.HasMachines(s.ControlPlane) {
		consider(s.ControlPlane)
	}
	for _, pool := range s.Pools {
		consider(s.Parts[contract.Infrastructure(pool)], pool, s.Parts[contract.Bootstrap(pool)])
	}
	return left, link
}
