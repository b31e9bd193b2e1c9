package v1alpha1

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

const (
	// SystemNamespace is Slipway's own namespace, in the admin cluster and in each workload cluster.
	SystemNamespace = "slipway-system"

	// IDAnnotation holds the generated ID that ties a record to its objects. Unlike a UID, it survives a restore.
	IDAnnotation = "slipway.dev/id"

	// ShardLabel gives a record, a channel or a rollout to the operator that runs with the same shard.
	ShardLabel = "slipway.dev/shard"

	// ChannelLabel marks a rollout with the name of the channel that made it.
	ChannelLabel = "slipway.dev/channel"

	// SharedLabel lets any record in a Secret's namespace use that Secret, whoever wrote the record. Its value is "true".
	SharedLabel = "slipway.dev/shared"

	// LeftoversLabel marks a ConfigMap in SystemNamespace that lists what a removal left behind. Its value is the UID
	// of the record that was removed.
	LeftoversLabel = "slipway.dev/leftovers"

	// RancherAnnotation marks a record that Rancher made, with the ID that Rancher gave the cluster.
	RancherAnnotation = "slipway.dev/rancher-cluster"

	// CommitAnnotation holds the Git commit that a platform was first published from. It is not part of its content.
	CommitAnnotation = "slipway.dev/commit"

	// Finalizer keeps a record until its removal has finished.
	Finalizer = "slipway.dev/cleanup"
)

// VersionedRef names one version of a ClusterTemplate or a Platform. Only where a channel supplies a part may that be left out.
type VersionedRef struct {
	// Name is the name that all versions share.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name,omitempty"`

	// Version is a semantic version without a leading "v", such as 1.2.0.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$`
	Version string `json:"version,omitempty"`
}

// ObjectName is the metadata.name of the object that holds this version.
func (r VersionedRef) ObjectName() string { return r.Name + "-" + r.Version }

// String gives the name and the version as people say them.
func (r VersionedRef) String() string { return r.Name + " " + r.Version }

// LocalRef names an object in the record's namespace.
type LocalRef struct {
	// Name is the object's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// SecretKeyRef names one key of a Secret in the record's namespace.
type SecretKeyRef struct {
	// Name is the Secret's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Key is the key to read. The field that holds this reference gives the default.
	// +optional
	Key string `json:"key,omitempty"`
}

// ShardSelector selects the records and rollouts of a shard. The shard "" has those without the ShardLabel.
func ShardSelector(shard string) labels.Selector {
	if shard != "" {
		return labels.SelectorFromSet(labels.Set{ShardLabel: shard})
	}
	unlabelled, _ := labels.NewRequirement(ShardLabel, selection.DoesNotExist, nil) // The key is valid.
	return labels.NewSelector().Add(*unlabelled)
}
