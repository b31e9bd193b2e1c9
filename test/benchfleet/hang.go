package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// hangTime covers several timeouts of a request, so that whatever each leaves behind would add up.
	hangTime = 30 * time.Second
	// The others may be so much slower, and the heap so much larger, before that counts as more than noise.
	slowerBy, heapMarginMiB = 1.5, 5
)

// hang changes 45 clusters, and then changes them again behind 5 that accept requests and never answer.
func (b *bench) hang(ctx context.Context) error {
	size := min(50, b.large)
	hung, o := size/10, b.operators[0]
	change := func(name string, from int) (usage, error) {
		return b.measure(ctx, name, func() error {
			patch := fmt.Sprintf(`{"spec": {"platform": {"values": {"greeting": %q}}}}`, name)
			if err := each(from, size, func(i int) error { return b.patch(ctx, b.recordRef(i), patch) }); err != nil {
				return err
			}
			if err := b.awaitReady(ctx, hung, size); err != nil {
				return err
			}
			return each(hung, size, func(i int) error { return b.simulator.expect(ctx, i, "greeting", name) })
		})
	}
	setAll := func(action string) error {
		return each(0, hung, func(i int) error { return b.simulator.set(ctx, action, i) })
	}

	alone, err := change("hang_none", hung)
	if err != nil {
		return err
	}
	before, err := o.liveHeap(ctx)
	if err := errors.Join(err, setAll("hang")); err != nil {
		return err
	}
	beside, err := change("hang_some", 0)
	if err != nil {
		return err
	}
	if err := sleep(ctx, hangTime); err != nil {
		return err
	}
	after, err := o.liveHeap(ctx)
	if err := errors.Join(err, setAll("start")); err != nil {
		return err
	}
	b.record("hang_heap_before_mib", before)
	b.record("hang_heap_after_mib", after)
	switch {
	case beside["s"] > slowerBy*alone["s"]:
		return fmt.Errorf("%d clusters took %.1f s beside %d that hang, and %.1f s alone", size-hung, beside["s"], hung, alone["s"])
	case after > before+heapMarginMiB:
		return fmt.Errorf("the operator's heap grew from %.1f to %.1f MiB while %d clusters hung", before, after, hung)
	}
	return b.awaitReady(ctx, 0, hung)
}
