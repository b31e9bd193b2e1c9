package readiness

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/provider"
)

// Nodes returns what the Nodes of the MachinePools are waiting for, or "" when each has its pool's version, shape and labels.
// A provider may call a pool ready all through the replacement of its machines, so only the Nodes show that it is over.
func Nodes(s Snapshot, nodes []corev1.Node, goal Goal) string {
	var waiting []string
	for _, pool := range goal.Pools(s) {
		ids, _ := contract.Field(pool, "spec.providerIDList").([]any)
		var wrong []string
		for _, node := range nodes {
			if !slices.Contains(ids, any(node.Spec.ProviderID)) {
				continue
			}
			if why := mismatch(s, pool, &node, goal); why != "" {
				wrong = append(wrong, "Node "+node.Name+" "+why)
			}
		}
		if len(wrong) > 0 {
			waiting = append(waiting, fmt.Sprintf("%s: %d of %d Nodes are as wanted (%s)", contract.LinkTo(pool), len(ids)-len(wrong), len(ids), wrong[0]))
		}
	}
	return summary(waiting, "pools")
}

// Pools returns the MachinePools among the goal's workers.
func (g Goal) Pools(s Snapshot) contract.Set {
	return s.Pools.Where(func(pool contract.Object) bool {
		return slices.Contains(g.Workers, contract.LinkTo(pool)) || contract.EntryName(pool) != ""
	})
}

// mismatch returns the first way in which a Node differs from its pool, or "". Taints are not compared, because a controller
// may remove one that is meant only for a Node's start.
func mismatch(s Snapshot, pool contract.Object, node *corev1.Node, goal Goal) string {
	if running, asked := node.Status.NodeInfo.KubeletVersion, poolVersion(s, pool); contract.Behind(running, asked) {
		return fmt.Sprintf("runs %s, not yet %s", running, asked)
	}
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	if goal.Ready && !ready && goal.Now.Sub(node.CreationTimestamp.Time) > maxProvisionTime && !node.Spec.Unschedulable {
		return "is not Ready"
	}
	infrastructure := s.Parts[contract.Infrastructure(pool)]
	kind := provider.Of(contract.Infrastructure(pool).Kind)
	for _, shape := range kind.Shape {
		has, wanted := node.Labels[shape.Key], contract.Text(infrastructure, shape.Path)
		// A cloud controller may set the label, and may not run yet.
		if has != "" && wanted != "" && !strings.EqualFold(has, wanted) && contract.Field(infrastructure, shape.Unless) == nil {
			if slices.Contains(kind.Ignored, shape.Path) {
				return fmt.Sprintf("has %s=%s, which the provider never changes; give the pool a new name", shape.Key, has)
			}
			return fmt.Sprintf("still has %s=%s", shape.Key, has)
		}
	}
	labels, _ := contract.Field(infrastructure, kind.Labels.Path).(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if has, set := node.Labels[key]; !set || has != labels[key] {
			return "does not have the pool's label " + key + " yet"
		}
	}
	return ""
}
