package operator

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func promtool(t *testing.T, args ...string) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("this needs Prometheus's promtool on PATH")
	}
	output, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestTheAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "test", "rules", "testdata/alerts_test.yaml")
}

func TestTheChartsRulesAndDashboardAskForMetricsThatExist(t *testing.T) {
	objects, err := Manifests(map[string]any{"monitoring": map[string]any{"prometheusRule": true, "dashboard": true, "labels": map[string]any{"release": "ours"}}})
	require.NoError(t, err)
	var groups []any
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	for _, o := range objects {
		if o.GetKind() == "PrometheusRule" {
			groups, _, _ = unstructured.NestedSlice(o.Object, "spec", "groups")
			assert.Equal(t, "ours", o.GetLabels()["release"])
		} else if o.GetLabels()["grafana_dashboard"] == "1" {
			text, _, _ := unstructured.NestedString(o.Object, "data", "slipway.json")
			require.NoError(t, json.Unmarshal([]byte(text), &dashboard))
		}
	}
	require.NotEmpty(t, groups)
	require.NotEmpty(t, dashboard.Panels)
	var queries []any
	for _, panel := range dashboard.Panels {
		queries = append(queries, map[string]any{"record": "panel", "expr": panel.Targets[0].Expr})
	}
	rules, err := json.Marshal(map[string]any{"groups": append(groups, map[string]any{"name": "dashboard", "rules": queries})})
	require.NoError(t, err)

	descriptions, described := make(chan *prometheus.Desc, 100), ""
	newMetrics("", nil, nil, nil).Describe(descriptions)
	close(descriptions)
	for description := range descriptions {
		described += description.String()
	}
	for _, name := range regexp.MustCompile(`slipway_\w+`).FindAllString(string(rules), -1) {
		assert.Contains(t, described, `"`+strings.TrimSuffix(name, "_bucket")+`"`)
	}
	file := filepath.Join(t.TempDir(), "rules.json")
	require.NoError(t, os.WriteFile(file, rules, 0o600))
	promtool(t, "check", "rules", file)
}

func TestBadInputHidesNoOutageFromTheAlerts(t *testing.T) {
	record := &v1.WorkloadCluster{Status: v1.WorkloadClusterStatus{Failure: &v1.Failure{Attempts: 1}, Conditions: []metav1.Condition{
		{Type: v1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1.ReasonInvalid},
		{Type: v1.ConditionHealthy, Status: metav1.ConditionFalse, Reason: v1.ReasonDegraded},
	}}}
	assert.Equal(t, []string{v1.ReasonInvalid, v1.ReasonFailed, v1.ReasonDegraded}, notReadyReasons(record))
}
