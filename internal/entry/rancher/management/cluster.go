// Package management reads and writes the objects of Rancher's management API that Slipway uses.
package management

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/internal/entry/rancher/connection"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// DriverName is the name of the KontainerDriver, and of the UIPlugin.
	DriverName = "slipway"
	// Namespace is Rancher's own.
	Namespace = "cattle-system"
	// NamespacesAnnotation is on the KontainerDriver, and lists the namespaces that the form offers.
	NamespacesAnnotation = "slipway.dev/namespaces"
	// RecordAnnotation is on a Cluster that has been given a record, and names it. The cluster's owner can edit it.
	RecordAnnotation = "slipway.dev/record"
	// UIDAnnotation is on a record, and holds the UID of its Cluster. A user can choose the ID of a new Cluster, but not its UID.
	UIDAnnotation = "slipway.dev/rancher-cluster-uid"
	// ConditionReconciled is Slipway's condition on a Cluster. Rancher shows this type's message as progress while it is
	// Unknown, and as an error while it is False. It sets the type only on clusters that it provisions itself.
	ConditionReconciled = "Reconciled"
)

// The group and version of Rancher's management API, and the objects that register the driver and the extension.
var (
	GroupVersion = schema.GroupVersion{Group: "management.cattle.io", Version: "v3"}
	ClusterKind  = GroupVersion.WithKind("Cluster")
	Driver       = object.NewRef(GroupVersion.WithKind("KontainerDriver"), "", DriverName)
	Plugin       = object.Ref{APIVersion: "catalog.cattle.io/v1", Kind: "UIPlugin", Namespace: "cattle-ui-plugin-system", Name: DriverName}
)

// Cluster holds the fields of a management Cluster that Slipway reads. Its name is the cluster's ID.
type Cluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		DisplayName string         `json:"displayName"`
		Config      map[string]any `json:"genericEngineConfig"`
	} `json:"spec"`
	Status struct {
		Driver     string      `json:"driver"`
		Conditions []Condition `json:"conditions"`
	} `json:"status"`
}

// Condition has all the fields of a Cluster's condition.
type Condition struct {
	Type               string                 `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	LastUpdateTime     string                 `json:"lastUpdateTime,omitempty"`
	LastTransitionTime string                 `json:"lastTransitionTime,omitempty"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
}

// UsesDriver reports whether the cluster is one of Slipway's.
func (c *Cluster) UsesDriver() bool {
	return c.Spec.Config["driverName"] == DriverName || c.Status.Driver == DriverName
}

// Condition returns the condition of a type, or the zero value.
func (c *Cluster) Condition(conditionType string) Condition {
	if i := slices.IndexFunc(c.Status.Conditions, func(c Condition) bool { return c.Type == conditionType }); i >= 0 {
		return c.Status.Conditions[i]
	}
	return Condition{}
}

// Ref names the Cluster with an ID.
func Ref(id string) object.Ref { return object.NewRef(ClusterKind, "", id) }

// Find returns the Cluster with an ID, or nil if there is none that uses the driver.
func Find(ctx context.Context, rancher *object.Client, id string) (*Cluster, error) {
	cluster := &Cluster{}
	if err := rancher.GetInto(ctx, Ref(id), cluster); err != nil || !cluster.UsesDriver() {
		return nil, object.IgnoreAbsent(err)
	}
	return cluster, nil
}

// MergeStatus patches a Cluster's status, unless the Cluster has changed since it was read.
func MergeStatus(ctx context.Context, rancher *object.Client, cluster *Cluster, status map[string]any) error {
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": cluster.ResourceVersion}, "status": status}
	patched, err := rancher.Merge(ctx, Ref(cluster.Name), patch)
	// From Rancher 2.15 on, the status is a subresource, and that patch changes nothing.
	if err == nil && patched.GetResourceVersion() == cluster.ResourceVersion {
		_, err = rancher.Merge(ctx, Ref(cluster.Name), patch, "status")
	}
	return err
}

// StateRef names the Secret in which Rancher stores the driver's replies for a cluster.
func StateRef(id string) object.Ref { return object.NewRef(gvr.Secret, Namespace, "c-"+id) }

// ReadMetadata returns the metadata that Rancher has stored for a cluster, or the zero value before the driver's first reply.
func ReadMetadata(ctx context.Context, rancher *object.Client, id string) (connection.Metadata, error) {
	var secret corev1.Secret
	if err := rancher.GetInto(ctx, StateRef(id), &secret); err != nil {
		return connection.Metadata{}, object.IgnoreAbsent(err)
	}
	var state struct{ Metadata map[string]string }
	if json.Unmarshal(secret.Data["cluster"], &state) != nil {
		return connection.Metadata{}, fmt.Errorf("%s does not hold a driver's state", StateRef(id))
	}
	return connection.ReadMetadata(state.Metadata)
}
