package driver

import (
	"context"
	"errors"

	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/kube/lease"
	"slipway.dev/slipway/internal/kube/statestore"
)

// Sweep deletes what no later call would: the stored state of rollouts and channels that were deleted while no operator ran, and
// the Leases that a killed process held for a rollout or a notification. It waits for each such Lease to expire.
func (d *Driver) Sweep(ctx context.Context) error {
	ctx = logging.NewContext(ctx, d.logger)
	return errors.Join(statestore.Sweep(ctx, d.admin), lease.Sweep(ctx, d.admin, d.engine.Holder, "rollout", "notify."))
}
