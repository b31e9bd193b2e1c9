package release

import (
	"context"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmaction "helm.sh/helm/v4/pkg/action"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

// runTests runs Helm's test. The newest revision must be deployed.
//
// It runs the test hooks that the spec selects, and records their results in that revision.
func runTests(ctx context.Context, t target) error {
	last, err := t.history.last()
	if err != nil {
		return err
	}
	kube := newKubeClient(ctx, t)
	kube.method.serverSide, kube.forTests = usesServerSideApply(helmv2.ServerSideApplyAuto, last), true

	helm := helmaction.NewReleaseTesting(kube.helmConfig())
	helm.Namespace = last.Namespace
	helm.Timeout = t.timeout(t.policy().GetTest().Timeout)
	helm.Filters[helmaction.IncludeNameFilter], helm.Filters[helmaction.ExcludeNameFilter] = t.testFilters()
	_, cleanUp, err := helm.Run(last.Name)
	return joinOnce(err, cleanUp())
}

// needsTests reports whether the spec selects tests that have not passed on a revision.
func (r Release) needsTests(revision *helmrelease.Release) bool {
	needed := false
	for _, hook := range revision.Hooks {
		if !r.selectsTest(hook) {
			continue
		}
		if hook.LastRun.Phase == helmrelease.HookPhaseFailed {
			return !r.ignoresTestFailures(revision.Version) // Helm stops at the first failure, so the rest never ran.
		}
		needed = needed || hook.LastRun.Phase != helmrelease.HookPhaseSucceeded
	}
	return needed
}

// selectsTest reports whether a hook is a test that the spec enables.
func (r Release) selectsTest(hook *helmrelease.Hook) bool {
	include, exclude := r.testFilters()
	return r.policy().GetTest().Enable && slices.Contains(hook.Events, helmrelease.HookTest) &&
		!slices.Contains(exclude, hook.Name) && (len(include) == 0 || slices.Contains(include, hook.Name))
}

func (r Release) testFilters() (include, exclude []string) {
	for _, filter := range r.policy().GetTest().GetFilters() {
		if filter.Exclude {
			exclude = append(exclude, filter.Name)
		} else {
			include = append(include, filter.Name)
		}
	}
	return include, exclude
}

func (r Release) ignoresTestFailures(revision int) bool {
	spec := r.policy().GetUpgrade().GetRemediation()
	if revision == 1 {
		spec = r.policy().GetInstall().GetRemediation()
	}
	return spec.MustIgnoreTestFailures(r.policy().GetTest().IgnoreFailures)
}
