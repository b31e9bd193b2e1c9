package rancher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rancher/kontainer-engine/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

// cleanupTimeout bounds one call's work inside a cluster that is being removed. If that is not enough, the machines and
// the record stay, and the record's status says what it waits for.
const cleanupTimeout = time.Minute

// Remove fails only if the machines' deletion could not be started. Rancher forgets a cluster after four quick
// failures, so returning an error would not make it wait.
func (a *adapter) Remove(ctx context.Context, info *types.ClusterInfo) error {
	m, err := readMetadata(info)
	if err != nil || m.ClusterID == "" {
		return err
	}
	s, err := a.open(m)
	if err != nil {
		return err
	}
	defer s.close()
	record, err := s.find(ctx)
	switch {
	case errors.Is(err, errGone) || err == nil && record == nil:
		return nil
	case err != nil:
		return err
	case record.Spec.DeletionPolicy == v1.DeletionProtect:
		protected := fmt.Errorf(`an administrator has protected the record %s, so its machines stay; remove them with "slipway delete"`, keyOf(record))
		return errors.Join(protected, s.revokeAccess(ctx, record))
	}

	key := keyOf(record)
	options := driver.RunOptions{NoWait: true, CleanupTimeout: cleanupTimeout, Progress: func(event driver.Event) { a.logStep(key, event) }}
	starting, cancel := context.WithTimeout(ctx, cleanupTimeout+storeTimeout)
	defer cancel()
	if err := s.driver.Remove(starting, key, options); err != nil {
		return err
	}
	// A new cluster may have the name by now, so wait with a call that cannot start another deletion.
	waiting, cancel := context.WithTimeout(ctx, m.waitTimeout())
	defer cancel()
	options.NoWait = false
	if _, err := s.driver.Converge(waiting, key, options); err != nil {
		a.log.Warn(`the machines are being deleted; the operator or "slipway delete" finishes the removal`, "cluster", key.String(), "state", err)
	}
	return nil
}
