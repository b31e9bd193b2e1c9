// Package provider holds what Slipway knows of particular providers, where Cluster API's contracts say nothing. It is only
// data: kinds.go has an entry for each kind, and this file says what the fields of an entry mean. Paths are dotted, and
// start at the object, or at spec.template of its Template kind.
package provider

import "strings"

// Kind describes one kind of a provider. The zero Kind has nothing particular.
type Kind struct {
	// Resource, if set, is the kind of the item of spec.resources at which the paths of Labels, Taints and Scaling start.
	Resource string
	// Labels and Taints are where a pool's Nodes get them from.
	Labels, Taints Field
	// Scaling is where a pool has the bounds of its size.
	Scaling Scaling

	// Managed marks a pool that the cloud upgrades, but only if its MachinePool has a version.
	Managed bool
	// NoMachines marks a pool that has no Machine objects, through which Cluster API would pass labels to its Nodes.
	NoMachines bool
	// Ignored are the fields of a pool whose change the provider accepts, and does not bring to the machines that run.
	// That is so unless the field at IgnoredUnless is true.
	Ignored       []string
	IgnoredUnless string
	// Deferred are the fields that only new machines get. With DefersBootstrap, so does the bootstrap object. A change to the pool's
	// version, or to a field in ReplacedBy, makes new machines.
	Deferred, ReplacedBy []string
	DefersBootstrap      bool
	// Shape lists the labels that show whether a Node is what its pool now asks for.
	Shape []NodeLabel

	// ChoosesPatch marks a control plane whose cloud takes a minor version, and chooses the patch release for it and its pools.
	ChoosesPatch bool
	// UserKubeconfig, after the Cluster's name, names the Secret in which a control plane has a kubeconfig for people.
	UserKubeconfig string

	// DestroysVolumes says why deleting this infrastructure destroys the disks of PersistentVolumes, whatever their policy.
	DestroysVolumes string
}

// Field is a place for labels or taints.
type Field struct {
	Path   string
	Format Format
}

// Format is how a Field holds labels or taints.
type Format int

const (
	// Plain is Kubernetes' own form: a map of labels, or a list of taints.
	Plain Format = iota
	// WithValues is a list of maps that always have key and value.
	WithValues
	// Hyphenated is like WithValues, and writes NoSchedule as no-schedule.
	Hyphenated
	// Strings is a list of key=value, or of key=value:effect.
	Strings
	// KubeletArgs is a map of the kubelet's flags by name, or a list of them with name and value.
	KubeletArgs
	// KubeletFlags is a list of the kubelet's flags, as on its command line.
	KubeletFlags
)

// Scaling is where a pool has the bounds of its size. Min is empty if Cluster API's own annotations are enough.
type Scaling struct {
	Min, Max string
	// Switch, if set, is a field that must be true for the pool to be autoscaled.
	Switch string
	// OnByDefault says that the provider autoscales a pool in which Switch is not set.
	OnByDefault bool
	// Always says that the bounds also limit a pool of a fixed size. Such a provider takes no part in autoscaling, and puts the
	// size back unless the MachinePool is annotated with replicas-managed-by.
	Always bool
}

// NodeLabel is a label of Nodes that has the value of a field of their pool.
type NodeLabel struct {
	Key, Path string
	// Unless is a field whose presence lets the two differ.
	Unless string
}

// Of describes a kind, or the Template of one.
func Of(kind string) Kind { return kinds[strings.TrimSuffix(kind, "Template")] }
