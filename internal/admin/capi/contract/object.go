// Package contract reads Cluster API's objects as unstructured data, and hides how v1beta1 and v1beta2 differ.
package contract

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is any Kubernetes object.
type Object = *unstructured.Unstructured

// Group is the API group of Cluster API's core kinds.
const Group = "cluster.x-k8s.io"

// The core kinds.
const (
	Cluster            = "Cluster"
	ClusterClass       = "ClusterClass"
	Machine            = "Machine"
	MachineSet         = "MachineSet"
	MachineDeployment  = "MachineDeployment"
	MachinePool        = "MachinePool"
	MachineHealthCheck = "MachineHealthCheck"
)

// The labels and annotations that Cluster API and its autoscaler define.
const (
	ClusterLabel            = "cluster.x-k8s.io/cluster-name"
	ControlPlaneLabel       = "cluster.x-k8s.io/control-plane"
	TopologyDeploymentLabel = "topology.cluster.x-k8s.io/deployment-name"
	TopologyPoolLabel       = "topology.cluster.x-k8s.io/pool-name"
	PausedAnnotation        = "cluster.x-k8s.io/paused"
	ManagedByAnnotation     = "cluster.x-k8s.io/replicas-managed-by"
	MinSizeAnnotation       = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
	MaxSizeAnnotation       = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
)

// Is reports whether o is of one of Cluster API's core kinds.
func Is(o Object, kind string) bool {
	return o.GroupVersionKind().GroupKind() == schema.GroupKind{Group: Group, Kind: kind}
}

// IsWorker reports whether o is a group of workers: a MachineDeployment or a MachinePool.
func IsWorker(o Object) bool { return Is(o, MachineDeployment) || Is(o, MachinePool) }

// IsTemplate reports whether a kind is one from which Cluster API creates other objects.
func IsTemplate(kind schema.GroupKind) bool {
	return strings.HasSuffix(kind.Kind, "Template") && kind.Group != ""
}

// Paused reports whether a Cluster is paused, by spec.paused or by the annotation.
func Paused(cluster Object) bool {
	_, annotated := cluster.GetAnnotations()[PausedAnnotation]
	return annotated || Field(cluster, "spec.paused") == true
}

// ScaledByOthers reports whether a MachinePool takes its size from its provider, and does not give it one.
func ScaledByOthers(pool Object) bool {
	by, set := pool.GetAnnotations()[ManagedByAnnotation]
	return set && by != "false"
}

// Field returns the value at a dotted path, not a copy, or nil. The object may be nil.
func Field(o Object, path string) any {
	if o == nil {
		return nil
	}
	return At(o.Object, path)
}

// At is Field for a part of an object.
func At(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	return value
}

// Text returns the string at a dotted path, or "".
func Text(o Object, path string) string {
	text, _ := Field(o, path).(string)
	return text
}

// Number returns the integer at the first of these paths that has one.
func Number(o Object, paths ...string) (int, bool) {
	for _, path := range paths {
		if n, ok := Field(o, path).(int64); ok {
			return int(n), true
		}
	}
	return 0, false
}

// Maps returns the maps in a list.
func Maps(list any) []map[string]any {
	items, _ := list.([]any)
	var found []map[string]any
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}

// Link is a reference from one object to another, without the version that only v1beta1 gives.
type Link struct {
	schema.GroupKind
	Name string
}

func (l Link) String() string { return l.Kind + " " + l.Name }

// LinkTo returns the link that names o.
func LinkTo(o Object) Link { return Link{o.GroupVersionKind().GroupKind(), o.GetName()} }

// LinkIn reads a v1beta1 or v1beta2 reference. For any other value it returns the zero Link.
func LinkIn(value any) Link {
	fields, _ := value.(map[string]any)
	text := func(key string) string { s, _ := fields[key].(string); return s }
	if text("kind") == "" || text("name") == "" {
		return Link{}
	}
	group, _, _ := strings.Cut(cmp.Or(text("apiGroup"), text("apiVersion")), "/")
	if group == "v1" {
		group = ""
	}
	return Link{schema.GroupKind{Group: group, Kind: text("kind")}, text("name")}
}

// ControlPlane returns a Cluster's link to its control plane.
func ControlPlane(cluster Object) Link { return LinkIn(Field(cluster, "spec.controlPlaneRef")) }

// Infrastructure returns the link from a Cluster to its infrastructure, or from a group of machines to theirs.
func Infrastructure(o Object) Link {
	return cmp.Or(
		LinkIn(Field(o, "spec.infrastructureRef")),
		LinkIn(Field(o, "spec.template.spec.infrastructureRef")),
		LinkIn(Field(o, "spec.machineTemplate.spec.infrastructureRef")),
		LinkIn(Field(o, "spec.machineTemplate.infrastructureRef")),
	)
}

// Bootstrap returns the link from a group of workers to their bootstrap configuration.
func Bootstrap(o Object) Link { return LinkIn(Field(o, "spec.template.spec.bootstrap.configRef")) }

// SameMachines reports whether two MachineDeployments, MachineSets or MachinePools have the same machine template, in the
// fields whose change makes Cluster API replace machines.
func SameMachines(a, b Object) bool {
	for _, field := range []string{"version", "failureDomain", "bootstrap.dataSecretName"} {
		if Text(a, "spec.template.spec."+field) != Text(b, "spec.template.spec."+field) {
			return false
		}
	}
	return Infrastructure(a) == Infrastructure(b) && Bootstrap(a) == Bootstrap(b)
}

// TopologyLists are the lists under a Cluster's spec.topology.workers.
func TopologyLists() []string { return []string{"machineDeployments", "machinePools"} }

// HasTopology reports whether a Cluster is made from a ClusterClass.
func HasTopology(cluster Object) bool { return Field(cluster, "spec.topology") != nil }

// ClassName returns the name of a Cluster's ClusterClass.
func ClassName(cluster Object) string {
	return cmp.Or(Text(cluster, "spec.topology.classRef.name"), Text(cluster, "spec.topology.class"))
}

// EntryName returns the name of the topology entry that a group of workers was made from, or "".
func EntryName(worker Object) string {
	return cmp.Or(worker.GetLabels()[TopologyDeploymentLabel], worker.GetLabels()[TopologyPoolLabel])
}
