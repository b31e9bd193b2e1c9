package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/job"
	"slipway.dev/slipway/pkg/object"
)

// Test runs one of the bundle's tests, once for each value of run, and returns why it failed, or "". An error means that
// the outcome is unknown. The Job is in no inventory: it expires.
func (p *Prepared) Test(ctx context.Context, name, run string) (failure string, _ error) {
	bundle := p.desired.bundle
	if err := checkTests(bundle, name); err != nil {
		return err.Error(), nil
	}
	test, err := job.New(bundle.Tests[name], run)
	if err != nil {
		return "", err
	}
	why, err := test.Outcome(ctx, p.scope.client, p.scope.owner)
	switch ref := test.Ref(); {
	case (object.IsRefusal(err) || problem.Is(err)) && bundle.Sensitive:
		return fmt.Sprintf("%s was refused, for a reason that is not shown because the bundle has secret input", ref), nil
	case object.IsRefusal(err) || problem.Is(err):
		return err.Error(), nil
	case why != "":
		return fmt.Sprintf("%s; in the cluster, see kubectl logs -n %s job/%s", why, ref.Namespace, ref.Name), nil
	}
	return "", err
}

// checkTests returns a problem for each name that is not one of the bundle's tests.
func checkTests(bundle *platform.Bundle, names ...string) error {
	var problems []error
	for _, name := range names {
		if bundle.Tests[name] == nil {
			problems = append(problems, problem.New("a check names the test %q, which is not under tests in the platform's bundle%s",
				name, problem.Suggest(name, slices.Sorted(maps.Keys(bundle.Tests)))))
		}
	}
	return errors.Join(problems...)
}
