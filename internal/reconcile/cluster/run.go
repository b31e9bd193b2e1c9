package cluster

import (
	"sync/atomic"

	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/object"
)

// run is one pass over one version of a record. Plans and applies share its first half, so they cannot disagree.
type run struct {
	engine  *Engine
	options Options
	// record has the target versions in its spec.
	record *v1.WorkloadCluster
	// stored is the record as the admin cluster has it.
	stored *storedRecord
	// written holds the versions that the record's author wrote.
	written v1.Versions
	// fence guards every client of the run with its Lease, if it has one.
	fence    func(*rest.Config) *rest.Config
	admin    *object.Client
	charts   *chart.Fetcher
	secrets  *secretReader
	consents consent.Log
	// intake is what the run knows of the versions of the record's Secrets.
	intake []v1.SecretStatus

	// Set by prepare.
	store    *statestore.Store[state]
	found    state // The state before the run changed it.
	id       string
	platform *platform.Platform
	desired  *capi.Desired
	machines *capi.Work
	order    order

	// Set once the kubeconfig has been read.
	route      *rest.Config
	connection *remote.Connection // Nil for the admin cluster.
	target     atomic.Pointer[remote.Target]
	// connected passes the connection to watchKubeconfig, once the cluster's API has answered.
	connected chan *remote.Connection

	// Set once the cluster's API has answered.
	cluster  *cluster
	workload *workload.Prepared
	checked  *workload.Checked

	// unclaimed says that a removal has only the finalizer left.
	unclaimed bool
}

// newRun returns a run that has read nothing yet. The caller must close it.
func (e *Engine) newRun(record *v1.WorkloadCluster, options Options, fence func(*rest.Config) *rest.Config) (*run, error) {
	admin, err := object.NewClient(fence(e.Config), object.WatchNarrowly(), object.WithMapper(e.Admin.Mapper()))
	if err != nil {
		return nil, err
	}
	r := &run{engine: e, options: options, record: record.Effective(), written: record.Spec.Written(), fence: fence, admin: admin, charts: e.Charts}
	r.connected = make(chan *remote.Connection, 1)
	r.stored = &storedRecord{admin: admin, last: record}
	r.secrets = &secretReader{admin: admin, record: record}
	return r, nil
}

func unfenced(cfg *rest.Config) *rest.Config { return cfg }

func (r *run) close() {
	if r.cluster != nil {
		r.cluster.client.Close()
	}
	if r.connection != nil {
		r.connection.Close()
	}
	r.admin.Close()
}

func (r *run) owner() object.Owner {
	return object.Owner{ID: r.id, Adopt: r.record.Spec.Allows(v1.AllowAdopt)}
}
