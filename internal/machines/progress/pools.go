package progress

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"slipway.dev/slipway/internal/machines/capi"
	"slipway.dev/slipway/pkg/object"
)

// providerGrace is how long a provider gets to show that it is at work on a change, if it never says which it has seen.
const providerGrace = 30 * time.Second

// topologyManager is the field manager under which Cluster API writes what a ClusterClass makes.
const topologyManager = "capi-topology"

// PartsOf returns the links to a MachinePool's infrastructure and bootstrap objects. Unlike templates, they are changed
// in place, and the pool's own generation does not move with them.
func PartsOf(pool capi.Object) []capi.Link {
	return slices.DeleteFunc([]capi.Link{capi.Infrastructure(pool), capi.Bootstrap(pool)}, func(link capi.Link) bool { return link.Name == "" })
}

// ReadyIn counts a MachinePool's Ready Nodes. For a pool with no Machines, v1beta2 calls every instance ready, and only
// its deprecated count looks at Nodes.
func ReadyIn(pool capi.Object) int {
	ready, _ := capi.Number(pool, "status.readyReplicas")
	if capi.Field(pool, "status.deprecated.v1beta1") != nil {
		nodes, _ := capi.Number(pool, "status.deprecated.v1beta1.readyReplicas")
		return min(ready, nodes)
	}
	return ready
}

func machinePool(s Snapshot, pool capi.Object, wanted int, goal Goal) string {
	ready := ReadyIn(pool)
	if !goal.Ready {
		ready = len(capi.Maps(capi.Field(pool, "status.nodeRefs")))
	}
	why := capi.Why(pool, "BootstrapConfigReady", "BootstrapReady", "InfrastructureReady")
	for _, link := range PartsOf(pool) {
		if part := s.Parts[link]; part != nil && !capi.Observed(part) {
			why = cmp.Or(why, link.String()+": its controller has not seen the change yet")
		} else {
			why = cmp.Or(why, prefixed(link.String(), capi.Why(part, "Ready")))
		}
	}
	if updated, says := capi.Number(pool, "status.upToDateReplicas"); says && updated < wanted && updated > 0 {
		why = cmp.Or(why, fmt.Sprintf("%d are up to date", updated))
	}
	asked := capi.Text(pool, "spec.template.spec.version")
	if capi.ChoosesPatch(s.ControlPlane) {
		asked = capi.Minor(asked)
	}
	// In v1beta1 only the pool's Machines, which take the version of their Nodes, show that an upgrade is unfinished.
	running := []string{capi.RunningVersion(pool)}
	for _, m := range s.Machines.Where(func(m capi.Object) bool { return ownedBy(m, pool) }) {
		running = append(running, capi.Text(m, "spec.version"))
	}
	if i := slices.IndexFunc(running, func(version string) bool { return capi.Behind(version, asked) }); i >= 0 {
		why = cmp.Or(why, "some still run "+running[i])
	}
	if ready == wanted && why == "" {
		return ""
	}
	return fmt.Sprintf("%d of %d machines ready", ready, wanted) + inBrackets(why)
}

// Doubt returns how much longer the health in a snapshot may be left over from before a change, and whose. Most managed
// control planes and pools do not say which generation their status describes. The snapshot needs its managed fields.
func Doubt(s Snapshot, now time.Time) (left time.Duration, about capi.Link) {
	doubt := func(silent capi.Object, changed ...capi.Object) {
		if _, says := capi.ObservedGeneration(silent); silent == nil || says {
			return
		}
		for _, o := range append(capi.Set(changed).Without(nil), silent) {
			for _, entry := range o.GetManagedFields() {
				if entry.Manager != object.FieldManager && entry.Manager != topologyManager || entry.Time == nil {
					continue
				}
				if remains := min(providerGrace, entry.Time.Add(providerGrace).Sub(now)); remains > left {
					left, about = remains, capi.LinkTo(silent)
				}
			}
		}
	}
	if !capi.HasMachines(s.ControlPlane) {
		doubt(s.ControlPlane)
	}
	for _, pool := range s.Pools {
		doubt(s.Parts[capi.Infrastructure(pool)], pool, s.Parts[capi.Bootstrap(pool)])
	}
	return left, about
}
