package cluster

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
)

// checkLasts is how long a check of the workload side stands. Its objects can change under any check, so this only
// needs to be as short as a check itself may take.
const checkLasts = 10 * time.Second

// Checked says what a Check saw of a cluster that answered, so that a run which follows at once need not repeat it.
type Checked struct {
	at       time.Time
	record   *v1.WorkloadCluster
	state    state
	secrets  map[string]string
	consents []consent.Use
}

// Check runs every check that a run would make before its first write, on a record that need not be stored. The
// result, which may be nil, is for Options.Checked.
func (e *Engine) Check(ctx context.Context, record *v1.WorkloadCluster, sources Sources, options Options) (*Checked, error) {
	if record.Spec.Suspend {
		return nil, nil // Suspending is what people do when all else is broken.
	}
	r, err := e.newRun(record, options, unfenced)
	if err != nil {
		return nil, err
	}
	defer r.close()
	ctx = r.consents.Attach(ctx)
	if err := r.prepare(ctx, sources); err != nil || r.workload == nil {
		return nil, err
	}
	checked := &Checked{record: r.record, state: r.found, secrets: r.secrets.versions()}
	if _, err := r.workload.Check(ctx); err != nil {
		return nil, err
	}
	checked.at, checked.consents = time.Now(), r.consents.Uses(&record.Spec)
	return checked, nil
}

// covers reports whether a prepared run has the inputs that were checked.
func (c *Checked) covers(r *run) bool {
	return c != nil && time.Since(c.at) < checkLasts && keyOf(c.record) == keyOf(r.record) &&
		equality.Semantic.DeepEqual(c.record.Spec, r.record.Spec) && maps.Equal(c.record.Labels, r.record.Labels) &&
		equality.Semantic.DeepEqual(c.state, r.found) && maps.Equal(c.secrets, r.secrets.versions())
}
