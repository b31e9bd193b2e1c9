package release_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

var (
	with       = releasetest.With
	deployment = releasetest.Deployment
)

// eachMethod runs a test with server-side apply on and off.
func eachMethod(t *testing.T, test func(t *testing.T, b bench, policy string)) {
	t.Parallel()
	for name, policy := range map[string]string{"server-side": "", "client-side": releasetest.ClientSide} {
		t.Run(name, func(t *testing.T) { test(t, newBench(t), policy) })
	}
}

// refuses checks that Plan and Apply give the same bad input, and that Apply writes only its Event. It returns the message.
func (b bench) refuses(r release.Release) string {
	b.T.Helper()
	_, planErr := b.engine().Plan(b.T.Context(), r)
	require.True(b.T, problem.Is(planErr), "%v", planErr)
	b.Requests()
	err := b.engine().Apply(b.T.Context(), r)
	require.True(b.T, problem.Is(err), "%v", err)
	assert.ErrorContains(b.T, err, strings.TrimPrefix(planErr.Error(), "release "+b.Namespace+"/app: "))
	for _, write := range b.Writes() {
		assert.Contains(b.T, write, "/events")
	}
	return err.Error()
}

func job(image string) string {
	return "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate}\nspec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: '" + image + "'}]}}}"
}

func TestAMisspeltFieldIsRefusedBeforeAnyObjectChanges(t *testing.T) {
	eachMethod(t, func(t *testing.T, b bench, policy string) {
		bad := b.Release(values{"data": values{"message": "new"}, "extra": []string{deployment("replcias: 1,", "")}}, policy)
		assert.Contains(t, b.refuses(bad), "replcias")

		b.apply(b.Release(with(deployment("replicas: 1,", "")), policy))
		assert.Contains(t, b.refuses(bad), "replcias")
		assert.ErrorContains(t, b.engine().Check(t.Context(), bad), "replcias")

		hook := strings.Replace(releasetest.Hook("late", "post-upgrade", "good"), "backoffLimit", "backofLimit", 1)
		assert.Contains(t, b.refuses(b.Release(with(hook), policy)), "backofLimit")
	})
}

func TestACustomResourceIsTriedAgainstTheChartsNewCRD(t *testing.T) {
	b := newBench(t)
	group := b.Namespace + ".example.com"
	at := func(version, spec string, fields ...string) release.Release {
		r := b.Release(with(releasetest.Widget(group, spec)))
		r.Chart = b.Repo.Add(t, "app", version, releasetest.App(map[string]string{"crds/widget.yaml": releasetest.CRD(group, fields...)}))
		return r
	}
	assert.Contains(t, b.refuses(at("1.1.0", "{sise: big}", "size")), "spec.sise: unknown field")
	b.apply(at("1.2.0", "{size: big}", "size"))
	assert.Contains(t, b.refuses(at("1.3.0", "{size: big, colur: red}", "size", "colour")), "spec.colur: unknown field")
	b.apply(at("1.4.0", "{size: big, colour: red}", "size", "colour"))
	assert.Contains(t, b.refuses(at("1.5.0", "{size: 3}", "size", "colour")), "spec.size")
}

func TestAReleaseThatHelmCannotStoreIsRefused(t *testing.T) {
	b := newBench(t)
	var filler strings.Builder
	for filler.Len() < 1_500_000 {
		filler.WriteString(rand.Text())
	}
	r := b.Release(nil)
	r.Chart = b.Repo.Add(t, "app", "2.0.0", releasetest.App(map[string]string{"filler.txt": filler.String()}))
	assert.Contains(t, b.refuses(r), "is over the limit of 1 MiB for Helm's Secret")
	assert.ErrorContains(t, b.engine().Check(t.Context(), r), ".helmignore")
}

func TestAnImmutableFieldIsNamedInOneShortLine(t *testing.T) {
	eachMethod(t, func(t *testing.T, b bench, policy string) {
		b.apply(b.Release(with(job("a:1")), policy))
		changed := b.Release(with(job("a:2")), policy)
		assert.Equal(t, "release "+b.Namespace+"/app: upgrade failed: spec.template: field is immutable in Job "+b.Namespace+
			"/migrate; give the object a new name, or delete it first, by hand or in a migration", b.refuses(changed))

		changed.MayPassLater = func(ref object.Ref, _ error) bool { return ref.Name == "migrate" }
		assert.Contains(t, releasetest.Summary(b.plan(changed)), "Unchecked Job migrate", "a migration may delete it")
		hooked := b.Release(with(job("a:2"), releasetest.Hook("cleanup", "pre-upgrade", "good")), policy)
		assert.Contains(t, releasetest.Summary(b.plan(hooked)), "Unchecked Job migrate", "so may a hook")
	})
}

func TestAJobNamedAfterTheRevisionIsPlannedUnderItsRealName(t *testing.T) {
	b := newBench(t)
	manifest := strings.Replace(job("a:{{ .Values.data.message }}"), "migrate", `"migrate-{{ .Release.Revision }}"`, 1)
	b.Chart = b.Repo.Add(t, "app", "2.0.0", releasetest.App(map[string]string{"templates/job.yaml": manifest}))
	b.apply(b.Release(nil))
	assert.Subset(t, releasetest.Summary(b.plan(b.Release(message("new")))), []string{"Create Job migrate-2", "Delete Job migrate-1"})
	b.apply(b.Release(message("new")))
	assert.NotNil(t, b.Find(gvr.Job, "migrate-2"))
}

func TestLargeIntegersPrintAsTypedUnlessTheChartNeedsAFloat(t *testing.T) {
	b := newBench(t)
	b.Chart = b.Repo.Add(t, "app", "2.0.0", releasetest.App(map[string]string{"templates/limit.yaml": releasetest.FloatTemplate}))
	b.apply(b.Release(values{"maxBytes": 1048576, "data": values{"message": 1000000}}))
	assert.Equal(t, "1048576", b.Field(gvr.ConfigMap, "limit", "data.maxBytes"))
	assert.Equal(t, "1000000", b.Said())
}
