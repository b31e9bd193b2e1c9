package readiness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"slipway.dev/slipway/internal/admin/capi/contract"
)

// machineGroup returns what the machines of a control plane or a MachineDeployment are waiting for. current are those that
// match the owner's spec.
func machineGroup(owner contract.Object, all, current contract.Set, wanted int, goal Goal) string {
	done := current.Where(func(m contract.Object) bool {
		return contract.MachineReady(m) || !goal.Ready && contract.HasNode(m) && !deleting(m)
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
	why := reasons(all.Without(done...).Where(func(m contract.Object) bool { return deleting(m) || slices.Contains(current, m) }))
	for _, kind := range []string{"Paused", "ScalingUp", "ScalingDown", "RollingOut"} {
		why = cmp.Or(why, contract.WhyTrue(owner, kind))
	}
	if !goal.Ready && len(all) > len(current) && len(done.Where(contract.MachineReady)) < len(done) {
		why = strings.TrimPrefix(why+"; old machines go only when new ones are Ready, which takes a network", "; ")
	}
	return waiting + inBrackets(cmp.Or(why, contract.WhyFalse(owner, "MachinesCreated", "MachineSetReady", "Resized")))
}

// reasons lists what each machine is waiting for. Machines with the same reason are listed together.
func reasons(machines contract.Set) string {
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
		order[i] = names[why][0] + ": " + why
		if len(names[why]) > 1 {
			order[i] = fmt.Sprintf("%s and %d more: %s", names[why][0], len(names[why])-1, why)
		}
	}
	return summary(order, "reasons")
}

// machine returns the earliest stage of a Machine's provisioning or deletion that is not complete.
func machine(m contract.Object) string {
	if deleting(m) {
		return cmp.Or(contract.WhyTrue(m, "Deleting"), contract.WhyFalse(m, "DrainingSucceeded", "VolumeDetachSucceeded"), "being deleted")
	}
	return cmp.Or(contract.WhyFalse(m, "BootstrapConfigReady", "BootstrapReady", "InfrastructureReady", "NodeHealthy", "Ready"),
		contract.Text(m, "status.phase"), "just created")
}

// ClusterDeletion returns what the deletion of a Cluster is waiting for, or "" when the Cluster is gone.
func ClusterDeletion(s Snapshot) string {
	if s.Cluster == nil {
		return ""
	}
	if contract.Paused(s.Cluster) {
		return "the Cluster is paused, and Cluster API deletes nothing until it is resumed"
	}
	if machines := s.Machines.Where(deleting); len(machines) > 0 {
		return Count(len(s.Machines)) + " left" + inBrackets(reasons(machines))
	}
	parts := slices.Concat(s.Deployments, s.Pools, contract.Set{s.ControlPlane, s.Infrastructure})
	return ObjectDeletion(cmp.Or(parts.First(deleting), s.Cluster))
}

func deleting(o contract.Object) bool { return o != nil && o.GetDeletionTimestamp() != nil }

// ObjectDeletion returns what the deletion of one object is waiting for, or "" for nil.
func ObjectDeletion(o contract.Object) string {
	if o == nil {
		return ""
	}
	why := cmp.Or(contract.WhyTrue(o, "Deleting"), contract.WhyFalse(o, "Ready"))
	return fmt.Sprintf("%s is held by the finalizer %s%s", contract.LinkTo(o), strings.Join(o.GetFinalizers(), ", "), inBrackets(why))
}

// Count returns "1 machine" or "n machines".
func Count(n int) string {
	if n == 1 {
		return "1 machine"
	}
	return fmt.Sprintf("%d machines", n)
}
