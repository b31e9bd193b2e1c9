package lease

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Sweep deletes the Leases with one of these prefixes whose holders have died. It acquires and releases each, as the next
// holder would have, so a wrong clock cannot make it delete one that is in use.
func Sweep(ctx context.Context, client *object.Client, holder string, prefixes ...string) error {
	all, err := client.List(ctx, gvr.Lease, v1.SystemNamespace, "")
	if err != nil {
		return err
	}
	var failures []error
	for _, o := range all {
		var live coordinationv1.Lease
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(o.GetName(), prefix) }) ||
			object.Into(o, &live) != nil || live.Spec.RenewTime == nil || time.Since(live.Spec.RenewTime.Time) < durationOf(&live) {
			continue
		}
		// A holder that is alive keeps Acquire waiting.
		waiting, cancel := context.WithTimeout(ctx, 2*durationOf(&live)+time.Second)
		held, err := Acquire(waiting, client, Options{Name: live.Name, Holder: holder, Yield: true})
		if err == nil {
			err = held.End()
		}
		if !errors.Is(err, ErrBusy) && waiting.Err() == nil {
			failures = append(failures, err)
		}
		cancel()
	}
	return errors.Join(failures...)
}
