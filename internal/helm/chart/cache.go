package chart

import (
	"context"
	"sync"
	"time"
)

// cache keeps the most recently used results up to a total weight, and lets concurrent callers share one fetch. It does not
// keep errors. A nil cache keeps nothing.
type cache[T any] struct {
	limit int
	// ttl is how long a result is kept. Zero means no limit.
	ttl time.Duration

	mu      sync.Mutex
	entries map[string]*entry[T]
	weight  int
}

type entry[T any] struct {
	done            chan struct{}
	value           T
	err             error
	cancelled       bool // The fetching caller's context ended, so another caller must fetch again.
	weight          int  // It is 0 until the fetch has succeeded.
	fetchedAt, used time.Time
}

func (c *cache[T]) get(ctx context.Context, key string, fetch func() (value T, weight int, err error)) (T, error) {
	if c == nil {
		value, _, err := fetch()
		return value, err
	}
	for {
		e, first := c.find(key)
		if first {
			var weight int
			e.value, weight, e.err = fetch()
			e.cancelled = e.err != nil && ctx.Err() != nil
			c.finish(key, e, weight)
			return e.value, e.err
		}
		select {
		case <-e.done:
			if !e.cancelled {
				return e.value, e.err
			}
		case <-ctx.Done():
			var none T
			return none, ctx.Err()
		}
	}
}

func (c *cache[T]) find(key string) (e *entry[T], first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e = c.entries[key]
	if e != nil && e.weight > 0 && c.ttl > 0 && time.Since(e.fetchedAt) > c.ttl {
		c.drop(key)
		e = nil
	}
	first = e == nil
	if first {
		if c.entries == nil {
			c.entries = map[string]*entry[T]{}
		}
		e = &entry[T]{done: make(chan struct{})}
		c.entries[key] = e
	}
	e.used = time.Now()
	return e, first
}

func (c *cache[T]) finish(key string, e *entry[T], weight int) {
	defer close(e.done)
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.err != nil {
		c.drop(key)
		return
	}
	e.weight, e.fetchedAt = max(weight, 1), time.Now()
	c.weight += e.weight
	for c.weight > c.limit {
		oldest := key
		for k, other := range c.entries {
			if k != key && other.weight > 0 && (oldest == key || other.used.Before(c.entries[oldest].used)) {
				oldest = k
			}
		}
		if oldest == key {
			return
		}
		c.drop(oldest)
	}
}

// forget drops a finished result.
func (c *cache[T]) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil && e.weight > 0 {
		c.drop(key)
	}
}

func (c *cache[T]) drop(key string) {
	c.weight -= c.entries[key].weight
	delete(c.entries, key)
}
