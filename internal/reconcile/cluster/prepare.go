package cluster

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
)

// checkValidity is how long a run may rely on a Check. Objects can also change while a check runs, so a limit below the
// duration of a check would add no safety.
const checkValidity = 10 * time.Second

// prepared is a record that has been rendered and checked. Plans and applies both start from it, so they cannot disagree.
type prepared struct {
	state *recordState
	// machines is nil for an existing cluster.
	machines *machinesPhase
	platform *platformPhase
	register registerPhase
}

// prepare checks all that can be checked now, and writes nothing but a move's target. When it fails it still returns the phases
// that it has, because repair needs them. If p.state is not nil, then neither is p.platform.
func prepare(ctx context.Context, s *scope, sources Sources) (p prepared, _ error) {
	var desired *capi.Desired
	var loaded *platform.Platform
	errs := concurrently(
		func() (err error) { p.state, err = loadStateToApply(ctx, s); return err },
		func() (err error) { desired, err = desiredMachines(ctx, s, sources.Template); return err },
		func() (err error) { loaded, err = loadPlatform(ctx, s, sources.Platform); return err },
	)
	stateErr, machinesErr, platformErr := errs[0], errs[1], errs[2]
	p.platform = &platformPhase{
		scope: s, state: p.state, platform: loaded, setsVersion: setsVersion(s.record, desired), untrusted: sources.Untrusted,
	}
	p.register = registerPhase{scope: s, state: p.state}
	if stateErr != nil {
		return p, stateErr
	}
	errs = concurrently(func() (err error) {
		if desired == nil {
			return machinesErr
		}
		p.machines, err = prepareMachines(ctx, s, p.state, desired)
		return err
	}, func() error {
		if platformErr != nil {
			return platformErr
		}
		return p.platform.prepare(ctx, desired)
	})
	return p, errors.Join(append(errs, p.register.registrar().Check())...)
}

// concurrently runs the functions at once, and returns their errors in order. A panic becomes an error.
func concurrently(parts ...func() error) []error {
	errs := make([]error, len(parts))
	var all sync.WaitGroup
	for i, part := range parts {
		all.Go(func() {
			defer problem.Recover(&errs[i])
			errs[i] = part()
		})
	}
	all.Wait()
	return errs
}

// CheckReceipt is the input of a successful Check on a running cluster. A run that follows at once need not repeat it.
type CheckReceipt struct {
	at       time.Time
	record   *v1.WorkloadCluster
	state    state
	secrets  map[string]string
	consents []consent.Use
}

// Check runs every check that a run would make before its first write, on a record that need not be stored. The
// result, which may be nil, is for Options.Checked.
func (e *Engine) Check(ctx context.Context, record *v1.WorkloadCluster, sources Sources, options Options) (*CheckReceipt, error) {
	if record.Spec.Suspend {
		return nil, nil // A user must be able to suspend a record that fails its checks.
	}
	record, err := withCurrentAssignment(ctx, e.Admin, record)
	if err != nil {
		return nil, err
	}
	s, err := e.newScope(record, options, unfenced)
	if err != nil {
		return nil, err
	}
	defer s.close()
	ctx = s.consents.Attach(ctx)
	p, err := prepare(ctx, s, sources)
	if err != nil || p.platform.workload == nil {
		return nil, err
	}
	if _, err := p.platform.workload.Check(ctx); err != nil {
		return nil, err
	}
	return &CheckReceipt{
		at: time.Now(), record: s.record, state: p.state.found, secrets: s.secrets.versions(), consents: s.consents.Uses(&record.Spec),
	}, nil
}

// covers reports whether a prepared run has the input that was checked.
func (c *CheckReceipt) covers(s *scope, found state) bool {
	return c != nil && time.Since(c.at) < checkValidity && keyOf(c.record) == keyOf(s.record) &&
		equality.Semantic.DeepEqual(c.record.Spec, s.record.Spec) && maps.Equal(c.record.Labels, s.record.Labels) &&
		equality.Semantic.DeepEqual(c.state, found) && maps.Equal(c.secrets, s.secrets.versions())
}
