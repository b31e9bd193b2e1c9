package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/kube/lease"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/object"
)

// watchDelay is how long a run waits before it watches its inputs, so that a run with nothing to do opens no watch.
// Such a run still notices a changed record when it writes the status.
const watchDelay = time.Second

// whileCurrent returns a context that ends when the Lease is lost, the record changes, or its kubeconfig leads to
// another cluster. stop waits for the watches to end.
func whileCurrent(ctx context.Context, s *scope, held *lease.Lease) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unregister := context.AfterFunc(held.Context(), func() { cancel(context.Cause(held.Context())) })
	var watches sync.WaitGroup
	for _, changed := range []func(context.Context, *scope) bool{watchRecord, watchKubeconfig} {
		watches.Go(func() {
			if changed(object.WithReporter(ctx, nil), s) {
				cancel(errStale)
			}
		})
	}
	return ctx, func() {
		unregister()
		cancel(nil)
		watches.Wait()
	}
}

// watchRecord returns true when the record has changed. A removal is watched from the start.
func watchRecord(ctx context.Context, s *scope) bool {
	if s.record.DeletionTimestamp == nil && !sleep(ctx, watchDelay) {
		return false
	}
	ref := RecordRef(keyOf(s.record))
	if s.cache != nil {
		return s.cache.wait(ctx, ref, func() bool {
			if known := s.cache.record(keyOf(s.record)); known != nil && known.UID == s.record.UID {
				return known.Generation > s.record.Generation
			}
			// The Cache may only be behind. If that cannot be told, it is safe to start again.
			live, err := s.admin.Find(ctx, ref)
			return ctx.Err() == nil && (err != nil || changed(s.record, live))
		})
	}
	return s.admin.Wait(ctx, ref, func(live *unstructured.Unstructured) (bool, string, error) {
		return changed(s.record, live), "", nil
	}) == nil
}

// watchKubeconfig gives the connection each new version of its Secret, and returns true once that leads to another cluster.
func watchKubeconfig(ctx context.Context, s *scope) bool {
	var link *remote.Connection
	select {
	case link = <-s.api.connected:
	case <-ctx.Done():
		return false
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(link.Moved(), cancel)()
	// If the watch fails, the connection still reads the Secret again after a refused request, and each minute.
	switch ref, key := kubeconfigSecret(s.record); {
	case !sleep(ctx, watchDelay):
	case s.cache != nil:
		s.cache.wait(ctx, ref, func() bool {
			if kubeconfig, err := s.api.engine.Kubeconfig(ctx, s.record); err == nil {
				link.Update(kubeconfig)
			}
			return false
		})
	default:
		_ = s.admin.Wait(ctx, ref, func(live *unstructured.Unstructured) (bool, string, error) {
			var secret corev1.Secret
			if live != nil && object.Into(live, &secret) == nil {
				link.Update(secret.Data[key])
			}
			return false, "", nil
		})
	}
	<-ctx.Done()
	return link.Moved().Err() != nil
}

// restartCause returns errStale or lease.ErrLost if the run's result is out of date, so that it must start again.
func restartCause(work context.Context, s *scope, err error) error {
	if s.api.link != nil && s.api.link.Moved().Err() != nil {
		return errStale
	}
	for _, cause := range []error{errStale, lease.ErrLost} {
		if errors.Is(context.Cause(work), cause) || errors.Is(err, cause) {
			return cause
		}
	}
	return nil
}
