package flux_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// countOwned counts the test's objects of a kind that a Delivery wrote, except those being deleted.
func (b bench) countOwned(kind schema.GroupVersionKind) (count int) {
	all, err := b.Client.List(b.T.Context(), kind, "", "slipway.dev/delivery")
	require.NoError(b.T, err)
	for _, o := range all {
		if object.OwnedBy(o, b.Namespace) && o.GetDeletionTimestamp() == nil {
			count++
		}
	}
	return count
}

func TestFluxInstallsUpgradesAndRemovesFromPrivateRepositories(t *testing.T) {
	for name, isOCI := range map[string]bool{"HTTP": false, "OCI": true} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, charttest.Options{OCI: isOCI, Private: true})
			first := b.Release(message("one"))
			assert.Equal(t, []string{"Create Release app", "Create ConfigMap app", "Create Deployment app"}, b.plan(first)[:3])
			b.apply(first)
			assert.EqualValues(t, 1, b.Field(gvr.Deployment, "app", "status.availableReplicas"))
			b.requireInSync(first)

			b.Chart = b.Repo.Add(t, "app", "1.1.0", releasetest.App(nil))
			second := b.Release(message("two"))
			assert.Equal(t, []string{"Update Release app", "Update ConfigMap app", "Update Deployment app", "Update HelmRelease app"}, b.plan(second))
			b.apply(second)
			assert.Equal(t, "two", b.Said())
			assert.Equal(t, []string{"1 superseded", "2 deployed"}, b.History())
			require.NoError(t, b.delivery().Prune(t.Context(), nil))
			assert.Equal(t, 1, b.countOwned(helmChart))
			b.Repo.Down.Store(true)
			b.requireInSync(second)

			require.NoError(t, b.delivery().Remove(t.Context(), second.Ref()))
			require.NoError(t, b.delivery().Prune(t.Context(), nil))
			assert.Nil(t, b.Find(gvr.Deployment, "app"))
			assert.Empty(t, b.History())
			assert.Zero(t, b.countOwned(helmRelease)+b.countOwned(helmChart)+b.countOwned(helmRepository)+b.countOwned(gvr.Secret))
		})
	}
}

func TestFluxIsNotGivenAChartThatItCannotFetch(t *testing.T) {
	b := newBench(t, charttest.Options{Private: true})
	b.apply(b.Release(message("one")))
	b.Chart = b.Repo.Add(t, "app", "1.1.0", releasetest.App(nil))
	second := b.Release(message("two"))

	// Slipway has the chart already, so only Flux's fetch fails.
	d := b.delivery()
	require.NoError(t, d.Check(t.Context(), second))
	unlocked := second
	unlocked.Chart.Digest = ""
	require.NoError(t, d.Check(t.Context(), unlocked))
	b.Repo.Down.Store(true)
	err := d.Apply(t.Context(), second)
	assert.ErrorContains(t, err, "HelmRepository")
	assert.ErrorContains(t, err, b.Repo.Source.URL)
	assert.Equal(t, "one", b.Said())
	b.Repo.Down.Store(false)

	b.Repo.Add(t, "app", "1.1.0", releasetest.App(map[string]string{"swapped": ""}))
	assert.ErrorContains(t, b.delivery().Apply(t.Context(), second), "not the locked")

	b.Repo.Add(t, "app", "1.1.0", releasetest.App(nil))
	b.apply(second)
	assert.Equal(t, "two", b.Said())
}

func TestFluxRefreshesItsSourcesForANewPlatformVersion(t *testing.T) {
	b := newBench(t, charttest.Options{})
	b.apply(b.Release(nil))
	before := b.Repo.Requests.Load()
	b.apply(b.Release(nil), func(o *flux.Options) { o.Revision = "base 1.1.0" })
	require.Eventually(t, func() bool { return b.Repo.Requests.Load() > before }, releasetest.Timeout, 50*time.Millisecond)
	assert.Equal(t, []string{"1 deployed"}, b.History())
}

func TestFluxGetsSensitiveValuesFromASecret(t *testing.T) {
	b := newBench(t, oci)
	b.Create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: more}, data: {values.yaml: "data: {message: lost, other: more}", single: single}}`)
	for _, password := range []string{"marker \"one\" $\\#{{\n---", "marker two"} {
		r := b.Release(message(password), "valuesFrom: [{kind: ConfigMap, name: more, valuesKey: single, targetPath: data.single}, {kind: ConfigMap, name: more}]")
		r.Sensitive = true
		b.apply(r)
		assert.Equal(t, values{"message": password, "other": "more", "single": "single"}, b.Field(gvr.ConfigMap, "app", "data"))
		shown := fmt.Sprint(b.Find(helmRelease, "app"))
		assert.NotContains(t, shown, "marker")
		assert.NotContains(t, shown, base64.StdEncoding.EncodeToString([]byte("marker")))
		require.NoError(t, b.delivery().Prune(t.Context(), nil))
		assert.Equal(t, 1, b.countOwned(gvr.Secret))
		b.requireInSync(r)
	}
}

func TestFluxReportsAFailureAtOnceAndRetriesOnTheNextApply(t *testing.T) {
	b := newBench(t, oci)
	b.Chart = b.Repo.Add(t, "app", "1.0.0", releasetest.App(map[string]string{
		"templates/gated.yaml": `{{ if .Values.gated }}{apiVersion: v1, kind: ConfigMap, metadata: {name: gated, namespace: {{ .Values.gated }}}}{{ end }}`,
	}))
	b.apply(b.Release(message("one")))
	gated := b.Release(values{"gated": b.Namespace + "-later"})
	for range 2 {
		assert.ErrorContains(t, b.delivery().Apply(t.Context(), gated), b.Namespace+`-later" not found`)
	}
	b.Create(releasetest.Namespace(b.Namespace + "-later"))
	b.apply(gated)
	b.requireInSync(gated)

	endless := b.Release(values{"extra": []string{releasetest.Hook("check", "pre-upgrade", "broken")}}, "upgrade: {remediation: {retries: -1}}")
	assert.ErrorContains(t, b.delivery().Apply(t.Context(), endless), "pre-upgrade hooks failed")
	b.apply(b.Release(message("mended")))
	assert.Equal(t, "mended", b.Said())
}

func TestFluxDoesNotWaitOutABrokenReleasesTimeout(t *testing.T) {
	b := newBench(t, oci)
	b.apply(b.Release(nil))
	client := b.delivery()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- client.Apply(ctx, b.Release(values{"tag": "broken"}, "timeout: 1h")) }()
	b.AwaitRevision("2 pending-upgrade")
	cancel()
	require.ErrorIs(t, <-ended, context.Canceled)

	b.apply(b.Release(message("mended")))
	assert.Equal(t, "mended", b.Said())
}

func TestFluxRepairsDriftWhenSlipwayApplies(t *testing.T) {
	b := newBench(t, oci)
	r := b.Release(nil, "interval: 1h")
	b.apply(r)
	b.reconcileNow("app") // A reconciliation that is still queued would repair the drift by itself.
	b.Delete(gvr.ConfigMap, "app")
	assert.Equal(t, []string{"Create ConfigMap app"}, b.plan(r))
	b.apply(r)
	assert.Equal(t, "default", b.Said())
	assert.Equal(t, []string{"1 deployed"}, b.History())
}

func TestFluxNeverDeletesCRDsNamespacesOrVolumes(t *testing.T) {
	b := newBench(t, oci)
	inFolder, templated := "folder."+b.Namespace+".example.com", "templated."+b.Namespace+".example.com"
	files := func(fields ...string) map[string]string {
		return releasetest.App(map[string]string{"crds/a.yaml": releasetest.CRD(inFolder, fields...), "templates/crd.yaml": releasetest.CRD(templated, fields...)})
	}
	stillThere := func() {
		t.Helper()
		b.AssertCRDHas(inFolder, "colour")
		b.AssertCRDHas(templated, "colour")
		assert.NotNil(t, b.Find(gvr.Namespace, b.Namespace+"-inner"))
		assert.NotNil(t, b.Find(gvr.PersistentVolumeClaim, "data"))
	}
	b.Chart = b.Repo.Add(t, "app", "1.0.0", files("size"))
	old := b.Release(nil)
	b.apply(old)

	b.Chart = b.Repo.Add(t, "app", "2.0.0", files("size", "colour"))
	full := b.Release(values{"extra": []string{releasetest.Widget(inFolder, "{colour: red}"), releasetest.Namespace(b.Namespace + "-inner"), releasetest.Claim("data")}})
	b.apply(full)
	stillThere()

	b.apply(old, func(o *flux.Options) { o.Downgrade = true })
	b.requireInSync(old)
	stillThere()

	b.apply(full)
	b.Delete(helmRelease, "app")
	require.NoError(t, b.Client.Wait(t.Context(), object.NewRef(helmRelease, b.Namespace, "app"), object.Gone))
	assert.Nil(t, b.Find(gvr.Deployment, "app"))
	stillThere()
}

func TestFluxValuesFiles(t *testing.T) {
	b := newBench(t, oci)
	whole := "{data: {message: %s}, tag: good, startup: 0s, network: false}"
	b.Chart = b.Repo.Add(t, "app", "1.0.0", releasetest.App(map[string]string{
		"more.yaml": "data: {more: more}", "a.yaml": fmt.Sprintf(whole, "a"), "b.yaml": fmt.Sprintf(whole, "b"),
	}))
	for _, c := range []struct {
		files string
		want  values
	}{{"values.yaml more.yaml", values{"message": "default", "more": "more"}}, {"a.yaml", values{"message": "a"}}, {"b.yaml", values{"message": "b"}}} {
		b.Chart.ValuesFiles = strings.Fields(c.files)
		b.apply(b.Release(nil))
		assert.Equal(t, c.want, b.Field(gvr.ConfigMap, "app", "data"))
		b.requireInSync(b.Release(nil))
	}
}

func TestFluxKeepsDependsOnAndNullValues(t *testing.T) {
	b := newBench(t, oci)
	first := b.Release(nil, "releaseName: first")
	first.Name = "first"
	b.apply(first)
	second := b.Release(values{"data": values{"message": nil, "other": "set"}}, "dependsOn: [{name: first, namespace: "+b.Namespace+"}]")
	b.apply(second)
	assert.Equal(t, []any{values{"name": "first", "namespace": b.Namespace}}, b.Field(helmRelease, "app", "spec.dependsOn"))
	assert.Equal(t, values{"other": "set"}, b.Field(gvr.ConfigMap, "app", "data"))
	b.requireInSync(second)
}

func TestFluxTakesAPolicyOrAValueThatHasBecomeEmpty(t *testing.T) {
	b := newBench(t, oci)
	b.apply(b.Release(message("one"), "upgrade: {remediation: {retries: 3}}"))
	emptied := b.Release(values{"data": values{}}, "upgrade: {remediation: {retries: 0}}")
	assert.Contains(t, b.plan(emptied), "Update HelmRelease app")
	b.apply(emptied)
	assert.Equal(t, values{"data": values{}}, b.Field(helmRelease, "app", "spec.values"))
	assert.Equal(t, "default", b.Said())
	assert.Equal(t, []string{"1 superseded", "2 deployed"}, b.History())
	b.requireInSync(emptied)
}

func TestFluxHasTheServerValidateFields(t *testing.T) {
	b := newBench(t, charttest.Options{})
	typo := b.Release(map[string]any{"extra": []string{releasetest.ConfigMap("typo") + "datta: {}"}})
	assert.ErrorContains(t, b.delivery().Apply(t.Context(), typo), "datta")
}
