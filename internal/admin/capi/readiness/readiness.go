// Package readiness decides from a Snapshot whether a cluster's machines are ready. Each check returns what the cluster
// is still waiting for, using the messages of Cluster API's conditions, or "" if it is ready.
package readiness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"slipway.dev/slipway/internal/admin/capi/contract"
)

// maxReasons bounds the message for a large cluster. Machines with the same reason count as one.
const maxReasons = 5

// Snapshot is one cluster's objects at about one time. Any may be absent.
type Snapshot struct {
	Cluster, Infrastructure, ControlPlane contract.Object
	Deployments, Pools, Sets, Machines    contract.Set
	// Parts are the Pools' infrastructure and bootstrap objects.
	Parts map[contract.Link]contract.Object
}

// Networked reports whether any Node is Ready, which shows that the cluster has a network, whoever installed it.
func (s Snapshot) Networked() bool {
	return slices.ContainsFunc(s.Machines, contract.MachineReady) ||
		slices.ContainsFunc(s.Pools, func(pool contract.Object) bool { return ReadyIn(pool) > 0 })
}

// Goal is what to wait for.
type Goal struct {
	// Workers are the MachineDeployments and MachinePools to wait for, in addition to those of a topology.
	Workers []contract.Link
	// Ready requires Ready Nodes. Otherwise, while the cluster has no network, a machine only has to join.
	Ready bool
	// Now is when the wait began. If set, machines that the autoscaler is adding or removing are not waited for.
	Now time.Time
}

// Cluster returns what the cluster is waiting for, or "" when its control plane and workers are ready.
func Cluster(s Snapshot, goal Goal) string {
	goal.Ready = goal.Ready || s.Networked()
	if waiting := ControlPlane(s, goal); waiting != "" {
		return waiting
	}
	all := slices.Concat(s.Deployments, s.Pools)
	var waiting []string
	for _, link := range goal.Workers {
		waiting = append(waiting, prefixed(link.String(), workers(s, all.Find(link), goal)))
	}
	if contract.HasTopology(s.Cluster) {
		waiting = append(waiting, topology(s, all, goal)...)
	}
	return summary(slices.DeleteFunc(waiting, func(text string) bool { return text == "" }), "pools")
}

// Available returns why the Cluster's Available condition is not True, or "" if it is True or absent.
func Available(s Snapshot, _ Goal) string {
	return prefixed("the Cluster is not available", contract.WhyFalse(s.Cluster, "Available"))
}

func summary(items []string, noun string) string {
	if len(items) > maxReasons {
		items = append(items[:maxReasons:maxReasons], fmt.Sprintf("and %d more %s", len(items)-maxReasons, noun))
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

// Initialized reports whether the Cluster's status says that its API server has answered at least once.
func Initialized(cluster contract.Object) bool {
	return anyTrue(cluster, "status.initialization.controlPlaneInitialized", "status.controlPlaneReady") ||
		contract.FindCondition(cluster, "ControlPlaneInitialized").True()
}

// ControlPlane returns what the control plane is waiting for, or "" when it is ready at its current spec.
func ControlPlane(s Snapshot, goal Goal) string {
	goal.Ready = goal.Ready || s.Networked()
	switch {
	case s.Cluster == nil:
		return "the Cluster does not exist"
	case contract.Paused(s.Cluster):
		return "the Cluster is paused"
	case contract.HasTopology(s.Cluster) && contract.ControlPlane(s.Cluster).Name == "":
		return "ClusterClass: " + cmp.Or(contract.WhyFalse(s.Cluster, "TopologyReconciled"), "not applied yet")
	}
	provisioned := anyTrue(s.Cluster, "status.initialization.infrastructureProvisioned", "status.infrastructureReady")
	if link := contract.Infrastructure(s.Cluster); link.Name != "" && !provisioned {
		reason := cmp.Or(contract.WhyFalse(s.Infrastructure, "Ready"), contract.WhyFalse(s.Cluster, "InfrastructureReady"))
		waiting := link.String() + ": " + cmp.Or(reason, "not provisioned yet")
		// A managed control plane is provisioned before its infrastructure, so its condition has the cause.
		if why := contract.WhyFalse(s.ControlPlane, "Ready"); why != "" && !contract.HasMachines(s.ControlPlane) {
			waiting += "; control plane: " + why
		}
		return waiting
	}
	var waiting string
	switch {
	case contract.ControlPlane(s.Cluster).Name == "":
	case s.ControlPlane == nil:
		waiting = contract.ControlPlane(s.Cluster).String() + " does not exist"
	case contract.HasMachines(s.ControlPlane):
		waiting = controlPlaneMachines(s, goal)
	default:
		waiting = contract.WhyFalse(s.ControlPlane, "Available", "Ready")
	}
	if waiting == "" && s.ControlPlane != nil {
		if wanted := contract.Text(s.ControlPlane, "spec.version"); !contract.Reached(s.ControlPlane, wanted) {
			waiting = fmt.Sprintf("runs %s, not yet %s", contract.RunningVersion(s.ControlPlane), wanted)
		} else if !contract.Observed(s.ControlPlane) {
			waiting = "its controller has not seen the change yet"
		}
	}
	if waiting == "" && !Initialized(s.Cluster) {
		waiting = cmp.Or(contract.WhyFalse(s.Cluster, "ControlPlaneInitialized"), "not initialized yet")
	}
	return prefixed("control plane", waiting)
}

func controlPlaneMachines(s Snapshot, goal Goal) string {
	machines := s.Machines.Where(func(m contract.Object) bool { return labels.Set(m.GetLabels()).Has(contract.ControlPlaneLabel) })
	current := machines.Where(func(m contract.Object) bool {
		order, _ := contract.Compare(contract.Text(m, "spec.version"), contract.Text(s.ControlPlane, "spec.version"))
		return order == 0 && contract.FindCondition(m, "UpToDate").Status != "False"
	})
	wanted, ok := contract.Number(s.ControlPlane, "spec.replicas")
	if !ok {
		wanted = max(1, len(machines))
	}
	waiting := machineGroup(s.ControlPlane, machines, current, wanted, goal)
	updated, found := contract.Number(s.ControlPlane,
		"status.upToDateReplicas", "status.v1beta2.upToDateReplicas", "status.updatedReplicas")
	if waiting == "" && found && updated != wanted {
		return fmt.Sprintf("%d of %d machines are up to date", updated, wanted)
	}
	return waiting
}

func anyTrue(o contract.Object, paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return contract.Field(o, path) == true })
}
