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

// withProgress is inParallel with a view of the clusters' steps, and then the logs of the pods that failed. work must give the
// driver the options that it gets.
func withProgress(
	streams *ui.Streams, verb string, keys []driver.Key, options driver.RunOptions, work func(i int, options driver.RunOptions) error,
) []error {
	if len(keys) == 0 {
		return nil
	}
	view, logs := streams.StartProgress(verb, keys), make([][]driver.PodLog, len(keys))
	failures := inParallel(len(keys), func(i int) error {
		options := options
		options.Progress = view.Observer(keys[i])
		options.PodFailed = func(log driver.PodLog) { logs[i] = append(logs[i], log) }
		return work(i, options)
	})
	view.Finish(errors.Join(failures...) == nil)
	for i, key := range keys {
		streams.PrintPodLogs(key, logs[i])
	}
	return failures
}
