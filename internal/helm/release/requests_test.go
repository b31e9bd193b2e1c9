package release_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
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
