package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/provider"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// connection holds a run's client for the workload API server. It connects on first use. Only one goroutine at a time may
// call dial or connect.
type connection struct {
	engine *Engine
	record *v1.WorkloadCluster
	fence  fence

	// dial sets these, unless a HealthMonitor has set config. link stays nil then, and for the admin cluster. target is atomic
	// because the tracker reads it.
	config *rest.Config
	link   *remote.Connection
	target atomic.Pointer[remote.Target]

	// connect sets client once the API has answered, and then sends link to watchKubeconfig.
	client    *object.Client
	connected chan *remote.Connection
}

func (e *Engine) newConnection(record *v1.WorkloadCluster, fence fence) *connection {
	return &connection{engine: e, record: record, fence: fence, connected: make(chan *remote.Connection, 1)}
}

// dial reads the kubeconfig, unless it has done so already. It does not contact the cluster.
func (c *connection) dial(ctx context.Context) error {
	switch {
	case c.config != nil:
	case !isAdminCluster(c.record):
		var reloading atomic.Bool
		link, err := remote.Connect(ctx, func(ctx context.Context) ([]byte, error) {
			// A Connection reads again when it doubts the kubeconfig that it has, which may be the Cache's.
			if reloading.Swap(true) {
				secret, _ := kubeconfigSecret(c.record)
				c.engine.Cache.refresh(secret)
			}
			return c.engine.Kubeconfig(ctx, c.record)
		}, c.engine.Route)
		if err != nil {
			return err
		}
		c.link, c.config = link, link.Config()
		c.config.UserAgent = c.engine.Config.UserAgent
		c.target.Store(new(link.Target()))
	case c.record.Namespace != v1.SystemNamespace:
		return problem.Field("spec.existing.adminCluster",
			"only a record in the namespace %s may manage the admin cluster; move it there", v1.SystemNamespace)
	default:
		c.config = rest.CopyConfig(c.engine.Config)
	}
	return nil
}

// connect makes one attempt to reach the cluster's API.
func (c *connection) connect(ctx context.Context) (err error) {
	if c.client != nil {
		return nil
	}
	if err := c.dial(ctx); err != nil {
		return err
	}
	if err := remote.Ping(ctx, c.config); err != nil {
		// The next attempt reads the kubeconfig again, since the cluster may come up at another address.
		c.close()
		c.config, c.link = nil, nil
		return err
	}
	c.client, err = object.NewClient(c.fence(c.config))
	if err == nil && c.link != nil {
		c.connected <- c.link
	}
	return err
}

// keepConnecting retries until the API answers, since a server that is down cannot be watched. failed gets each failure.
func (c *connection) keepConnecting(ctx context.Context, failed func(error)) error {
	var last error
	err := retry(ctx, 100*time.Millisecond, 2*time.Second, func(ctx context.Context) (bool, error) {
		err := c.connect(ctx)
		if err == nil || problem.Is(err) {
			return true, err
		}
		if ctx.Err() == nil || last == nil {
			last = err
			failed(err)
			object.Report(ctx, "%v", err)
		}
		return false, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("timed out waiting for the cluster's API: %w", last)
	}
	return err
}

// retry calls attempt until it is done or ctx ends, with pauses that double from first up to longest.
func retry(ctx context.Context, first, longest time.Duration, attempt wait.ConditionWithContextFunc) error {
	backoff := wait.Backoff{Duration: first, Cap: longest, Factor: 2, Jitter: 0.2, Steps: math.MaxInt}
	return backoff.DelayFunc().Until(ctx, true, true, attempt)
}

func (c *connection) close() {
	if c.client != nil {
		c.client.Close()
	}
	if c.link != nil {
		c.link.CloseAll()
	}
}

// newClient returns a client that has a connection of its own, for a step that runs concurrently with connect.
func (c *connection) newClient(ctx context.Context) (*object.Client, func(), error) {
	cfg, closeConn, err := c.engine.Dial(ctx, c.record)
	if err != nil {
		return nil, nil, err
	}
	client, err := object.NewClient(cfg)
	if err != nil {
		closeConn()
		return nil, nil, err
	}
	return client, func() { client.Close(); closeConn() }, nil
}

func serverVersion(client *object.Client) (string, error) {
	version, err := client.Discovery().ServerVersion()
	if err != nil {
		return "", fmt.Errorf("reading the cluster's version: %w", err)
	}
	return version.GitVersion, nil
}

func isAdminCluster(record *v1.WorkloadCluster) bool {
	return record.Spec.Existing != nil && record.Spec.Existing.AdminCluster
}

// kubeconfigSecret says where a record's kubeconfig is. Cluster API fixes the name and key of the ones that it makes.
func kubeconfigSecret(record *v1.WorkloadCluster) (ref object.Ref, key string) {
	if name := record.ClusterName(); name != "" {
		return object.NewRef(gvr.Secret, record.Namespace, name+"-kubeconfig"), "value"
	}
	if record.HasAgent() {
		return tunnel.SecretRef(keyOf(record)), tunnel.KubeconfigKey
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
	secret, err := cached(ctx, e.Cache, e.Admin, ref, keepSecret)
	if record.HasAgent() && (object.IsAbsent(err) || err == nil && len(secret.Data[key]) == 0) {
		return nil, errNotJoined(record)
	}
	if err != nil {
		return nil, err
	}
	if err := checkShared(record, secret); err != nil {
		return nil, err
	}
	if len(secret.Data[key]) == 0 {
		err := problem.New("%s has no key %q; put the kubeconfig there, or name its key in spec.existing.kubeconfigSecret.key", ref, key)
		return nil, problem.InSecret(ref.Namespace, ref.Name, err)
	}
	return secret.Data[key], nil
}

// UserKubeconfig reads the kubeconfig that a cluster's provider makes for people. It returns nil if there is none.
func (e *Engine) UserKubeconfig(ctx context.Context, record *v1.WorkloadCluster) ([]byte, error) {
	name := record.ClusterName()
	if name == "" {
		return nil, nil
	}
	live, err := capi.GetCluster(ctx, e.Admin, record.Namespace, name)
	suffix := provider.Of(contract.ControlPlane(live).Kind).UserKubeconfig
	var secret corev1.Secret
	if suffix != "" {
		err = e.Admin.GetInto(ctx, object.NewRef(gvr.Secret, record.Namespace, name+suffix), &secret)
	}
	// A role may give a caller only the one Secret that Cluster API defines.
	if object.IsAbsent(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	return secret.Data["value"], err
}

// Dial returns a configuration for a record's cluster, without contacting it, and a function that drops its idle connections.
func (e *Engine) Dial(ctx context.Context, record *v1.WorkloadCluster) (cfg *rest.Config, closeConn func(), err error) {
	c := e.newConnection(record, unfenced)
	err = c.dial(ctx)
	if c.link == nil {
		return c.config, func() {}, err
	}
	return c.config, c.link.Close, err
}
