package registration

import (
	"context"
	"encoding/base64"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/object"
)

var clusterProfileKind = schema.GroupVersionKind{Group: "multicluster.x-k8s.io", Version: "v1alpha1", Kind: "ClusterProfile"}

// clusterProfile creates a ClusterProfile of SIG Multicluster's inventory API, next to the record.
var clusterProfile = system{
	kind: clusterProfileKind,
	ref: func(r *Registrar) (object.Ref, error) {
		return object.NewRef(clusterProfileKind, r.Record.Namespace, r.Record.Name), nil
	},
	register: registerProfile,
}

func registerProfile(ctx context.Context, r *Registrar, ref object.Ref, target Target) error {
	profile := newObject(ref, map[string]any{"displayName": r.Record.Name, "clusterManager": map[string]any{"name": "slipway"}})
	labels := r.labels()
	labels["x-k8s.io/cluster-manager"] = "slipway"
	profile.SetLabels(labels)
	change, err := r.Admin.Apply(ctx, profile, r.Owner)
	if err != nil {
		return err
	}
	status := map[string]any{"version": map[string]any{"kubernetes": target.KubernetesVersion}}
	if target.Kubeconfig != nil {
		access, err := accessProvider(target)
		if err != nil {
			return err
		}
		status["accessProviders"] = []any{access}
	}
	return updateProfile(ctx, r.Admin, change.Object, status, true)
}

// accessProvider tells the inventory API's plugin kubeconfig-secretreader where the cluster's kubeconfig is. It holds no
// credential, so a consumer needs its own right to read that Secret.
func accessProvider(target Target) (map[string]any, error) {
	cfg, err := remote.Parse(target.Kubeconfig)
	if err != nil {
		return nil, err
	}
	cluster := map[string]any{"server": cfg.Host, "extensions": []any{map[string]any{
		"name":      "client.authentication.k8s.io/exec",
		"extension": map[string]any{"namespace": target.Secret.Namespace, "name": target.Secret.Name, "key": target.SecretKey},
	}}}
	if len(cfg.CAData) > 0 {
		cluster["certificate-authority-data"] = base64.StdEncoding.EncodeToString(cfg.CAData)
	}
	if cfg.ServerName != "" {
		cluster["tls-server-name"] = cfg.ServerName
	}
	if proxy := remote.Proxy(cfg); proxy != nil {
		proxy.User = nil
		cluster["proxy-url"] = proxy.String()
	}
	return map[string]any{"name": "kubeconfig-secretreader", "cluster": cluster}, nil
}

// ReportHealth sets the condition ControlPlaneHealthy of a record's ClusterProfile, if it has one.
func ReportHealth(ctx context.Context, admin *object.Client, record *v1.WorkloadCluster, healthy bool) error {
	if !slices.Contains(record.Spec.Register, v1.RegisterClusterProfile) {
		return nil
	}
	live, err := admin.Find(ctx, object.NewRef(clusterProfileKind, record.Namespace, record.Name))
	if live == nil || !object.OwnedBy(live, record.Annotations[v1.IDAnnotation]) {
		return object.IgnoreAbsent(err)
	}
	return updateProfile(ctx, admin, live, map[string]any{}, healthy)
}

// updateProfile merges some fields and the health into a ClusterProfile's status, unless it has them.
func updateProfile(ctx context.Context, admin *object.Client, live *unstructured.Unstructured, fields map[string]any, healthy bool) error {
	var profile struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := object.Into(live, &profile); err != nil {
		return err
	}
	condition := metav1.Condition{Type: "ControlPlaneHealthy", Status: metav1.ConditionTrue, Reason: "Reachable", Message: "The API server answers."}
	if !healthy {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, "Unreachable", "The API server does not answer."
	}
	status, _ := live.Object["status"].(map[string]any)
	maps.DeleteFunc(fields, func(key string, value any) bool { return reflect.DeepEqual(status[key], value) })
	if meta.SetStatusCondition(&profile.Status.Conditions, condition) {
		fields["conditions"] = profile.Status.Conditions
	}
	if len(fields) == 0 {
		return nil
	}
	_, err := admin.Merge(ctx, object.RefOf(live), map[string]any{"status": fields}, "status")
	return err
}
