package release_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/test/harness"
)

// Real charts have defaulted, normalised and empty fields, none of which is drift.
func TestASecondApplyOfARealChartNeedsNoDryRun(t *testing.T) {
	corpus, b := harness.Corpus(t), newBench(t)
	archive, _, _, err := chart.Pack(os.DirFS(filepath.Join(corpus, "charts", "cert-manager")))
	require.NoError(t, err)
	b.Chart, err = chart.Push(t.Context(), b.Repo.Source, archive)
	require.NoError(t, err)
	r := b.Release(values{"crds": values{"enabled": true}})
	assert.Contains(t, releasetest.Summary(b.plan(r)), "Create CustomResourceDefinition issuers.cert-manager.io")
	b.apply(r)

	b.Requests()
	b.apply(r)
	assert.Empty(t, slices.DeleteFunc(b.Requests(), func(request string) bool { return strings.HasPrefix(request, "GET") }))
	require.NoError(t, b.engine().Remove(t.Context(), r.Ref()))
}
