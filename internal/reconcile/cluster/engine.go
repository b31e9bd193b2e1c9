// Package cluster reconciles one cluster with its record, under the cluster's Lease, and owns the record's status.
//
// To trace an apply, start at Engine.Converge in reconcile.go:
//
//	acquireLease     waits for the Lease, which then fences every write (lease.go)
//	updateAssignment gives the record the versions that it leaves to a channel (assignment.go)
//	prepare          renders and checks the record, and returns its phases; Plan (plan.go) and Check share it (prepare.go)
//	claim            makes the first writes: the finalizer, the state and the ID (state.go)
//	applySteps       runs the phases as a graph (apply.go):
//	  machinesPhase  applies Cluster API's objects and waits for them (phase_machines.go)
//	  connection     waits for the cluster's API (connection.go)
//	  platformPhase  hands the platform to package workload (phase_platform.go)
//	  registerPhase  registers the cluster with other systems (phase_register.go)
//
// A record that is being deleted goes to remove (delete.go) instead of prepare. In both cases a tracker (tracker.go)
// collects the steps' progress, and status.go derives the status from it. history.go adds the run to the cluster's
// history, and health.go and monitor.go have the checks that come between runs. An operator also gives the Engine a Cache
// (cache.go), with which a rollout's move (move.go) makes fewer requests.
//
// A new system to register with needs no change here: add it to v1.Registration and to internal/admin/registration.
package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/drift"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/internal/reconcile/history"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/object"
)

// Engine works on any number of clusters at once. Only its Cache keeps anything about a cluster between runs.
type Engine struct {
	// Admin is not fenced by any Lease. It serves reads, and the Leases themselves.
	Admin *object.Client
	// Config is the configuration that Admin was made from.
	Config *rest.Config
	Charts *chart.Fetcher
	// Platforms keeps the published platforms that have been opened. It, Cache and Route may be nil.
	Platforms *Platforms
	Cache     *Cache
	Route     remote.Route

	// Holder names this process in Leases.
	Holder        string
	LeaseDuration time.Duration
}

// Options shape one run.
type Options struct {
	// Only limits the run to these steps of the bundle.
	Only []string
	// NoWait ends the run once the machines' objects are stored, or their deletion is under way.
	NoWait bool
	// Yield returns lease.ErrBusy rather than wait for the Lease.
	Yield bool
	// CleanupTimeout is how long one run of a removal waits for the clean-up inside the cluster.
	CleanupTimeout time.Duration
	// CorrectDrift repairs what the cluster already runs even if the run fails.
	CorrectDrift bool
	// Progress gets each change of a step, one at a time, with secrets masked.
	Progress func(v1.StepStatus)
	// Consent gets each use of an entry of spec.allow, when the run ends.
	Consent func(consent.Use)
	// PodFailed gets the log of a failed pod for each step that has not succeeded, when the run ends.
	PodFailed func(PodLog)
	// Peers returns the records of a namespace. If it is set, a changed Secret is applied in stages across them.
	Peers func(namespace string) []*v1.WorkloadCluster
	// Checked is the result of Check. The run skips its own dry run if its input is still the same.
	Checked *CheckReceipt
	// Author is who made the edits that the caller has just stored, for the history.
	Author history.Author

	// readyGeneration is set by Hold and Unhold if the record was ready before their edit. It then stays ready.
	readyGeneration int64
	// skipUnknown is workload.Input.SkipUnknown.
	skipUnknown bool
}

// Sources are used in place of the published template and platform.
type Sources struct {
	Template *v1.ClusterTemplate
	Platform *v1.Platform
	// Charts holds the platform's charts that are not pushed yet. Only Plan uses it.
	Charts chart.Archives
	// Untrusted makes Plan compare renders of the platform. Nothing else uses it.
	Untrusted *workload.Untrusted
	// Channel is the record's channel. Only Render and RenderWorkload use it.
	Channel *v1.Channel
}

// scope is the input and the clients of one run, which handles one generation of a record.
type scope struct {
	options Options
	// record has the target versions in its spec.
	record *v1.WorkloadCluster
	// stored is the record as the admin cluster has it.
	stored    *storedRecord
	admin     *object.Client
	api       *connection
	charts    *chart.Fetcher
	platforms *Platforms
	cache     *Cache
	secrets   *secretReader
	consents  *consent.Log
	drift     *drift.Log
	// move is set by reconcile, and only for a rollout's move.
	move *move
}

// fence wraps a client's configuration, so that the client stops writing when the Lease is lost.
type fence func(*rest.Config) *rest.Config

func unfenced(cfg *rest.Config) *rest.Config { return cfg }

// newScope makes no request. The caller must close the scope.
func (e *Engine) newScope(record *v1.WorkloadCluster, options Options, fence fence) (*scope, error) {
	admin, err := object.NewClient(fence(e.Config), object.WatchNarrowly(), object.WithMapper(e.Admin.Mapper()))
	if err != nil {
		return nil, err
	}
	return &scope{
		options: options, record: record.Effective(), stored: &storedRecord{admin: admin, last: record},
		admin: admin, api: e.newConnection(record, fence), charts: e.Charts, consents: &consent.Log{}, drift: &drift.Log{},
		secrets: &secretReader{admin: admin, record: record, seen: map[string]*corev1.Secret{}}, platforms: e.Platforms, cache: e.Cache,
	}, nil
}

// attach returns a context under which the run's uses of consents and its findings of drift are collected.
func (s *scope) attach(ctx context.Context) context.Context {
	return s.drift.Attach(s.consents.Attach(ctx))
}

func (s *scope) close() {
	s.api.close()
	s.admin.Close()
}

// partial reports whether the run is limited to some of the bundle's steps.
func (s *scope) partial() bool { return len(s.options.Only) > 0 }
