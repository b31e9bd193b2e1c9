package driver

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/internal/reconcile/records"
	"slipway.dev/slipway/pkg/object"
)

// Get returns a record. If there is none, the error satisfies apierrors.IsNotFound.
func (d *Driver) Get(ctx context.Context, key Key) (*v1.WorkloadCluster, error) {
	if err := d.checkAdmin(ctx); err != nil {
		return nil, err
	}
	record, err := d.engine.Get(ctx, key)
	if object.IsAbsent(err) {
		missing := apierrors.NewNotFound(recordsResource, key.Name)
		missing.ErrStatus.Message = fmt.Sprintf(`namespace %s has no cluster named %q; "slipway list -A" shows them all`, key.Namespace, key.Name)
		return nil, missing
	}
	return record, err
}

// List returns the records that match a label selector. An empty namespace or selector means all.
func (d *Driver) List(ctx context.Context, namespace, selector string) ([]v1.WorkloadCluster, error) {
	if err := d.checkAdmin(ctx); err != nil {
		return nil, err
	}
	return records.List(ctx, d.admin, namespace, selector)
}

// Kubeconfig returns the administrator's kubeconfig of a record's cluster.
func (d *Driver) Kubeconfig(ctx context.Context, key Key) ([]byte, error) {
	record, err := d.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := d.engine.Kubeconfig(ctx, record)
	if object.IsAbsent(err) {
		return nil, fmt.Errorf(`cluster %s has no kubeconfig yet; "slipway status %s" says what it waits for: %w`, key, key.Name, err)
	}
	return kubeconfig, err
}

// UserKubeconfig is Kubeconfig, unless the cluster's provider makes another for people, as those of EKS, AKS and GKE do. That one
// runs the cloud's own login, where the administrator's has a token that soon expires.
func (d *Driver) UserKubeconfig(ctx context.Context, key Key) ([]byte, error) {
	record, err := d.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	if kubeconfig, err := d.engine.UserKubeconfig(ctx, record); len(kubeconfig) > 0 || err != nil {
		return kubeconfig, err
	}
	return d.Kubeconfig(ctx, key)
}

// Connect returns a rest.Config for a record's cluster. While the Driver is open, clients made from it keep working when
// the kubeconfig is rotated. They fail if the kubeconfig comes to name another cluster. Their idle connections are closed
// when ctx ends.
func (d *Driver) Connect(ctx context.Context, key Key) (*rest.Config, error) {
	record, err := d.engine.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	cfg, closeConn, err := d.engine.Dial(ctx, record)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, closeConn)
	return cfg, nil
}

// Probe sends one small request to a record's cluster, and returns an error if it gets no answer. It updates the record's
// Reachable and Ready conditions to match.
func (d *Driver) Probe(ctx context.Context, key Key) error {
	return d.engine.Probe(d.withLog(ctx, "cluster", key), key)
}

// Inspect returns a record whose status says whether its cluster answers, which of the platform's workloads are down, and
// how many machines are ready now. It writes nothing.
func (d *Driver) Inspect(ctx context.Context, key Key) (*v1.WorkloadCluster, error) {
	record, err := d.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return d.engine.Inspect(d.withLog(ctx, "cluster", key), record)
}

// PodLogs reads the logs of the failed pods that a record's status names, as far as they still exist. It writes nothing.
func (d *Driver) PodLogs(ctx context.Context, record *v1.WorkloadCluster) (logs []PodLog, err error) {
	found, err := d.engine.PodLogs(ctx, record)
	for _, log := range found {
		logs = append(logs, PodLog(log))
	}
	return logs, err
}

// HealthMonitor keeps the Healthy condition of one record current. It remembers the cluster's workloads and its TLS session
// between calls, and is not safe for concurrent use. Each round of calls must end with Disconnect.
type HealthMonitor struct {
	driver  *Driver
	monitor cluster.HealthMonitor
}

// NewHealthMonitor returns a monitor without contacting any cluster.
func (d *Driver) NewHealthMonitor() *HealthMonitor {
	return &HealthMonitor{driver: d, monitor: cluster.HealthMonitor{Engine: d.engine}}
}

// Ping reports whether the record's cluster answers before ctx ends. Unlike Driver.Probe, it writes nothing.
func (m *HealthMonitor) Ping(ctx context.Context, record *v1.WorkloadCluster) bool {
	return m.monitor.Ping(ctx, record)
}

// Disconnect closes the connection that Ping and Check share.
func (m *HealthMonitor) Disconnect() { m.monitor.Disconnect() }

// Check reports whether a Deployment, StatefulSet or DaemonSet of the record's platform is down, and updates the Healthy and
// Ready conditions to match. While the record is unchanged and all is well, it makes one request for each workload.
func (m *HealthMonitor) Check(ctx context.Context, record *v1.WorkloadCluster) (down bool, err error) {
	return m.monitor.Check(m.driver.withLog(ctx, "cluster", Key{Namespace: record.Namespace, Name: record.Name}), record)
}

// Pool is the machines of a cluster's control plane, or of one of its pools.
type Pool struct {
	// Name is empty for the control plane.
	Name string
	// KubernetesVersion is the version that the machines should run.
	KubernetesVersion string
	// Machines counts them.
	Machines v1.Count
}

// Pools returns the pools of a record's Cluster as they are now. It returns none for a record that has no Cluster.
func (d *Driver) Pools(ctx context.Context, record *v1.WorkloadCluster) (pools []Pool, _ error) {
	if record.ClusterName() == "" {
		return nil, nil
	}
	found, err := capi.Pools(ctx, d.admin, record.Namespace, record.ClusterName())
	for _, pool := range found {
		pools = append(pools, Pool(pool))
	}
	return pools, object.IgnoreAbsent(err)
}
