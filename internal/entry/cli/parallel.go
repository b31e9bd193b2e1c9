package cli

import (
	"errors"

	"golang.org/x/sync/errgroup"

	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
)

// inParallel calls work for each of n clusters, 16 at a time so that a slow one holds up no other. It returns each error.
func inParallel(n int, work func(i int) error) []error {
	failures := make([]error, n)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error {
			failures[i] = work(i)
			return nil
		})
	}
	_ = group.Wait()
	return failures
}

// withProgress is inParallel with a view of the clusters' steps, to which work must send the driver's events.
func withProgress(streams *ui.Streams, verb string, keys []driver.Key, work func(i int, progress func(driver.Event)) error) []error {
	if len(keys) == 0 {
		return nil
	}
	view := streams.StartProgress(verb, keys)
	failures := inParallel(len(keys), func(i int) error { return work(i, view.Observer(keys[i])) })
	view.Finish(errors.Join(failures...) == nil)
	return failures
}
