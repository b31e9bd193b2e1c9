package workload

import (
	"context"
	"sync"
	"time"

	"slipway.dev/slipway/internal/platform"
)

// afterFailure is long enough for a step that was about to start to do so.
const afterFailure = 2 * time.Second

// idleness is the deadline of a wait for something that any step might make. It counts only from when no step is at
// work, because the maker may be last in a long chain.
type idleness struct {
	mu      sync.Mutex
	busy    int
	failed  bool
	waiters map[*time.Timer]bool
}

// work runs a step that counts as activity.
func (i *idleness) work(ctx context.Context, run func(context.Context) error) (err error) {
	i.change(func() { i.busy++ })
	defer func() { i.change(func() { i.busy, i.failed = i.busy-1, i.failed || err != nil }) }()
	return run(ctx)
}

// bound returns a context that ends once nothing has been at work for a while.
func (i *idleness) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(platform.DefaultTimeout, cancel)
	i.change(func() { i.waiters[timer] = true })
	return ctx, func() {
		i.change(func() { delete(i.waiters, timer) })
		timer.Stop()
		cancel()
	}
}

func (i *idleness) change(edit func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.waiters == nil {
		i.waiters = map[*time.Timer]bool{}
	}
	edit()
	for timer := range i.waiters {
		switch {
		case i.busy > 0:
			timer.Stop()
		case i.failed:
			timer.Reset(afterFailure)
		default:
			timer.Reset(platform.DefaultTimeout)
		}
	}
}
