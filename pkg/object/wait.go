package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"slipway.dev/slipway/internal/backoff"
	"slipway.dev/slipway/pkg/gvr"
)

// Check judges one state of an object, which is nil when the object is absent, and must not be modified. While not
// done it describes the state for people. An error ends the wait.
type Check func(o *unstructured.Unstructured) (done bool, state string, err error)

// CheckAll is a Check of a set of objects, sorted by namespace and name.
type CheckAll func(all []*unstructured.Unstructured) (done bool, state string, err error)

// Wait returns when check is done. The check never sees a state older than the call.
func (c *Client) Wait(ctx context.Context, ref Ref, check Check) error {
	gvk := ref.GroupVersionKind()
	if namespaced, err := c.Namespaced(gvk); err == nil && !namespaced {
		ref.Namespace = ""
	}
	w := waiter{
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
	// These kinds are too many, too large or too private to hold all of.
	if c.narrow || slices.Contains([]schema.GroupVersionKind{gvr.Secret, gvr.ConfigMap, gvr.Pod, gvr.CRD}, gvk) {
		w.key.namespace, w.key.name = ref.Namespace, ref.Name
	}
	return c.wait(ctx, &w)
}

// WaitAll returns when check is done with a kind's objects. An empty namespace or selector means all.
func (c *Client) WaitAll(ctx context.Context, gvk schema.GroupVersionKind, namespace, labelSelector string, check CheckAll) error {
	return c.wait(ctx, &waiter{
		subject: gvk.Kind + " objects",
		key:     watchKey{gvk: gvk, namespace: namespace, selector: labelSelector},
		read:    func() ([]*unstructured.Unstructured, error) { return c.List(ctx, gvk, namespace, labelSelector) },
		check:   check,
	})
}

// WaitReady returns when an object that was just applied or read is Ready, at that generation or a later one.
func (c *Client) WaitReady(ctx context.Context, live *unstructured.Unstructured) error {
	if done, _, _ := Ready(live); done {
		return nil
	}
	return c.Wait(ctx, RefOf(live), Ready)
}

// waiter is the state of one wait.
type waiter struct {
	subject string
	key     watchKey
	name    cache.ObjectName
	read    func() ([]*unstructured.Unstructured, error)
	check   CheckAll

	floor string // The newest resource version that the first read saw. The watch counts once it has got that far.
	state string
}

// wait reads once, which is all that a settled object needs, and then watches.
func (c *Client) wait(ctx context.Context, w *waiter) error {
	for {
		found, err := w.read()
		if err != nil && !IsAbsent(err) {
			return w.explain(ctx, err)
		}
		if done, err := w.judge(ctx, found); done || err != nil {
			return err
		}
		for _, o := range found {
			if older(w.floor, o.GetResourceVersion()) {
				w.floor = o.GetResourceVersion()
			}
		}
		if _, err := c.mapper.Find(w.key.gvk); !IsAbsent(err) {
			return c.follow(ctx, w)
		}
		w.note(ctx, "its kind is not served yet")
		if err := c.waitServed(ctx, w.key.gvk); err != nil {
			return w.explain(ctx, err)
		}
		if namespaced, _ := c.Namespaced(w.key.gvk); !namespaced {
			w.name.Namespace = ""
		}
	}
}

func (c *Client) follow(ctx context.Context, w *waiter) error {
	shared, changed, leave, err := c.subscribe(w.key, w.name)
	if err != nil {
		return w.explain(ctx, err)
	}
	defer leave()
	for {
		found, current, failure := w.snapshot(shared)
		switch {
		case apierrors.IsForbidden(failure) || apierrors.IsMethodNotSupported(failure):
			return w.explain(ctx, failure)
		case apierrors.IsNotFound(failure): // The kind's CRD went, and its objects with it.
			found, current = nil, true
		case failure != nil:
			w.note(ctx, "cannot watch it: "+failure.Error())
		}
		if current {
			if done, err := w.judge(ctx, found); done || err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return w.explain(ctx, ctx.Err())
		case <-c.life.Done():
			return w.explain(ctx, c.life.Err())
		}
	}
}

func (w *waiter) snapshot(shared *sharedWatch) (found []*unstructured.Unstructured, current bool, failure error) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if w.name.Name == "" {
		found = slices.SortedFunc(maps.Values(shared.objects), func(a, b *unstructured.Unstructured) int {
			return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
		})
	} else if o := shared.objects[w.name]; o != nil {
		found = append(found, o)
	}
	return found, shared.objects != nil && shared.failure == nil && !older(shared.version, w.floor), shared.failure
}

func (w *waiter) judge(ctx context.Context, found []*unstructured.Unstructured) (bool, error) {
	done, state, err := w.check(found)
	if err != nil {
		return false, fmt.Errorf("%s: %w", w.subject, err)
	}
	if !done {
		w.note(ctx, state)
	}
	return done, nil
}

func (w *waiter) note(ctx context.Context, state string) {
	if state != w.state {
		w.state = state
		Report(ctx, "%s: %s", w.subject, state)
	}
}

// explain names the object and its last state in the error that ends a wait.
func (w *waiter) explain(ctx context.Context, err error) error {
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

// waitServed returns when discovery lists a kind. Discovery cannot be watched.
func (c *Client) waitServed(ctx context.Context, gvk schema.GroupVersionKind) error {
	pace := backoff.Backoff{First: 20 * time.Millisecond, Most: time.Second}
	for {
		_, err := c.mapper.Find(gvk)
		if err == nil || c.life.Err() != nil || !pace.Pause(ctx) {
			return err
		}
	}
}

// older reports whether resource version a is known to come before b. The empty version comes first.
func older(a, b string) bool {
	if a == "" || b == "" {
		return b != ""
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
