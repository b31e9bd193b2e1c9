package release

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// attemptsBegan returns, by the server's clock, when the revisions after the last good one began. It is zero if there
// are none.
func (h *history) attemptsBegan() time.Time {
	good := h.fallback()
	for _, s := range h.secrets {
		if revisionOf(&s) > good {
			return s.CreationTimestamp.Time
		}
	}
	return time.Time{}
}

// inherited reports whether a live object was there before the attempts that began at this time. Those only took it
// over, so undoing them must not delete it.
func inherited(live *unstructured.Unstructured, began time.Time) bool {
	return !isHook(live) && live.GetCreationTimestamp().Time.Before(began)
}

// Installed reports whether Helm has the release, in any state but uninstalled.
func (e *Engine) Installed(ctx context.Context, want Release) (installed bool, err error) {
	err = e.with(ctx, want, func(r *run) error {
		installed = r.history.installed()
		return nil
	})
	return installed, err
}

// InstalledChart returns the name and version of the newest revision's chart, or empty strings if there is none.
func (e *Engine) InstalledChart(ctx context.Context, want Release) (name, version string, err error) {
	err = e.looking().with(ctx, want, func(r *run) error {
		last, err := r.history.last()
		if last != nil {
			name, version = last.Chart.Name(), last.Chart.Metadata.Version
		}
		return err
	})
	return name, version, err
}

// Inherits reports whether a release that has never been deployed may take over objects, which an uninstall would delete.
func (e *Engine) Inherits(ctx context.Context, want Release) (bool, error) {
	var found atomic.Bool
	err := e.with(ctx, want, func(r *run) error {
		if slices.ContainsFunc(r.history.secrets, wasDeployed) {
			return nil
		}
		if err := r.resolve(ctx); err != nil {
			return err
		}
		wanted, _, err := r.render(ctx)
		if err != nil {
			return err
		}
		began := r.history.attemptsBegan()
		return each(wanted, func(_ int, o *unstructured.Unstructured) error {
			live, err := r.find(ctx, o)
			if live != nil && !r.precious(live) && (began.IsZero() || inherited(live, began)) {
				found.Store(true)
			}
			return err
		})
	})
	if early := (*tooEarlyError)(nil); errors.As(err, &early) || errors.Is(err, errNoValues) {
		return true, nil // It may render by the time that Flux tries, and what it takes then is not known.
	}
	return found.Load(), err
}
