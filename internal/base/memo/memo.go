// Package memo keeps the results of expensive calls, and lets concurrent callers share one call.
package memo

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// Cache keeps the most recently used results up to a total weight. It does not keep errors. A nil Cache keeps nothing.
type Cache[K comparable, V any] struct {
	// Limit is the total weight.
	Limit int
	// TTL is how long a result is kept. Zero means no limit.
	TTL time.Duration

	mu      sync.Mutex
	entries map[K]*entry[V]
	// byUse has the keys of the finished entries, the most recently used first.
	byUse  list.List
	weight int
}

type entry[V any] struct {
	done  chan struct{}
	value V
	err   error
	// abandoned says that the fetch panicked or its caller's context ended, so that another caller must fetch again.
	abandoned bool

	// These are set once the fetch has succeeded.
	use       *list.Element
	weight    int
	fetchedAt time.Time
}

// Get returns the key's result, and calls fetch if there is none and no other caller is fetching it.
func (c *Cache[K, V]) Get(ctx context.Context, key K, fetch func() (value V, weight int, err error)) (V, error) {
	if c == nil {
		value, _, err := fetch()
		return value, err
	}
	for {
		e, first := c.find(key)
		if first {
			return c.fill(ctx, key, e, fetch)
		}
		select {
		case <-e.done:
			if !e.abandoned {
				return e.value, e.err
			}
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		}
	}
}

func (c *Cache[K, V]) find(key K) (e *entry[V], first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e = c.entries[key]
	switch {
	case e == nil:
	case e.use == nil:
		return e, false
	case c.TTL == 0 || time.Since(e.fetchedAt) <= c.TTL:
		c.byUse.MoveToFront(e.use)
		return e, false
	}
	c.drop(key)
	if c.entries == nil {
		c.entries = map[K]*entry[V]{}
	}
	c.entries[key] = &entry[V]{done: make(chan struct{}), abandoned: true}
	return c.entries[key], true
}

func (c *Cache[K, V]) fill(ctx context.Context, key K, e *entry[V], fetch func() (V, int, error)) (V, error) {
	var weight int
	defer func() { c.finish(key, e, weight) }()
	e.value, weight, e.err = fetch()
	e.abandoned = e.err != nil && ctx.Err() != nil
	return e.value, e.err
}

func (c *Cache[K, V]) finish(key K, e *entry[V], weight int) {
	defer close(e.done)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.entries[key] != e: // It was forgotten during the fetch.
	case e.err != nil || e.abandoned:
		c.drop(key)
	default:
		e.use, e.weight, e.fetchedAt = c.byUse.PushFront(key), max(weight, 1), time.Now()
		c.weight += e.weight
		for c.weight > c.Limit && c.byUse.Len() > 1 {
			c.drop(c.byUse.Back().Value.(K))
		}
	}
}

// Forget makes the next Get fetch again, even if a fetch is under way.
func (c *Cache[K, V]) Forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(key)
}

// Expire is like Forget, but lets the next Get share a fetch that is under way.
func (c *Cache[K, V]) Expire(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil && e.use != nil {
		c.drop(key)
	}
}

// ForgetAll calls Forget for every key.
func (c *Cache[K, V]) ForgetAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.entries {
		c.drop(key)
	}
}

func (c *Cache[K, V]) drop(key K) {
	if e := c.entries[key]; e != nil && e.use != nil {
		c.byUse.Remove(e.use)
		c.weight -= e.weight
	}
	delete(c.entries, key)
}
