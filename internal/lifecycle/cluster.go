package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/backoff"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/internal/remote"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// cluster is a workload cluster whose API has answered.
type cluster struct {
	client *object.Client
	hangUp func()
	// version is the Kubernetes version that the bundle was rendered for.
	version string
}

func (c *cluster) close() {
	c.client.Close()
	c.hangUp()
}

func isAdminCluster(record *v1.WorkloadCluster) bool {
	return record.Spec.Existing != nil && record.Spec.Existing.AdminCluster
}

// clusterName is the name of the record's Cluster API Cluster, or "" if it has none.
func clusterName(record *v1.WorkloadCluster) string {
	switch existing := record.Spec.Existing; {
	case existing == nil:
		return record.Name
	case existing.Cluster != nil:
		return existing.Cluster.Name
	default:
		return ""
	}
}

// clusterRef names the record's Cluster API Cluster, if it has one and the admin cluster serves the kind.
func (r *run) clusterRef() *object.Ref {
	mapping, err := r.admin.Mapper().Find(schema.GroupVersionKind{Group: "cluster.x-k8s.io", Kind: "Cluster"})
	if err != nil || clusterName(r.record) == "" {
		return nil
	}
	return new(object.NewRef(mapping.GroupVersionKind, r.record.Namespace, clusterName(r.record)))
}

// kubeconfigSecret says where a record's kubeconfig is. Cluster API fixes the name and key of the ones that it makes.
func kubeconfigSecret(record *v1.WorkloadCluster) (ref object.Ref, key string) {
	if name := clusterName(record); name != "" {
		return object.NewRef(gvr.Secret, record.Namespace, name+"-kubeconfig"), "value"
	}
	secret := record.Spec.Existing.KubeconfigSecret
	return object.NewRef(gvr.Secret, record.Namespace, secret.Name), cmp.Or(secret.Key, "value")
}

// Kubeconfig reads the current kubeconfig of a record's cluster.
func (e *Engine) Kubeconfig(ctx context.Context, record *v1.WorkloadCluster) ([]byte, error) {
	if isAdminCluster(record) {
		return nil, problem.New("this record is the admin cluster itself; use the kubeconfig that you already have")
	}
	ref, key := kubeconfigSecret(record)
	var secret corev1.Secret
	if err := e.Admin.GetInto(ctx, ref, &secret); err != nil {
		return nil, err
	}
	if len(secret.Data[key]) == 0 {
		return nil, problem.New("%s has no key %q; put the kubeconfig there, or name its key in spec.existing.kubeconfigSecret.key", ref, key)
	}
	return secret.Data[key], nil
}

// Dial returns a configuration for a record's cluster, without contacting it, and a function that drops its connections.
func (e *Engine) Dial(ctx context.Context, record *v1.WorkloadCluster) (cfg *rest.Config, hangUp func(), err error) {
	if isAdminCluster(record) {
		if record.Namespace != v1.SystemNamespace {
			return nil, nil, problem.Field("spec.existing.adminCluster", "only a record in the namespace %s may manage the admin cluster; move it there", v1.SystemNamespace)
		}
		return rest.CopyConfig(e.Config), func() {}, nil
	}
	connection, err := remote.Connect(ctx, func(ctx context.Context) ([]byte, error) { return e.Kubeconfig(ctx, record) })
	if err != nil {
		return nil, nil, err
	}
	cfg = connection.Config()
	cfg.UserAgent = e.Config.UserAgent
	return cfg, connection.Close, nil
}

// checkExisting refuses a record whose cluster cannot be found.
func (r *run) checkExisting(ctx context.Context) error {
	if name := clusterName(r.record); name != "" {
		ref := r.clusterRef()
		if ref == nil {
			return problem.Field("spec.existing.cluster", "the admin cluster has no Cluster API; use existing.kubeconfigSecret")
		}
		_, err := r.admin.Get(ctx, *ref)
		if object.IsAbsent(err) {
			return problem.Field("spec.existing.cluster", "%s does not exist; name a Cluster in the record's namespace", ref)
		}
		return err
	}
	_, hangUp, err := r.engine.Dial(ctx, r.record)
	if object.IsAbsent(err) {
		ref, _ := kubeconfigSecret(r.record)
		return problem.Field("spec.existing.kubeconfigSecret", "%s does not exist; create it in the record's namespace", ref)
	}
	if err == nil {
		hangUp()
	}
	return err
}

// connect makes one attempt to reach the cluster's API.
func (r *run) connect(ctx context.Context) error {
	if r.cluster != nil {
		return nil
	}
	cfg, hangUp, err := r.engine.Dial(ctx, r.record)
	if err != nil {
		return err
	}
	if err := remote.Ping(ctx, cfg); err != nil {
		hangUp()
		return err
	}
	client, err := object.NewClient(r.fence(cfg))
	if err != nil {
		hangUp()
		return err
	}
	r.cluster = &cluster{client: client, hangUp: hangUp}
	return nil
}

// keepConnecting tries until the API answers, telling failed about each failure. A server that is down cannot be watched.
func (r *run) keepConnecting(ctx context.Context, failed func(error)) error {
	pace := backoff.Backoff{First: 100 * time.Millisecond, Most: 2 * time.Second}
	var last error
	for {
		err := r.connect(ctx)
		if err == nil || problem.Is(err) {
			return err
		}
		if ctx.Err() == nil || last == nil {
			last = err
			failed(err)
			object.Report(ctx, "%v", err)
		}
		if !pace.Pause(ctx) {
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return fmt.Errorf("timed out waiting for the cluster's API: %w", last)
			}
			return ctx.Err()
		}
	}
}
