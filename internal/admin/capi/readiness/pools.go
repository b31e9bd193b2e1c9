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

// providerGrace is how long a provider that reports no observedGeneration gets to update its status after a change.
const providerGrace = 30 * time.Second

// TopologyManager is the field manager under which Cluster API writes what a ClusterClass makes.
const TopologyManager = "capi-topology"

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
	if resizing(pool, ready, wanted, goal.Now) {
		wanted = ready
	}
	if updated, found := contract.Number(pool, "status.upToDateReplicas"); found && updated < wanted && updated > 0 {
		why = cmp.Or(why, fmt.Sprintf("%d are up to date", updated))
	}
	asked := poolVersion(s, pool)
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

// resizing is onlyAutoscaling for a MachinePool, whose unhealthy machines only Nodes can tell. One Ready Node must show that
// its machines work, and a pool with no known minimum must reach its first size.
func resizing(pool contract.Object, ready, wanted int, now time.Time) bool {
	if now.IsZero() {
		return false
	}
	if minSize, err := strconv.Atoi(pool.GetAnnotations()[contract.MinSizeAnnotation]); err == nil {
		return ready >= minSize && (ready > 0 || wanted == 0)
	}
	established := now.Sub(pool.GetCreationTimestamp().Time) > maxProvisionTime
	return contract.ScaledByOthers(pool) && established && (ready > 0 || wanted == 0)
}

// poolVersion returns the lowest version that a MachinePool's Nodes may run, or "" if any will do.
func poolVersion(s Snapshot, pool contract.Object) string {
	asked := contract.Text(pool, "spec.template.spec.version")
	if contract.ChoosesPatch(s.ControlPlane) {
		return contract.Minor(asked)
	}
	return asked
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
				if entry.Manager != object.FieldManager && entry.Manager != TopologyManager || entry.Time == nil {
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
