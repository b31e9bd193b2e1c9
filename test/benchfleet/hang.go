package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"slipway.dev/slipway/pkg/object"
)

// hangTime is the pause before each of two readings. Together they span a reconcile that times out and the start of
// the next, so that a leak of requests or goroutines would show.
const hangTime = 27 * time.Second

// hang changes 45 clusters, and then changes them again together with 5 that accept requests and never answer.
func (b *bench) hang(ctx context.Context) error {
	size := min(50, b.small)
	hung := size / 10
	change := func(name string, from int) error {
		_, err := b.measure(ctx, name, func() error {
			patch := fmt.Sprintf(`{"spec": {"platform": {"values": {"greeting": %q}}}}`, name)
			if err := each(from, size, func(i int) error { return b.patch(ctx, b.recordRef(i), patch) }); err != nil {
				return err
			}
			if err := b.awaitReady(ctx, hung, size); err != nil {
				return err
			}
			return each(hung, size, func(i int) error { return b.simulator.expect(ctx, i, "greeting", name) })
		})
		return err
	}
	setAll := func(action string) error {
		return each(0, hung, func(i int) error { return b.simulator.set(ctx, action, i) })
	}
	watch := func() error {
		if err := change("hang_some", 0); err != nil {
			return err
		}
		for _, reading := range []string{"hang_midway", "hang_end"} {
			if err := sleep(ctx, hangTime); err != nil {
				return err
			}
			b.recordHeap(ctx, reading)
		}
		return each(0, hung, func(i int) error { return b.awaitUnreachable(ctx, i) })
	}

	if err := b.awaitSteadyState(ctx); err != nil {
		return err
	}
	b.recordHeap(ctx, "hang_before")
	if err := errors.Join(change("hang_none", hung), setAll("hang")); err != nil {
		return err
	}
	if err := errors.Join(watch(), setAll("start")); err != nil {
		return err
	}
	return b.awaitReady(ctx, 0, hung)
}

func (b *bench) awaitUnreachable(ctx context.Context, i int) error {
	check, err := object.Expression(`self.status.conditions.exists(c, c.type == "Reachable" && c.status == "False")`)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return b.admin.Wait(ctx, b.recordRef(i), check)
}
