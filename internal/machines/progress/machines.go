package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"slipway.dev/slipway/internal/machines/capi"
)

// group judges the machines of a control plane or a MachineDeployment. Those in current match its spec.
func group(owner capi.Object, all, current capi.Set, wanted int, goal Goal) string {
	done := current.Where(func(m capi.Object) bool {
		return capi.MachineReady(m) || !goal.Ready && capi.HasNode(m) && m.GetDeletionTimestamp() == nil
	})
	if len(done) == wanted && len(all) == wanted {
		return ""
	}
	waiting := fmt.Sprintf("%d of %d machines ready", min(len(done), wanted), wanted)
	if len(all) > len(current) {
		waiting += fmt.Sprintf(", %d to replace", len(all)-len(current))
	} else if len(all) > wanted {
		waiting += fmt.Sprintf(", %d to remove", len(all)-wanted)
	}
	why := reasons(all.Without(done...).Where(func(m capi.Object) bool { return m.GetDeletionTimestamp() != nil || slices.Contains(current, m) }))
	for _, kind := range []string{"Paused", "ScalingUp", "ScalingDown", "RollingOut"} {
		why = cmp.Or(why, capi.Doing(owner, kind))
	}
	if !goal.Ready && len(all) > len(current) && slices.ContainsFunc(done, func(m capi.Object) bool { return !capi.MachineReady(m) }) {
		why = strings.TrimPrefix(why+"; old machines go only when new ones are Ready, which takes a network", "; ")
	}
	return waiting + inBrackets(cmp.Or(why, capi.Why(owner, "MachinesCreated", "MachineSetReady", "Resized")))
}

// reasons names machines with their reasons, and those that have the same reason together.
func reasons(machines capi.Set) string {
	var order []string
	names := map[string][]string{}
	for _, m := range machines {
		why := machine(m)
		if names[why] == nil {
			order = append(order, why)
		}
		names[why] = append(names[why], m.GetName())
	}
	for i, why := range order {
		if order[i] = names[why][0] + ": " + why; len(names[why]) > 1 {
			order[i] = fmt.Sprintf("%s and %d more: %s", names[why][0], len(names[why])-1, why)
		}
	}
	return summary(order, "reasons")
}

// machine returns the earliest thing in a Machine's life that has not happened.
func machine(m capi.Object) string {
	if m.GetDeletionTimestamp() != nil {
		return cmp.Or(capi.Doing(m, "Deleting"), capi.Why(m, "DrainingSucceeded", "VolumeDetachSucceeded"), "being deleted")
	}
	return cmp.Or(capi.Why(m, "BootstrapConfigReady", "BootstrapReady", "InfrastructureReady", "NodeHealthy", "Ready"), capi.Text(m, "status.phase"), "just created")
}

// Removal says what keeps a Cluster that is being deleted from going.
func Removal(s Snapshot) string {
	if s.Cluster == nil {
		return ""
	}
	if capi.Paused(s.Cluster) {
		return "the Cluster is paused, and Cluster API deletes nothing until it is resumed"
	}
	going := func(o capi.Object) bool { return o != nil && o.GetDeletionTimestamp() != nil }
	if machines := s.Machines.Where(going); len(machines) > 0 {
		return Count(len(s.Machines)) + " left" + inBrackets(reasons(machines))
	}
	if held := slices.Concat(s.Deployments, s.Pools, capi.Set{s.ControlPlane, s.Infrastructure}).Where(going); len(held) > 0 {
		return Held(held[0])
	}
	return Held(s.Cluster)
}

// Held says what keeps one deleted object.
func Held(o capi.Object) string {
	why := cmp.Or(capi.Doing(o, "Deleting"), capi.Why(o, "Ready"))
	return fmt.Sprintf("%s is held by the finalizer %s%s", capi.LinkTo(o), strings.Join(o.GetFinalizers(), ", "), inBrackets(why))
}

// Count gives a number of machines in words.
func Count(n int) string {
	if n == 1 {
		return "1 machine"
	}
	return fmt.Sprintf("%d machines", n)
}
