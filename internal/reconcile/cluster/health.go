package cluster

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/registration"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/internal/workload"
)

// Probe pings a cluster's API, and returns the reason if it does not answer. It takes no Lease, and writes the status
// only when the Reachable condition changes.
func (e *Engine) Probe(ctx context.Context, key types.NamespacedName) error {
	record, err := e.getRecent(ctx, key)
	if err != nil {
		return err
	}
	cfg, closeConn, failure := e.Dial(ctx, record)
	if failure == nil {
		failure = remote.Ping(ctx, cfg)
		closeConn()
	}
	// An answer from another server says nothing about the cluster that the status describes.
	if failure == nil && !isAdminCluster(record) && record.Status.Endpoint != "" && cfg.Host != record.Status.Endpoint {
		return nil
	}
	if err := registration.ReportHealth(ctx, e.Admin, record, failure == nil); err != nil && ctx.Err() == nil {
		logging.From(ctx).Warn("could not update the ClusterProfile", "error", err)
	}
	last := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReachable)
	if ctx.Err() != nil || last == nil || last.Status == conditionStatus(failure == nil) {
		return failure
	}
	stored := &storedRecord{admin: e.Admin, last: record}
	_, err = stored.editStatus(ctx, func(status *v1.WorkloadClusterStatus) { setProbeResult(status, failure) })
	if errors.Is(err, errStale) {
		return failure
	}
	return errors.Join(failure, err)
}

func readHealth(ctx context.Context, s *scope) (*workload.Health, error) {
	if err := s.api.connect(ctx); err != nil {
		return nil, err
	}
	return workload.CheckHealth(ctx, s.api.client, s.stored.latest().Annotations[v1.IDAnnotation])
}

// updateHealth reads the platform's workloads, and writes the status that follows.
func updateHealth(ctx context.Context, s *scope) (*workload.Health, error) {
	health, err := readHealth(ctx, s)
	if err != nil {
		return nil, err
	}
	if len(health.Down) == 0 && !isDegraded(&s.stored.latest().Status) {
		return health, nil
	}
	_, err = s.stored.editStatus(ctx, func(status *v1.WorkloadClusterStatus) { setHealth(status, strings.Join(health.Down, "\n")) })
	return health, err
}

func isDegraded(status *v1.WorkloadClusterStatus) bool {
	return meta.IsStatusConditionFalse(status.Conditions, v1.ConditionHealthy)
}

// Inspect returns a copy of the record whose status says whether the API answers, which workloads are down, and how many
// machines are ready now. It writes nothing.
func (e *Engine) Inspect(ctx context.Context, record *v1.WorkloadCluster) (*v1.WorkloadCluster, error) {
	record = record.DeepCopy()
	s, err := e.newScope(record.DeepCopy(), Options{}, unfenced)
	if err != nil {
		return nil, err
	}
	defer s.close()
	status := &record.Status
	status.LastChecked = new(metav1.Now())
	if name := record.ClusterName(); name != "" {
		if count, err := capi.Count(ctx, s.admin, record.Namespace, name); err == nil {
			status.Machines = count
		}
	}
	// The caller's lack of rights to the kubeconfig says nothing about the cluster.
	if err := s.api.dial(ctx); apierrors.IsForbidden(err) {
		return nil, err
	}
	if failure := s.api.connect(ctx); failure != nil {
		setProbeResult(status, failure)
		return record, ctx.Err()
	}
	setProbeResult(status, nil)
	health, err := readHealth(ctx, s)
	if err != nil {
		return nil, err
	}
	setHealth(status, strings.Join(health.Down, "\n"))
	return record, nil
}
