package release

import (
	"log"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"slipway.dev/slipway/internal/helm/chart"
)

func TestPreservedValuesMergeAsInHelmAndAreNeverLogged(t *testing.T) {
	var logged strings.Builder
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	merge := func(defaults, values map[string]any) []map[string]any {
		c := &helmchart.Chart{Metadata: &helmchart.Metadata{Name: "app"}, Values: chart.CopyValues(defaults)}
		overChart, err := util.CoalesceValues(c, values)
		require.NoError(t, err)
		return []map[string]any{overChart, util.CoalesceTables(chart.CopyValues(values), chart.CopyValues(defaults))}
	}

	shapes := []any{nil, "hunter2", map[string]any{}, map[string]any{"k": "hunter2"}, map[string]any{"k": nil}, map[string]any{"k": map[string]any{"j": "hunter2"}}}
	helmLogs := 0
	for _, old := range shapes {
		for _, given := range shapes {
			defaults, values := map[string]any{"a": old, "kept": 1}, map[string]any{"a": given}
			want := merge(defaults, values)
			helmLogs += strings.Count(logged.String(), "hunter2")
			logged.Reset()
			assert.Equal(t, want, merge(withoutConflicts(defaults, values), values), "%v under %v", old, given)
			assert.Empty(t, logged.String(), "%v under %v", old, given)
		}
	}
	assert.Positive(t, helmLogs, "Helm no longer logs conflicts, so withoutConflicts can go")
}
