package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/kube/lease"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/object"
)

// Converge reconciles a stored record until its cluster matches it or a step fails, and returns the record with its new
// status. It starts again when the record changes. It returns nil for a record that is gone, or that it has removed.
func (e *Engine) Converge(ctx context.Context, key types.NamespacedName, options Options) (*v1.WorkloadCluster, error) {
	for {
		record, err := e.reconcile(ctx, key, options)
		if ctx.Err() != nil || (!errors.Is(err, errStale) && !errors.Is(err, lease.ErrLost)) {
			return record, err
		}
		options.Checked = nil
		logging.From(ctx).Debug("starting again", "reason", err)
	}
}

// reconcile makes one run under the Lease.
func (e *Engine) reconcile(ctx context.Context, key types.NamespacedName, options Options) (*v1.WorkloadCluster, error) {
	// A record that is gone gets no Lease, since nobody would delete one that a killed process left.
	if _, err := e.getRecent(ctx, key); err != nil {
		return nil, object.IgnoreAbsent(err)
	}
	held, waited, err := e.acquireLease(ctx, key, options)
	if err != nil && !errors.Is(err, errDoneByHolder) {
		return nil, err
	}
	if held != nil {
		defer held.Release()
	}
	if held == nil {
		e.attribute(ctx, key, options.Author)
	}
	record, err := e.Get(ctx, key)
	if err != nil || held == nil {
		return record, object.IgnoreAbsent(err)
	}
	if waited {
		options.Checked = nil // The other holder may have changed the cluster.
	}
	s, err := e.newScope(record, options, held.Fence)
	if err != nil {
		return record, err
	}
	defer s.close()
	s.move = e.Cache.moveOf(record)
	s.refreshAfterEdit()
	work, stop := whileCurrent(ctx, s, held)
	defer stop()

	// The Lease's context outlives ctx, so that an interrupted run can still write its status.
	if record.DeletionTimestamp == nil {
		return reconcileNormal(work, held.Context(), s)
	}
	record, released, err := reconcileDelete(work, held.Context(), s)
	if err != nil || !released {
		return record, err
	}
	// The Lease goes before the finalizer, since nobody would delete it once the record is gone.
	if err := held.End(); err != nil {
		return s.record, err
	}
	unleased := &storedRecord{admin: e.Admin, last: s.stored.latest()}
	return nil, unleased.editMetadata(ctx, func(m *metav1.ObjectMeta) {
		m.Finalizers = slices.DeleteFunc(m.Finalizers, func(f string) bool { return f == v1.Finalizer })
	})
}

func reconcileNormal(work, leased context.Context, s *scope) (*v1.WorkloadCluster, error) {
	log := &historyWriter{scope: s}
	secrets, postponed, err := paceSecrets(work, s)
	if postponed {
		if state, err := loadStateToApply(work, s); err == nil {
			repair(work, s, state, nil)
			log.end(leased, false)
		}
	}
	if postponed || err != nil {
		return s.stored.latest(), err
	}
	log.secrets = secrets
	t := newTracker(work, leased, s, secrets)
	if t.history = log; s.move == nil {
		log.begin(work)
	}
	var p prepared
	err = t.track(func(ctx context.Context) (err error) {
		p, err = apply(ctx, s, t)
		return err
	})
	if p.state != nil {
		s.cache.rememberState(keyOf(s.record), p.state.store.Snapshot())
	}
	if restart := restartCause(work, s, err); restart != nil {
		log.begin(leased)
		return nil, restart
	}
	record, statusErr := t.finish(err)
	if err != nil && p.state != nil && work.Err() == nil {
		repair(work, s, p.state, p.platform.workload)
	}
	log.end(leased, t.seen.checked())
	return record, cmp.Or(err, statusErr)
}

// reconcileDelete reports released once only the record's finalizer is left to remove.
func reconcileDelete(work, leased context.Context, s *scope) (_ *v1.WorkloadCluster, released bool, _ error) {
	t := newTracker(work, leased, s, nil)
	err := t.track(func(ctx context.Context) (err error) {
		released, err = remove(ctx, s, t)
		return err
	})
	if err == nil && !s.options.NoWait {
		return nil, released, nil
	}
	if restart := restartCause(work, s, err); restart != nil {
		return nil, false, restart
	}
	record, statusErr := t.finish(err)
	if errors.Is(statusErr, errStale) {
		statusErr = nil
	}
	return record, released, cmp.Or(err, statusErr)
}

// repair does what must not wait for a run that failed or was postponed: it removes dropped registrations, suspends
// held releases, and corrects drift. The status keeps the run's own outcome, so a failure here is only an Event.
// rendered may be nil.
func repair(ctx context.Context, s *scope, state *recordState, rendered *workload.Prepared) {
	try := func(reason string, do func(context.Context) error) {
		ctx, cancel := context.WithTimeout(object.WithReporter(s.attach(ctx), nil), requestsTimeout)
		defer cancel()
		if err := do(ctx); err != nil && ctx.Err() == nil {
			recordEvent(ctx, s, true, reason, err.Error())
		}
	}
	try("UnregisterFailed", registerPhase{scope: s, state: state}.removeDropped)
	if len(s.record.Spec.Holds) > 0 && s.api.client != nil {
		try("HoldFailed", func(ctx context.Context) error {
			return workload.SuspendHeld(ctx, s.api.client, state.id, s.record.Spec.Holds)
		})
	}
	if !s.options.CorrectDrift || !state.found.InventoryWritten {
		return
	}
	try("DriftCorrectionFailed", func(ctx context.Context) error {
		if name := s.record.ClusterName(); name != "" {
			live, err := capi.GetCluster(ctx, s.admin, s.record.Namespace, name)
			if err != nil || contract.Paused(live) {
				return nil
			}
		}
		if s.api.connect(ctx) != nil {
			return nil
		}
		err := workload.CorrectDrift(ctx, s.api.client, state.id, s.record.Spec.Holds, rendered)
		if found := s.drift.Findings(); len(found) > 0 {
			// The history has the findings too, so a failure to write them here is ignored.
			_, _ = s.stored.editStatus(ctx, func(status *v1.WorkloadClusterStatus) { setDrift(status, found, false, metav1.Now()) })
		}
		return err
	})
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
