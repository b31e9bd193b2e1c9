package operator

import (
	"context"
	"time"

	"slipway.dev/slipway/pkg/driver"
)

// sweepInterval is the time between two sweeps while the replicas stay the same.
const sweepInterval = time.Hour

// sweep calls Driver.Sweep until ctx ends. A replica leaves things behind when it dies, so there is a sweep soon after each
// change to the replicas, once the dead one's Leases have expired.
func sweep(ctx context.Context, options Options, s *share, engine *driver.Driver) {
	due := time.NewTimer(options.LeaseDuration)
	defer due.Stop()
	s.onChange(func([]string) { due.Reset(options.LeaseDuration) })
	for {
		select {
		case <-due.C:
		case <-ctx.Done():
			return
		}
		due.Reset(sweepInterval)
		if err := engine.Sweep(ctx); err != nil && ctx.Err() == nil {
			options.Logger.Warn("could not delete what earlier processes have left", "error", err)
		}
	}
}
