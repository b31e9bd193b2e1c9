// Package deadline provides timeouts that start at a later event, such as a cluster's first worker joining.
package deadline

import (
	"context"
	"time"
)

type startKey struct{}

// StartingAt returns a context under which WithTimeout counts only from when start is closed.
func StartingAt(ctx context.Context, start <-chan struct{}) context.Context {
	return context.WithValue(ctx, startKey{}, start)
}

// WithTimeout is like context.WithTimeout. Under a context from StartingAt, the timeout begins when start is closed.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	start, postponed := ctx.Value(startKey{}).(<-chan struct{})
	select {
	case <-start:
		postponed = false
	default:
	}
	if !postponed {
		return context.WithTimeout(ctx, timeout)
	}
	parent, cancel := context.WithCancel(ctx)
	c := &postponedContext{Context: parent, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		select {
		case <-start:
		case <-parent.Done():
		}
		limited, stop := context.WithTimeout(parent, timeout)
		defer stop()
		<-limited.Done()
		c.err = limited.Err()
	}()
	return c, cancel
}

// postponedContext has its own Done channel, so that derived contexts call its Err and see DeadlineExceeded, not Canceled.
type postponedContext struct {
	context.Context
	done chan struct{}
	err  error // Written before done is closed.
}

func (c *postponedContext) Done() <-chan struct{} { return c.done }

func (c *postponedContext) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}
