package release_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/action"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/internal/base/bounded"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/release/releasetest"
)

// umbrella is a chart with each feature that Helm treats specially when it makes a revision.
var umbrella = map[string]string{
	"Chart.yaml": `{apiVersion: v2, name: app, version: 1.0.0, kubeVersion: ">=1.20.0-0", dependencies: [
  {name: sub, version: 1.0.0, alias: one, import-values: [{child: shared, parent: imported}]},
  {name: sub, version: 1.0.0, alias: two, condition: two.enabled}]}`,
	"values.yaml":            "{two: {enabled: false}, global: {a: 1}, empty: [], none: {}, big: 1000000, dropped: x}",
	"values.schema.json":     `{"type": "object"}`,
	"files/a.txt":            "file",
	"templates/NOTES.txt":    "revision {{ .Release.Revision }}",
	"templates/_helpers.tpl": `{{ define "seen" }}{{ toJson (list .Values .Release .Template .Chart .Capabilities.KubeVersion (.Files.Get "files/a.txt")) }}{{ end }}`,
	"templates/a.yaml": releasetest.ConfigMap("app") + `data:
  seen: {{ include "seen" . | quote }}
  types: {{ printf "%T %v" .Values.big .Values.big }}{{ $_ := set .Values "changed" true }}
  found: {{ (lookup "v1" "Namespace" "" .Release.Namespace).metadata.uid }}`,
	"templates/hook.yaml":            `{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: "2"}}}`,
	"charts/sub/Chart.yaml":          "{apiVersion: v2, name: sub, version: 1.0.0}",
	"charts/sub/values.yaml":         "shared: {b: 2}",
	"charts/sub/templates/NOTES.txt": "not shown",
	"charts/sub/templates/a.yaml":    `{apiVersion: v1, kind: ServiceAccount, metadata: {name: {{ .Chart.Name }}}}`,
}

func TestARevisionHoldsWhatHelmItselfWouldStore(t *testing.T) {
	b := newBench(t)
	flags := &genericclioptions.ConfigFlags{Namespace: &b.Namespace, CacheDir: new(t.TempDir()), APIServer: &b.Cluster.Config.Host, KubeConfig: new("/dev/null")}
	flags.WrapConfigFn = func(*rest.Config) *rest.Config { return rest.CopyConfig(b.Cluster.Config) }
	helm := action.NewConfiguration()
	require.NoError(t, helm.Init(flags, b.Namespace, "secret"))
	b.Chart = b.Repo.Add(t, "app", "1.0.0", umbrella)
	load := func() *helmchart.Chart {
		c, err := new(chart.Fetcher).Load(t.Context(), b.Chart)
		require.NoError(t, err)
		return c
	}
	content := func(revision any, err error) string {
		require.NoError(t, err)
		r := revision.(*helmrelease.Release)
		data, err := json.Marshal([]any{r.Version, r.Chart, r.Config, r.Manifest, r.Hooks, r.Info.Notes})
		require.NoError(t, err)
		return string(data)
	}

	install := action.NewInstall(helm)
	install.ReleaseName, install.Namespace, install.DryRunStrategy, install.DisableOpenAPIValidation = "app", b.Namespace, action.DryRunServer, true
	want := content(install.Run(load(), values{"first": 1.5, "dropped": nil}))
	b.apply(b.Release(values{"first": 1.5, "dropped": nil}))
	assert.Equal(t, want, content(helm.Releases.Last("app")))

	for _, preserve := range []bool{true, false} {
		upgrade := action.NewUpgrade(helm)
		upgrade.Namespace, upgrade.DryRunStrategy, upgrade.DisableOpenAPIValidation = b.Namespace, action.DryRunServer, true
		upgrade.ReuseValues, upgrade.ResetValues = preserve, !preserve
		want = content(upgrade.Run("app", load(), values{"two": values{"enabled": preserve}}))
		next := b.Release(values{"two": values{"enabled": preserve}}, "upgrade: {}")
		next.Spec.Upgrade.PreserveValues = preserve
		b.apply(next)
		assert.Equal(t, want, content(helm.Releases.Last("app")))
	}
}

func TestAChartPastALimitIsBadInputAndChangesNothing(t *testing.T) {
	b := newBench(t)
	b.Chart = b.Repo.Add(t, "app", "1.0.0", map[string]string{
		"templates/a.yaml":      releasetest.ConfigMap("other"),
		"templates/banner.yaml": releasetest.ConfigMap("app") + `data: {message: {{ tpl .Values.banner . | quote }}} # {{ lookup "v1" "Namespace" "" "none" }}`,
	})
	b.apply(b.Release(values{"banner": "hello"}))

	endless := b.Release(values{"banner": "Welcome to {{ tpl .Values.banner . }}"})
	err := b.engine().Check(t.Context(), endless)
	assert.ErrorContains(t, err, "app/templates/banner.yaml: it ")
	assert.True(t, problem.Is(err), err)
	err = b.engine().Apply(t.Context(), endless)
	assert.ErrorAs(t, err, new(*bounded.LimitError))
	assert.True(t, problem.Is(err), err)
	assert.Equal(t, []string{"1 deployed"}, b.History())
	assert.Equal(t, "hello", b.Said())
}
