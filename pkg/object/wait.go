package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/gvr"
)

// Wait returns when check reports that the object is done or returns an error, or when ctx ends. It passes each new state to
// Report. The check never sees a state of the object that is older than the call.
func (c *Client) Wait(ctx context.Context, ref Ref, check Check) error {
	return c.wait(ctx, c.waiterFor(ctx, ref, check))
}

// WaitFrom is like Wait, but starts from an object that the server has just returned, which saves a read. The check never
// sees an older state than live. If live has no UID or resourceVersion, it is read first.
func (c *Client) WaitFrom(ctx context.Context, live *unstructured.Unstructured, check Check) error {
	w := c.waiterFor(ctx, RefOf(live), check)
	if live.GetUID() != "" && live.GetResourceVersion() != "" {
		w.known = live
	}
	return c.wait(ctx, w)
}

func (c *Client) waiterFor(ctx context.Context, ref Ref, check Check) *waiter {
	gvk := ref.GroupVersionKind()
	if namespaced, err := c.Namespaced(gvk); err == nil && !namespaced {
		ref.Namespace = ""
	}
	w := waiter{
		client:  c,
		subject: ref.String(),
		key:     watchKey{gvk: gvk},
		name:    cache.NewObjectName(ref.Namespace, ref.Name),
		read: func() ([]*unstructured.Unstructured, error) {
			o, err := c.Get(ctx, ref)
			if err != nil {
				return nil, err
			}
			return []*unstructured.Unstructured{o}, nil
		},
		check: func(found []*unstructured.Unstructured) (bool, string, error) {
			if len(found) == 0 {
				return check(nil)
			}
			return check(found[0])
		},
	}
	// Objects of these kinds are too many, too large or too sensitive to cache them all.
	if c.narrow || slices.Contains([]schema.GroupVersionKind{gvr.Secret, gvr.ConfigMap, gvr.Pod, gvr.CRD}, gvk) {
		w.key.namespace, w.key.name = ref.Namespace, ref.Name
	}
	return &w
}

// WaitAll is like Wait, for the objects of a kind. An empty namespace or selector means all.
func (c *Client) WaitAll(ctx context.Context, gvk schema.GroupVersionKind, namespace, labelSelector string, check CheckAll) error {
	return c.wait(ctx, &waiter{
		client:  c,
		subject: gvk.Kind + " objects",
		key:     watchKey{gvk: gvk, namespace: namespace, selector: labelSelector},
		read:    func() ([]*unstructured.Unstructured, error) { return c.List(ctx, gvk, namespace, labelSelector) },
		check:   check,
	})
}

// WaitReady returns when an object that was just applied or read is Ready, at that generation or a later one.
func (c *Client) WaitReady(ctx context.Context, live *unstructured.Unstructured) error {
	return c.WaitFrom(ctx, live, Ready)
}

// waitServed polls discovery, which cannot be watched, until it lists a kind.
func (c *Client) waitServed(ctx context.Context, gvk schema.GroupVersionKind) (err error) {
	backoff := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: time.Second}
	_ = backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		_, err = c.mapper.Find(gvk)
		return err == nil || c.ctx.Err() != nil, nil
	})
	return err
}

// waiter is the state of one wait.
type waiter struct {
	client  *Client
	subject string
	key     watchKey
	name    cache.ObjectName
	read    func() ([]*unstructured.Unstructured, error)
	check   CheckAll

	// known, if set, is used in place of the first read.
	known *unstructured.Unstructured

	// minVersion is the newest resourceVersion that read returned. The watch is ignored until it has reached that.
	minVersion string
	// state is what was last reported.
	state string
	// lastChecked is what check last saw. related watches its troubleSources, once the wait has lasted for troubleDelay.
	lastChecked []*unstructured.Unstructured
	related     []*sharedWatch
}

func (w *waiter) readOnce() ([]*unstructured.Unstructured, error) {
	if known := w.known; known != nil {
		w.known = nil
		return []*unstructured.Unstructured{known}, nil
	}
	return w.read()
}

// wait reads the objects once, and starts a watch only if the check is not done with them.
func (c *Client) wait(ctx context.Context, w *waiter) error {
	for {
		found, err := w.readOnce()
		if err != nil && !IsAbsent(err) {
			return w.wrapError(ctx, err)
		}
		if done, err := w.evaluate(ctx, found); done || err != nil {
			return err
		}
		for _, o := range found {
			if older(w.minVersion, o.GetResourceVersion()) {
				w.minVersion = o.GetResourceVersion()
			}
		}
		if _, err := c.mapper.Find(w.key.gvk); !IsAbsent(err) {
			return c.watchUntilDone(ctx, w)
		}
		w.report(ctx, "its kind is not served yet")
		if err := c.waitServed(ctx, w.key.gvk); err != nil {
			return w.wrapError(ctx, err)
		}
		if namespaced, _ := c.Namespaced(w.key.gvk); !namespaced {
			w.name.Namespace = ""
		}
	}
}

func (c *Client) watchUntilDone(ctx context.Context, w *waiter) error {
	changed := make(chan struct{}, 1)
	shared, unsubscribe, err := c.subscribe(w.key, w.name, changed)
	if err != nil {
		return w.wrapError(ctx, err)
	}
	defer unsubscribe()
	slow := time.After(troubleDelay(ctx))
	for {
		found, current, failure := shared.snapshot(w.name, w.minVersion)
		switch {
		case apierrors.IsForbidden(failure) || apierrors.IsMethodNotSupported(failure):
			return w.wrapError(ctx, failure)
		case apierrors.IsNotFound(failure): // The kind's CRD was deleted, and its objects with it.
			found, current = nil, true
		case failure != nil:
			w.report(ctx, "cannot watch it: "+failure.Error())
		}
		if current {
			if done, err := w.evaluate(ctx, found); done || err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-slow:
			for _, key := range w.troubleSources() {
				// These only add detail to the messages, so a failure to watch them is ignored.
				if related, unsubscribe, err := c.subscribe(key, cache.ObjectName{}, changed); err == nil {
					w.related = append(w.related, related)
					defer unsubscribe()
				}
			}
		case <-ctx.Done():
			return w.wrapError(ctx, ctx.Err())
		case <-c.ctx.Done():
			return w.wrapError(ctx, c.ctx.Err())
		}
	}
}

// troubleDelay returns how long a wait lasts before it also watches the object's pods and Events, to name the cause.
func troubleDelay(ctx context.Context) time.Duration {
	const usually = 3 * time.Second
	if deadline, limited := ctx.Deadline(); limited {
		return min(usually, time.Until(deadline)/2)
	}
	return usually
}

func (w *waiter) troubleSources() []watchKey {
	if w.name.Name == "" || len(w.lastChecked) == 0 {
		return nil
	}
	return troubleSources(w.lastChecked[0])
}

func (w *waiter) evaluate(ctx context.Context, found []*unstructured.Unstructured) (bool, error) {
	w.lastChecked = found
	done, state, err := w.check(found)
	// A final failure is explained from a new read, since the watches may not have begun, or may be behind.
	if err != nil && w.troubleSources() != nil {
		if why := cmp.Or(w.client.PodTrouble(ctx, found[0]), w.watchedTrouble(ctx)); why != "" {
			err = fmt.Errorf("%w; %s", err, why)
		}
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", w.subject, err)
	}
	if !done {
		w.report(ctx, strings.TrimSuffix(state+"; "+w.watchedTrouble(ctx), "; "))
	}
	return done, nil
}

func (w *waiter) watchedTrouble(ctx context.Context) string {
	if len(w.related) == 0 || len(w.lastChecked) == 0 {
		return ""
	}
	var related []*unstructured.Unstructured
	for _, watch := range w.related {
		found, _, _ := watch.snapshot(cache.ObjectName{}, "")
		related = append(related, found...)
	}
	w.client.notify(ctx, w.lastChecked[0], related)
	return troubleOf(w.lastChecked[0], related)
}

func (w *waiter) report(ctx context.Context, state string) {
	if state != w.state {
		w.state = state
		Report(ctx, "%s: %s", w.subject, state)
	}
}

// wrapError adds the object and its last state to the error that ends a wait.
func (w *waiter) wrapError(ctx context.Context, err error) error {
	last := cmp.Or(w.state, "not seen yet")
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return &waitError{fmt.Sprintf("timed out waiting for %s: %s", w.subject, last), ctx.Err()}
	case ctx.Err() != nil:
		return &waitError{fmt.Sprintf("stopped waiting for %s: %s", w.subject, last), ctx.Err()}
	default:
		return fmt.Errorf("waiting for %s: %w", w.subject, err)
	}
}

// waitError wraps a context's error without repeating its text.
type waitError struct {
	text  string
	cause error
}

func (e *waitError) Error() string { return e.text }
func (e *waitError) Unwrap() error { return e.cause }

type reporterKey struct{}

// WithReporter returns a context under which Report calls report, with Report's own context and the message. A nil report
// discards the messages.
func WithReporter(ctx context.Context, report func(context.Context, string)) context.Context {
	return context.WithValue(ctx, reporterKey{}, report)
}

// Report sends a progress message to the function that WithReporter put in ctx, if there is one.
func Report(ctx context.Context, format string, a ...any) {
	if report, _ := ctx.Value(reporterKey{}).(func(context.Context, string)); report != nil {
		report(ctx, redact.Sprintf(ctx, format, a...))
	}
}
