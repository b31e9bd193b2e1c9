package object

import (
	"context"
	"sync/atomic"
	"time"
)

// patience bounds how long some requests wait for webhooks and aggregated APIs. They share it, so that a hundred objects
// behind a webhook that never answers take no longer than one.
type patience struct {
	limit time.Duration
	// since is the time of the first failure, or nil.
	since atomic.Pointer[time.Time]
}

type patienceKey struct{}

// WithPatience returns a context whose requests are retried while IsExtensionDown holds for their errors, until limit after
// the first such error. Under any other context, each request has 30 seconds.
func WithPatience(ctx context.Context, limit time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, &patience{limit: limit})
}

// exhausted records a failure, and reports whether the time is up.
func (p *patience) exhausted() bool {
	now := time.Now()
	if p.since.CompareAndSwap(nil, &now) {
		return false
	}
	since := p.since.Load()
	return since != nil && now.Sub(*since) > p.limit
}

// renew starts the time again, once a request that had to wait has succeeded.
func (p *patience) renew() { p.since.Store(nil) }
