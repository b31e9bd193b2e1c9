package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
)

// setLabelsAndTaints arranges for a pool's Nodes to get its labels and taints. holder has the Machines' metadata, and spec
// their taints. The bootstrap and infrastructure objects may be nil.
//
// Labels that Cluster API propagates to Nodes can change in place. The others are passed to the kubelet when it joins.
func (b *builder) setLabelsAndTaints(s scope, holder, spec map[string]any, bootstrap, infrastructure contract.Object) {
	b.checkLabelsAndTaints(s)
	addLabels(holder, "metadata.labels", s.pool.Labels)
	labels, taints := kubeletLabels(s.pool), s.pool.Taints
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
	for _, taint := range taintFields(taints, asWritten) {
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

// taintStyle is how a provider's API represents a taint.
type taintStyle int

const (
	asWritten taintStyle = iota
	withValue
	// hyphenated also writes NoSchedule as no-schedule.
	hyphenated
)

func taintFields(taints []v1.Taint, how taintStyle) []any {
	list := []any{}
	for _, taint := range taints {
		fields := map[string]any{"key": taint.Key, "effect": string(taint.Effect)}
		if taint.Value != "" || how != asWritten {
			fields["value"] = taint.Value
		}
		if how == hyphenated {
			words := strings.NewReplacer("Prefer", "prefer-", "No", "no-", "Schedule", "schedule", "Execute", "execute")
			fields["effect"] = words.Replace(string(taint.Effect))
		}
		list = append(list, fields)
	}
	return list
}

// setProviderNodeFields writes labels and taints into a bootstrap or infrastructure object, and reports whether it knows
// the kind. Cluster API's contracts have no common field for them. For another kind, a patch can use POOL_LABELS and POOL_TAINTS.
func setProviderNodeFields(o contract.Object, labels map[string]string, taints []v1.Taint) bool {
	kind, isTemplate := strings.CutSuffix(o.GetKind(), "Template")
	at := func(path string) map[string]any {
		if isTemplate {
			return section(o.Object, "spec.template."+path)
		}
		return section(o.Object, path)
	}
	switch {
	case kind == "KubeadmConfig", contract.Field(o, "spec.template.spec.joinConfiguration") != nil,
		contract.Field(o, "spec.joinConfiguration") != nil:
		registration := at("spec.joinConfiguration.nodeRegistration")
		_, set := registration["kubeletExtraArgs"]
		if !set && len(labels) > 0 && kind == "KubeadmConfig" && !strings.HasSuffix(o.GetAPIVersion(), "/v1beta1") {
			registration["kubeletExtraArgs"] = []any{}
		}
		addKubeletFlag(registration, "node-labels", labelFlags(labels))
		extend(registration, "taints", taintFields(taints, asWritten)...)
	case kind == "RKE2Config" || kind == "KThreesConfig":
		extend(at("spec.agentConfig"), "nodeLabels", asList(labelFlags(labels))...)
		extend(at("spec.agentConfig"), "nodeTaints", asList(taintFlags(taints))...)
	case kind == "EKSConfig":
		addKubeletFlag(at("spec"), "node-labels", labelFlags(labels))
		addKubeletFlag(at("spec"), "register-with-taints", taintFlags(taints))
	case kind == "AWSManagedMachinePool":
		addLabels(at("spec"), "labels", labels)
		extend(at("spec"), "taints", taintFields(taints, hyphenated)...)
	case kind == "AzureManagedMachinePool":
		addLabels(at("spec"), "nodeLabels", labels)
		extend(at("spec"), "taints", taintFields(taints, withValue)...)
	case kind == "AzureASOManagedMachinePool":
		for _, resource := range contract.Maps(at("spec")["resources"]) {
			if resource["kind"] == "ManagedClustersAgentPool" {
				addLabels(section(resource, "spec"), "nodeLabels", labels)
				extend(section(resource, "spec"), "nodeTaints", asList(taintFlags(taints))...)
			}
		}
	case kind == "GCPManagedMachinePool":
		addLabels(at("spec"), "kubernetesLabels", labels)
		extend(at("spec"), "kubernetesTaints", taintFields(taints, withValue)...)
	case kind == "OCIVirtualMachinePool":
		extend(at("spec"), "initialVirtualNodeLabels", pairs(labels)...)
		extend(at("spec"), "taints", taintFields(taints, asWritten)...)
	case kind == "OCIManagedMachinePool":
		extend(at("spec"), "initialNodeLabels", pairs(labels)...)
		return len(taints) == 0
	default:
		return false
	}
	return true
}

// addKubeletFlag adds to a comma-separated flag, in kubeletExtraArgs as a map (v1beta1) or as a list (v1beta2).
func addKubeletFlag(holder map[string]any, flag string, values []string) {
	if len(values) == 0 {
		return
	}
	joined := func(before any) string {
		text, _ := before.(string)
		return strings.TrimPrefix(text+","+strings.Join(values, ","), ",")
	}
	list, isList := holder["kubeletExtraArgs"].([]any)
	if !isList {
		flags := section(holder, "kubeletExtraArgs")
		flags[flag] = joined(flags[flag])
		return
	}
	for _, argument := range contract.Maps(list) {
		if argument["name"] == flag {
			argument["value"] = joined(argument["value"])
			return
		}
	}
	extend(holder, "kubeletExtraArgs", map[string]any{"name": flag, "value": joined(nil)})
}

func addLabels(holder map[string]any, field string, labels map[string]string) {
	for key, value := range labels {
		section(holder, field)[key] = value
	}
}

func extend(holder map[string]any, field string, items ...any) {
	if list, _ := holder[field].([]any); len(items) > 0 {
		holder[field] = append(list, items...)
	}
}

func asList(texts []string) []any {
	var list []any
	for _, text := range texts {
		list = append(list, text)
	}
	return list
}

func pairs(labels map[string]string) []any {
	var list []any
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		list = append(list, map[string]any{"key": key, "value": labels[key]})
	}
	return list
}
