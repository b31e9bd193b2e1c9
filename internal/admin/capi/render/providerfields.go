package render

import (
	"maps"
	"slices"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/provider"
)

// providerRoot returns the map in an object at which the paths of its provider.Kind start, or nil if it lacks that.
func providerRoot(o contract.Object, kind provider.Kind) map[string]any {
	root := o.Object
	if contract.IsTemplate(o.GroupVersionKind().GroupKind()) {
		root = section(root, "spec.template")
	}
	if kind.Resource == "" {
		return root
	}
	for _, resource := range contract.Maps(contract.At(root, "spec.resources")) {
		if resource["kind"] == kind.Resource {
			return resource
		}
	}
	return nil
}

// parentOf returns the map that holds the last key of a dotted path, and that key. It creates the maps that are missing.
func parentOf(root map[string]any, path string) (map[string]any, string) {
	i := strings.LastIndexByte(path, '.')
	return section(root, path[:i]), path[i+1:]
}

func setField(root map[string]any, path string, value any) {
	holder, key := parentOf(root, path)
	holder[key] = value
}

// setProviderNodeFields writes labels and taints into a bootstrap or infrastructure object, and reports whether its kind has a
// place for them all. For another kind, a patch can use POOL_LABELS and POOL_TAINTS.
func setProviderNodeFields(o contract.Object, labels map[string]string, taints []v1.Taint) bool {
	kind := provider.Of(o.GetKind())
	if contract.Field(o, "spec.template.spec.joinConfiguration") != nil || contract.Field(o, "spec.joinConfiguration") != nil {
		kind = provider.Of("KubeadmConfig") // Other bootstrap providers are derived from it.
	}
	if kind.Labels.Path == "" {
		return false
	}
	root := providerRoot(o, kind)
	if root == nil {
		return false
	}
	if len(labels) > 0 {
		holder, key := parentOf(root, kind.Labels.Path)
		// Since v1beta2, kubeadm's flags are a list.
		if holder[key] == nil && strings.HasPrefix(o.GetKind(), "KubeadmConfig") && !strings.HasSuffix(o.GetAPIVersion(), "/v1beta1") {
			holder[key] = []any{}
		}
		switch kind.Labels.Format {
		case provider.Plain:
			addLabels(holder, key, labels)
		case provider.WithValues:
			extend(holder, key, pairs(labels)...)
		default:
			addStrings(holder, key, kind.Labels.Format, "node-labels", labelFlags(labels))
		}
	}
	if len(taints) > 0 && kind.Taints.Path != "" {
		switch holder, key := parentOf(root, kind.Taints.Path); kind.Taints.Format {
		case provider.Plain, provider.WithValues, provider.Hyphenated:
			extend(holder, key, taintFields(taints, kind.Taints.Format)...)
		default:
			addStrings(holder, key, kind.Taints.Format, "register-with-taints", taintFlags(taints))
		}
	}
	return len(taints) == 0 || kind.Taints.Path != ""
}

// addStrings adds values to a list of them, or to the kubelet's flag that takes them with commas between.
func addStrings(holder map[string]any, key string, format provider.Format, flag string, values []string) {
	joined := func(before any) string {
		text, _ := before.(string)
		return strings.TrimPrefix(text+","+strings.Join(values, ","), ",")
	}
	list, isList := holder[key].([]any)
	switch {
	case format == provider.Strings:
		for _, value := range values {
			extend(holder, key, value)
		}
	case format == provider.KubeletFlags:
		for i, item := range list {
			if text, _ := item.(string); strings.HasPrefix(text, "--"+flag+"=") {
				list[i] = joined(text)
				return
			}
		}
		extend(holder, key, "--"+flag+"="+joined(nil))
	case isList:
		for _, argument := range contract.Maps(list) {
			if argument["name"] == flag {
				argument["value"] = joined(argument["value"])
				return
			}
		}
		extend(holder, key, map[string]any{"name": flag, "value": joined(nil)})
	default:
		flags := section(holder, key)
		flags[flag] = joined(flags[flag])
	}
}

func taintFields(taints []v1.Taint, format provider.Format) []any {
	list := []any{}
	for _, taint := range taints {
		fields := map[string]any{"key": taint.Key, "effect": string(taint.Effect)}
		if taint.Value != "" || format != provider.Plain {
			fields["value"] = taint.Value
		}
		if format == provider.Hyphenated {
			words := strings.NewReplacer("Prefer", "prefer-", "No", "no-", "Schedule", "schedule", "Execute", "execute")
			fields["effect"] = words.Replace(string(taint.Effect))
		}
		list = append(list, fields)
	}
	return list
}

// setProviderSize writes a pool's size into the infrastructure of its MachinePool, if that has bounds of its own. The
// infrastructure may be nil.
func setProviderSize(worker, infrastructure contract.Object, pool *v1.NodePool) {
	if infrastructure == nil {
		return
	}
	kind := provider.Of(infrastructure.GetKind())
	scaling := kind.Scaling
	if scaling.Min == "" {
		return
	}
	root := providerRoot(infrastructure, kind)
	_, annotated := worker.GetAnnotations()[contract.ManagedByAnnotation]
	switch size := replicasOf(pool); {
	case root == nil:
	case pool.Autoscaling != nil:
		setField(root, scaling.Min, size)
		setField(root, scaling.Max, int64(pool.Autoscaling.Max))
		if scaling.Switch != "" {
			setField(root, scaling.Switch, true)
		}
		if scaling.Always && !annotated {
			annotate(worker.Object, contract.ManagedByAnnotation, "external-autoscaler")
		}
	case scaling.Always && !contract.ScaledByOthers(worker):
		low, high := size, max(size, 1)
		if written, set := contract.At(root, scaling.Min).(int64); set {
			low = min(low, written)
		}
		if written, set := contract.At(root, scaling.Max).(int64); set {
			high = max(high, written)
		}
		setField(root, scaling.Min, low)
		setField(root, scaling.Max, high)
	case scaling.OnByDefault && contract.At(root, scaling.Switch) == nil && contract.At(root, scaling.Max) == nil:
		setField(root, scaling.Switch, false)
	}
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

func pairs(labels map[string]string) []any {
	var list []any
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		list = append(list, map[string]any{"key": key, "value": labels[key]})
	}
	return list
}
