package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"time"

	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/object"
)

// workloadsTTL is how long a list of workloads is used. A chart's lookup can add one without any change to the record.
const workloadsTTL = time.Hour

// HealthMonitor checks one cluster between runs. A Ping and a Check share a connection, which the caller must then
// Disconnect. It is not safe for concurrent use.
type HealthMonitor struct {
	Engine *Engine

	// prober was made from the kubeconfig with this digest.
	prober     *remote.Prober
	kubeconfig [sha256.Size]byte

	// health is from the last full check, which was made at listedAt of a record with this digest.
	health   *workload.Health
	listedAt time.Time
	record   [sha256.Size]byte
}

// Ping reports whether the cluster's API server answers before ctx ends. It writes nothing.
func (m *HealthMonitor) Ping(ctx context.Context, record *v1.WorkloadCluster) bool {
	config, err := m.connect(ctx, record)
	return err == nil && remote.Ping(ctx, config) == nil
}

// Disconnect closes the connection to the cluster.
func (m *HealthMonitor) Disconnect() {
	if m.prober != nil {
		m.prober.Disconnect()
	}
}

func (m *HealthMonitor) connect(ctx context.Context, record *v1.WorkloadCluster) (*rest.Config, error) {
	if isAdminCluster(record) && record.Namespace == v1.SystemNamespace {
		return m.Engine.Config, nil
	}
	kubeconfig, err := m.Engine.Kubeconfig(ctx, record)
	if err != nil {
		return nil, err
	}
	if digest := sha256.Sum256(kubeconfig); digest != m.kubeconfig {
		prober, err := remote.NewProber(kubeconfig, m.Engine.Route)
		if err != nil {
			return nil, err
		}
		m.Disconnect()
		m.prober, m.kubeconfig = prober, digest
	}
	return m.prober.Config()
}

// Check reads the platform's workloads, and reports whether one is down. It takes no Lease, and writes the status only if
// the answer has changed. While the record is unchanged and all is well, it makes one request for each workload.
func (m *HealthMonitor) Check(ctx context.Context, record *v1.WorkloadCluster) (down bool, _ error) {
	if m.health != nil && m.record == digestOf(record) && time.Since(m.listedAt) < workloadsTTL {
		if config, err := m.connect(ctx, record); err == nil && m.health.AllUp(ctx, config) {
			return false, nil
		}
	}
	m.health = nil
	record, err := m.Engine.getRecent(ctx, keyOf(record))
	if err != nil {
		return false, object.IgnoreAbsent(err)
	}
	s, err := m.Engine.newScope(record, Options{}, unfenced)
	if err != nil {
		return false, err
	}
	defer s.close()
	if s.api.config, err = m.connect(ctx, record); err != nil {
		return false, err
	}
	health, err := updateHealth(ctx, s)
	if errors.Is(err, errStale) {
		return isDegraded(&record.Status), nil // The next check writes to the new generation.
	} else if err != nil {
		return false, err
	}
	if len(health.Down) > 0 {
		reportOutcome(ctx, s, s.stored.latest())
		return true, nil
	}
	m.health, m.listedAt, m.record = health, time.Now(), digestOf(s.stored.latest())
	return false, nil
}

// digestOf covers what shows that a run may have changed the platform. It leaves out status.lastChecked, which any run may change.
func digestOf(record *v1.WorkloadCluster) [sha256.Size]byte {
	status := record.Status
	status.LastChecked = nil
	encoded, _ := json.Marshal([]any{record.UID, record.Generation, record.Labels, status}) // They came from JSON.
	return sha256.Sum256(encoded)
}
