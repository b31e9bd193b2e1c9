// Package progress judges whether a cluster's machines are what they should be, and says why not in Cluster API's own words.
package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"slipway.dev/slipway/internal/machines/capi"
)

// mostReasons bounds a message for a large cluster. Machines with the same reason count as one.
const mostReasons = 5

// bootAllowance is how long the autoscaler waits by default for a machine that it has asked for.
const bootAllowance = 15 * time.Minute

// Snapshot is one cluster's objects at about one time. Any may be absent.
type Snapshot struct {
	Cluster, Infrastructure, ControlPlane capi.Object
	Deployments, Pools, Sets, Machines    capi.Set
}

// Goal is what to wait for.
type Goal struct {
	// Workers are the MachineDeployments and MachinePools to wait for. A topology names its own.
	Workers []capi.Link
	// Ready asks for Ready Nodes. Without a network none becomes Ready, and joining is all that can be asked.
	Ready bool
	// Now is when the wait began. If set, machines that the autoscaler is adding or removing are not waited for.
	Now time.Time
}

// ControlPlane returns what the control plane is waiting for, or "" when it is all there at its current spec.
func ControlPlane(s Snapshot, goal Goal) string {
	switch {
	case s.Cluster == nil:
		return "the Cluster does not exist"
	case capi.Paused(s.Cluster):
		return "the Cluster is paused"
	case capi.HasTopology(s.Cluster) && capi.ControlPlane(s.Cluster).Name == "":
		return "ClusterClass: " + cmp.Or(capi.Why(s.Cluster, "TopologyReconciled"), "not applied yet")
	}
	initialized := anyTrue(s.Cluster, "status.initialization.controlPlaneInitialized", "status.controlPlaneReady") ||
		capi.FindCondition(s.Cluster, "ControlPlaneInitialized").True()
	provisioned := anyTrue(s.Cluster, "status.initialization.infrastructureProvisioned", "status.infrastructureReady")
	if link := capi.Infrastructure(s.Cluster); link.Name != "" && !provisioned {
		waiting := link.String() + ": " + cmp.Or(capi.Why(s.Infrastructure, "Ready"), capi.Why(s.Cluster, "InfrastructureReady"), "not provisioned yet")
		// A managed control plane comes before its infrastructure, and has the real reason.
		if why := capi.Why(s.ControlPlane, "Ready"); why != "" && !capi.HasMachines(s.ControlPlane) {
			waiting += "; control plane: " + why
		}
		return waiting
	}
	var waiting string
	switch {
	case capi.ControlPlane(s.Cluster).Name == "":
	case s.ControlPlane == nil:
		waiting = capi.ControlPlane(s.Cluster).String() + " does not exist"
	case capi.HasMachines(s.ControlPlane):
		waiting = controlPlaneMachines(s, goal)
	default:
		waiting = capi.Why(s.ControlPlane, "Available", "Ready")
	}
	if waiting == "" && s.ControlPlane != nil {
		if wanted := capi.Text(s.ControlPlane, "spec.version"); !capi.Reached(s.ControlPlane, wanted) {
			waiting = fmt.Sprintf("runs %s, not yet %s", capi.RunningVersion(s.ControlPlane), wanted)
		} else if !capi.Observed(s.ControlPlane) {
			waiting = "its controller has not seen the change yet"
		}
	}
	if waiting == "" && !initialized {
		waiting = cmp.Or(capi.Why(s.Cluster, "ControlPlaneInitialized"), "not initialized yet")
	}
	return prefixed("control plane", waiting)
}

func controlPlaneMachines(s Snapshot, goal Goal) string {
	machines := s.Machines.Where(IsControlPlane)
	current := machines.Where(func(m capi.Object) bool {
		order, _ := capi.Compare(capi.Text(m, "spec.version"), capi.Text(s.ControlPlane, "spec.version"))
		return order == 0 && capi.FindCondition(m, "UpToDate").Status != "False"
	})
	wanted, ok := capi.Number(s.ControlPlane, "spec.replicas")
	if !ok {
		wanted = max(1, len(machines))
	}
	waiting := group(s.ControlPlane, machines, current, wanted, goal)
	if updated, says := capi.Number(s.ControlPlane, "status.upToDateReplicas", "status.v1beta2.upToDateReplicas", "status.updatedReplicas"); waiting == "" && says && updated != wanted {
		return fmt.Sprintf("%d of %d machines are up to date", updated, wanted)
	}
	return waiting
}

// IsControlPlane reports whether a Machine belongs to the control plane.
func IsControlPlane(machine capi.Object) bool {
	_, is := machine.GetLabels()[capi.ControlPlaneLabel]
	return is
}

// Cluster returns all that the cluster is waiting for, or "" when its control plane and workers are there.
func Cluster(s Snapshot, goal Goal) string {
	if waiting := ControlPlane(s, goal); waiting != "" {
		return waiting
	}
	all := slices.Concat(s.Deployments, s.Pools)
	var waiting []string
	for _, link := range goal.Workers {
		waiting = append(waiting, prefixed(link.String(), workers(s, all.Find(link), goal)))
	}
	if capi.HasTopology(s.Cluster) {
		waiting = append(waiting, topology(s, all, goal)...)
	}
	return summary(slices.DeleteFunc(waiting, func(text string) bool { return text == "" }), "pools")
}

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
		waiting = machinePool(worker, s.Machines.Where(func(m capi.Object) bool { return ownedBy(m, worker) }), wanted, goal)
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

func machinePool(pool capi.Object, machines capi.Set, wanted int, goal Goal) string {
	ready, _ := capi.Number(pool, "status.readyReplicas")
	joined := len(capi.Maps(capi.Field(pool, "status.nodeRefs")))
	if !goal.Ready {
		ready = joined
	}
	why := capi.Why(pool, "BootstrapConfigReady", "BootstrapReady", "InfrastructureReady")
	if updated, says := capi.Number(pool, "status.upToDateReplicas"); says && updated < wanted && updated > 0 {
		why = cmp.Or(why, fmt.Sprintf("%d are up to date", updated))
	}
	// In v1beta1 only the pool's Machines, which take the version of their Nodes, show that an upgrade is unfinished.
	running := []string{capi.RunningVersion(pool)}
	for _, m := range machines {
		running = append(running, capi.Text(m, "spec.version"))
	}
	for _, version := range running {
		if order, _ := capi.Compare(version, capi.Text(pool, "spec.template.spec.version")); order < 0 {
			why = cmp.Or(why, "some still run "+version)
		}
	}
	if ready == wanted && why == "" {
		return ""
	}
	return fmt.Sprintf("%d of %d machines ready", ready, wanted) + inBrackets(why)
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

func anyTrue(o capi.Object, paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return capi.Field(o, path) == true })
}

func summary(items []string, noun string) string {
	if len(items) > mostReasons {
		items = append(items[:mostReasons:mostReasons], fmt.Sprintf("and %d more %s", len(items)-mostReasons, noun))
	}
	return strings.Join(items, "; ")
}

func prefixed(subject, waiting string) string {
	if waiting == "" {
		return ""
	}
	return subject + ": " + waiting
}

func inBrackets(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}
