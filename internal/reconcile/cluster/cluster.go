package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/base/backoff"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// cluster is a workload cluster whose API has answered.
type cluster struct {
	client *object.Client
	// version is the Kubernetes version that the bundle was rendered for.
	version string
}

func isAdminCluster(record *v1.WorkloadCluster) bool {
	return record.Spec.Existing != nil && record.Spec.Existing.AdminCluster
}

// kubeconfigSecret says where a record's kubeconfig is. Cluster API fixes the name and key of the ones that it makes.
func kubeconfigSecret(record *v1.WorkloadCluster) (ref object.Ref, key string) {
	if name := record.ClusterName(); name != "" {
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
	if err := checkShared(record, &secret); err != nil {
		return nil, err
	}
	if len(secret.Data[key]) == 0 {
		err := problem.New("%s has no key %q; put the kubeconfig there, or name its key in spec.existing.kubeconfigSecret.key", ref, key)
		return nil, problem.InSecret(ref.Namespace, ref.Name, err)
	}
	return secret.Data[key], nil
}

// Dial returns a configuration for a record's cluster, without contacting it, and a function that drops its connections.
func (e *Engine) Dial(ctx context.Context, record *v1.WorkloadCluster) (cfg *rest.Config, hangUp func(), err error) {
	cfg, connection, err := e.open(ctx, record)
	if connection == nil {
		return cfg, func() {}, err
	}
	return cfg, connection.Close, nil
}

// open is Dial with the connection itself, which is nil for the admin cluster.
func (e *Engine) open(ctx context.Context, record *v1.WorkloadCluster) (*rest.Config, *remote.Connection, error) {
	if isAdminCluster(record) {
		if record.Namespace != v1.SystemNamespace {
			return nil, nil, problem.Field("spec.existing.adminCluster", "only a record in the namespace %s may manage the admin cluster; move it there", v1.SystemNamespace)
		}
		return rest.CopyConfig(e.Config), nil, nil
	}
	connection, err := remote.Connect(ctx, func(ctx context.Context) ([]byte, error) { return e.Kubeconfig(ctx, record) })
	if err != nil {
		return nil, nil, err
	}
	cfg := connection.Config()
	cfg.UserAgent = e.Config.UserAgent
	return cfg, connection, nil
}

// checkExisting refuses a record whose cluster cannot be found.
func (r *run) checkExisting(ctx context.Context) error {
	if name := r.record.ClusterName(); name != "" {
		switch _, err := capi.GetCluster(ctx, r.admin, r.record.Namespace, name); {
		case meta.IsNoMatchError(err):
			return problem.Field("spec.existing.cluster", "the admin cluster has no Cluster API; use existing.kubeconfigSecret")
		case object.IsAbsent(err):
			return problem.Field("spec.existing.cluster", "Cluster %s/%s does not exist; name a Cluster in the record's namespace", r.record.Namespace, name)
		default:
			return err
		}
	}
	err := r.dial(ctx)
	if object.IsAbsent(err) {
		ref, _ := kubeconfigSecret(r.record)
		err = problem.Field("spec.existing.kubeconfigSecret", "%s does not exist; create it in the record's namespace", ref)
		return problem.InSecret(ref.Namespace, ref.Name, err)
	}
	return err
}

// dial reads the kubeconfig, unless the run has a connection already.
func (r *run) dial(ctx context.Context) (err error) {
	if r.route == nil {
		r.route, r.connection, err = r.engine.open(ctx, r.record)
	}
	if r.connection != nil {
		r.target.Store(new(r.connection.Target()))
	}
	return err
}

// connect makes one attempt to reach the cluster's API.
func (r *run) connect(ctx context.Context) error {
	if r.cluster != nil {
		return nil
	}
	if err := r.dial(ctx); err != nil {
		return err
	}
	if err := remote.Ping(ctx, r.route); err != nil {
		// The next attempt starts afresh, since the cluster may come up at another address.
		if r.connection != nil {
			r.connection.Close()
		}
		r.route, r.connection = nil, nil
		return err
	}
	client, err := object.NewClient(r.fence(r.route))
	if err != nil {
		return err
	}
	r.cluster = &cluster{client: client}
	if r.connection != nil {
		r.connected <- r.connection
	}
	return nil
}

// askVersion asks the cluster's API for its version. It has its own connection, since it runs beside connect.
func (r *run) askVersion(ctx context.Context) (string, error) {
	cfg, hangUp, err := r.engine.Dial(ctx, r.record)
	if err != nil {
		return "", err
	}
	defer hangUp()
	client, err := object.NewClient(cfg)
	if err != nil {
		return "", err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	return serverVersion(client)
}

func serverVersion(client *object.Client) (string, error) {
	version, err := client.Discovery().ServerVersion()
	if err != nil {
		return "", fmt.Errorf("reading the cluster's version: %w", err)
	}
	return version.GitVersion, nil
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
