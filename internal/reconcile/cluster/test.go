package cluster

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
)

// Test runs one of the tests of a record's platform in its cluster, once for each value of run. It returns why the test
// failed, or "" if it passed. An error means that the outcome is unknown. It needs no Lease, since no step owns the Job.
func (e *Engine) Test(ctx context.Context, key types.NamespacedName, name, run string) (failure string, _ error) {
	record, err := e.Get(ctx, key)
	if err != nil {
		return "", err
	}
	s, err := e.newScope(record, Options{}, unfenced)
	if err != nil {
		return "", err
	}
	defer s.close()
	p, err := prepare(ctx, s, Sources{})
	if err != nil {
		return "", err
	}
	if p.platform.workload == nil {
		if err := s.api.connect(ctx); err != nil {
			return "", err
		}
		if err := p.platform.render(ctx); err != nil {
			return "", err
		}
	}
	return p.platform.workload.Test(ctx, name, run)
}
