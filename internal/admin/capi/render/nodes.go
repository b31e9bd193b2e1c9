package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/provider"
)

// setLabelsAndTaints arranges for a pool's Nodes to get its labels and taints. holder has the Machines' metadata, and spec
// their taints. The bootstrap and infrastructure objects may be nil.
//
// Labels that Cluster API propagates to Nodes can change in place. The others are passed to the kubelet when it joins.
func (b *builder) setLabelsAndTaints(s scope, holder, spec map[string]any, bootstrap, infrastructure contract.Object) {
	b.checkLabelsAndTaints(s)
	addLabels(holder, "metadata.labels", s.pool.Labels)
	labels, taints := kubeletLabels(s.pool), s.pool.Taints
	if infrastructure != nil {
		labels = maps.Clone(s.pool.Labels)
		maps.DeleteFunc(labels, func(key, _ string) bool { return NeedsMachine(infrastructure.GetKind(), key) })
	}
	if b.template.hasVariable(poolLabels) || b.template.isGo && strings.Contains(b.template.text, ".Pool.Labels") {
		labels = nil
	}
	if b.template.hasVariable(poolTaints) || b.template.isGo && strings.Contains(b.template.text, ".Pool.Taints") {
		taints = nil
	}
	for _, o := range []contract.Object{bootstrap, infrastructure} {
		if o != nil && (len(labels) > 0 || len(taints) > 0) && setProviderNodeFields(o, labels, taints) {
			return
		}
	}
	if len(labels) > 0 {
		b.warn("%s.labels: template %s has no known place for Node labels, so %s is set on the Machines only; "+
			"use the prefix node.cluster.x-k8s.io/, or a patch that places ${%s}",
			s.field, b.template.ref, strings.Join(slices.Sorted(maps.Keys(labels)), ", "), poolLabels)
	}
	for _, taint := range taintFields(taints, provider.Plain) {
		// An admin cluster without the MachineTaintPropagation feature refuses this field, before anything is written.
		taint.(map[string]any)["propagation"] = "Always"
		extend(spec, "taints", taint)
	}
}

// propagatesToNode reports whether Cluster API copies a label from a Machine to its Node.
func propagatesToNode(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return strings.Contains(key, "/") &&
		(domain == "node-role.kubernetes.io" || within(domain, "node-restriction.kubernetes.io") || within(domain, "node.cluster.x-k8s.io"))
}

func within(domain, parent string) bool {
	return domain == parent || strings.HasSuffix(domain, "."+parent)
}

// NeedsMachine reports whether a label is left to Cluster API, which passes it on through Machines, in a pool with this kind of
// infrastructure. A managed pool has none, so it is itself given each label that a kubelet may set.
func NeedsMachine(kind, key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return propagatesToNode(key) && (!provider.Of(kind).Managed || within(domain, "kubernetes.io"))
}

func kubeletLabels(pool *v1.NodePool) map[string]string {
	labels := maps.Clone(pool.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return propagatesToNode(key) })
	return labels
}

// checkLabelsAndTaints refuses a label or a taint that would corrupt a kubelet flag, or keep the kubelet from starting.
func (b *builder) checkLabelsAndTaints(s scope) {
	valid := func(field, key, value string) bool {
		reasons := slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(value))
		if len(reasons) > 0 {
			b.refuse(field, "%q=%q is not valid: %s", key, value, reasons[0])
		}
		return len(reasons) == 0
	}
	for _, key := range slices.Sorted(maps.Keys(s.pool.Labels)) {
		domain, _, prefixed := strings.Cut(key, "/")
		reserved := within(domain, "kubernetes.io") || within(domain, "k8s.io") || within(domain, contract.Group)
		allowed := propagatesToNode(key) || within(domain, "node.kubernetes.io") || within(domain, "kubelet.kubernetes.io") ||
			key == "topology.kubernetes.io/zone" || key == "topology.kubernetes.io/region"
		if valid(s.field+".labels", key, s.pool.Labels[key]) && prefixed && reserved && !allowed {
			b.refuse(s.field+".labels", "%s is in a domain that a Node may not set on itself; "+
				"use your own, node-role.kubernetes.io or node-restriction.kubernetes.io", key)
		}
	}
	for i, taint := range s.pool.Taints {
		field := fmt.Sprintf("%s.taints[%d]", s.field, i)
		valid(field, taint.Key, taint.Value)
		if slices.ContainsFunc(s.pool.Taints[:i], func(other v1.Taint) bool { return other.Key == taint.Key && other.Effect == taint.Effect }) {
			b.refuse(field, "the pool has another taint with this key and effect; remove one")
		}
	}
}

func labelFlags(labels map[string]string) []string {
	var flags []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		flags = append(flags, key+"="+labels[key])
	}
	return flags
}

func labelFlag(labels map[string]string) string { return strings.Join(labelFlags(labels), ",") }

func taintFlags(taints []v1.Taint) []string {
	var flags []string
	for _, taint := range taints {
		flags = append(flags, fmt.Sprintf("%s=%s:%s", taint.Key, taint.Value, taint.Effect))
	}
	return flags
}
