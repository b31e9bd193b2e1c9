package release_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func reads(requests []string, of string) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return !strings.HasPrefix(r, "GET") || !strings.Contains(r, of) }))
}

func TestCheckingManyNewReleasesTakesFewReadsAndMissesNothing(t *testing.T) {
	b := newBench(t)
	named := func(name string) release.Release {
		r := b.Release(nil)
		r.Name, r.Spec.ReleaseName = name, name
		return r
	}
	b.apply(named("installed"), otherRecord)
	b.Create(releasetest.ConfigMap("taken"))
	engine := b.engine(func(o *release.Options) { o.ChecksFirst = true })
	b.Requests()
	for i := range 30 {
		require.NoError(t, engine.Check(t.Context(), named(fmt.Sprint("new-", i))))
	}
	requests := b.Requests()
	for _, kind := range []string{"/secrets", "/configmaps", "/deployments"} {
		assert.Equal(t, 9, reads(requests, kind), "eight reads and one list of %s", kind)
	}
	assert.ErrorContains(t, engine.Check(t.Context(), named("installed")), "installed for another record")
	assert.ErrorContains(t, engine.Check(t.Context(), named("taken")), "ConfigMap "+b.Namespace+"/taken exists and was not made by Slipway")

	b.Create(releasetest.ConfigMap("new-0"))
	assert.ErrorContains(t, engine.Apply(t.Context(), named("new-0")), "was not made by Slipway", "an install trusted the lists")
}

func TestAnInstallReadsEachObjectOnce(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	requests := b.Requests()
	assert.Equal(t, 1, reads(requests, "/configmaps/app"))
	assert.Equal(t, 1, reads(requests, "/deployments/app"))
}

func TestApplyTakesTheChecksRenderOnlyWhileItsLookupsHold(t *testing.T) {
	b := newBench(t)
	b.Chart = b.Repo.Add(t, "app", "1.1.0", releasetest.App(map[string]string{"templates/rendered.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: rendered}, data: {
  key: "{{ randAlpha 20 }}", found: "{{ not (empty (lookup "v1" "ConfigMap" .Release.Namespace "earlier")) }}"}}`}))
	r := b.Release(nil)
	var err error
	charts := chart.NewFetcher()
	r.Chart, err = charts.Resolve(t.Context(), r.Chart)
	require.NoError(t, err)
	// install returns the key that a plan has shown, and the one that was installed.
	install := func(between func()) (planned, installed any) {
		engine := b.engine(func(o *release.Options) { o.ChecksFirst, o.Charts = true, charts })
		changes, err := engine.Plan(t.Context(), r)
		require.NoError(t, err)
		i := slices.IndexFunc(changes, func(c object.Change) bool { return c.Ref.Name == "rendered" })
		planned = changes[i].After.Object["data"].(map[string]any)["key"]
		between()
		require.NoError(t, engine.Apply(t.Context(), r))
		return planned, b.Field(gvr.ConfigMap, "rendered", "data.key")
	}
	planned, first := install(func() {})
	assert.Equal(t, planned, first)

	require.NoError(t, b.engine().Remove(t.Context(), r.Ref()))
	planned, second := install(func() { b.Create(releasetest.ConfigMap("earlier")) })
	assert.NotEqual(t, first, planned, "another run, which shares the Fetcher, must generate a key of its own")
	assert.NotEqual(t, planned, second)
	assert.Equal(t, "true", b.Field(gvr.ConfigMap, "rendered", "data.found"))
}
