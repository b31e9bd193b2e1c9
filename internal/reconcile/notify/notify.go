// Package notify sends the events of a rollout or a channel to its receivers.
//
// An event is stored together with the decision that it reports, and shown in the object's status. This package reads it
// from there, and remembers how far each receiver has come. So no rollout waits for a receiver, and a restart repeats nothing.
package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/lease"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/object"
)

const (
	// maxAge is how long an event is tried. A receiver that is added gets the events of the last newReceiverAge.
	maxAge, newReceiverAge = 24 * time.Hour, 10 * time.Minute
	// sendTimeout bounds one message, with the write that records it.
	sendTimeout = 15 * time.Second
)

// source is the part of a Rollout or a Channel that this package reads.
type source struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Notify   []v1.Receiver `json:"notify"`
		Strategy v1.Strategy   `json:"strategy"`
	} `json:"spec"`
	Status struct {
		Events []v1.FleetEvent `json:"events"`
	} `json:"status"`
}

// progress is a stored format, with a fixture in testdata.
type progress struct {
	// ID is that of the rollout or the channel.
	ID string `json:"id"`
	// Sent maps each receiver to the sequence number of the last event that it has accepted or was spared.
	Sent map[string]int64 `json:"sent"`
}

func storedName(ref object.Ref) string {
	return "notify." + strings.ToLower(ref.Kind) + "." + ref.Namespace + "." + ref.Name
}

// Deliver sends each receiver of a Rollout or a Channel the events that it lacks, in order. It returns an error for each
// receiver that did not accept one, and the next call goes on from there. If the object is gone, it deletes what it has stored.
func Deliver(ctx context.Context, admin *object.Client, ref object.Ref, holder string) error {
	live, err := admin.Find(ctx, ref)
	if err != nil {
		return err
	}
	store, err := statestore.Open[progress](ctx, admin, storedName(ref))
	if err != nil || live == nil && !store.Found() {
		return err
	} else if live == nil {
		return store.Delete(ctx)
	}
	from, receivers, err := read(live)
	lacksAny := func(r receiver) bool { return len(from.unsent(store.Get(), r)) > 0 }
	if err != nil || !slices.ContainsFunc(receivers, lacksAny) {
		return err
	}
	held, err := lease.Acquire(ctx, admin, lease.Options{Name: storedName(ref), Holder: holder})
	if err != nil {
		return err
	}
	defer held.Release()
	store, err = statestore.OpenOwned[progress](ctx, admin, storedName(ref), ref) // The last holder may have sent some.
	if err != nil {
		return err
	}
	failures := make([]error, len(receivers))
	var all sync.WaitGroup
	for i, r := range receivers {
		all.Go(func() {
			if err := from.deliver(held.Context(), admin, store, r); err != nil {
				failures[i] = fmt.Errorf("notifying %s: %w", r, err)
			}
		})
	}
	all.Wait()
	return errors.Join(failures...)
}

func read(live *unstructured.Unstructured) (from *source, receivers []receiver, err error) {
	from = &source{}
	err = object.Into(live, from)
	for _, spec := range append(from.Spec.Notify, from.Spec.Strategy.Notify...) {
		if r := receiverOf(spec); !slices.Contains(receivers, r) {
			receivers = append(receivers, r)
		}
	}
	return from, receivers, err
}

func (s *source) id() string { return s.Annotations[v1.IDAnnotation] }

func (s *source) unsent(stored progress, r receiver) []v1.FleetEvent {
	sent, known := stored.Sent[r.String()]
	limit := maxAge
	if !known || stored.ID != s.id() {
		sent, limit = 0, newReceiverAge
	}
	return slices.DeleteFunc(slices.Clone(s.Status.Events), func(e v1.FleetEvent) bool {
		return e.Sequence <= sent || time.Since(e.Time.Time) > limit
	})
}

func (s *source) deliver(ctx context.Context, admin *object.Client, store *statestore.Store[progress], r receiver) error {
	record := func(ctx context.Context, sequence int64) error {
		return store.Update(ctx, func(p *progress) {
			if p.ID != s.id() || p.Sent == nil {
				*p = progress{ID: s.id(), Sent: map[string]int64{}}
			}
			p.Sent[r.String()] = sequence
		})
	}
	events := s.unsent(store.Get(), r)
	if len(events) == 0 {
		return nil
	}
	// From here on the receiver is known, so it gets these events even if it is down for a while.
	if err := record(ctx, events[0].Sequence-1); err != nil {
		return err
	}
	for _, event := range events {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// A process that is told to stop finishes the message, or the next one would send it again.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
		err := r.send(ctx, admin, s, event)
		if err == nil {
			err = record(ctx, event.Sequence)
		}
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}
