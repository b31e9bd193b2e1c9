package flux_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func downgrade(o *flux.Options) { o.Downgrade = true }

func TestFluxUninstallsNothingThatAFailedInstallTookOver(t *testing.T) {
	b := newBench(t, oci)
	b.Create(releasetest.ConfigMap("app"))
	b.Age()
	uid := b.Field(gvr.ConfigMap, "app", "metadata.uid")
	const retries = "install: {remediation: {retries: 1}}"
	failing := b.Release(values{"tag": "broken"}, retries, "timeout: 1s")
	for range 2 {
		require.ErrorContains(t, b.delivery(adopt).Apply(t.Context(), failing), "install failed")
		assert.Nil(t, b.Find(helmRelease, "app"), "Flux would uninstall it")
	}

	good := b.Release(nil, retries)
	b.apply(good, adopt)
	assert.Equal(t, uid, b.Field(gvr.ConfigMap, "app", "metadata.uid"))
	assert.EqualValues(t, 1, b.Field(helmRelease, "app", "spec.install.remediation.retries"))
	b.requireInSync(good)
}

func TestFluxDowngradesNoCRDThroughANewHelmRelease(t *testing.T) {
	b := newBench(t, oci)
	group := b.Namespace + ".example.com"
	withFields := func(version string, fields ...string) {
		b.Chart = b.Repo.Add(t, "app", version, releasetest.App(map[string]string{"crds/a.yaml": releasetest.CRD(group, fields...)}))
	}
	withFields("2.0.0", "size", "colour")
	b.apply(b.Release(nil))
	require.NoError(t, b.delivery().Detach(t.Context(), b.Release(nil).Ref()))

	withFields("1.0.0", "size")
	old := b.Release(nil)
	b.apply(old, downgrade)
	b.AssertCRDHas(group, "colour")

	require.NoError(t, b.delivery().Remove(t.Context(), old.Ref()))
	b.apply(old, downgrade)
	b.requireInSync(old)
	b.AssertCRDHas(group, "colour")

	require.NoError(t, b.delivery().Remove(t.Context(), old.Ref()))
	b.Delete(gvr.CRD, "widgets."+group)
	require.NoError(t, b.Client.Wait(t.Context(), object.NewRef(gvr.CRD, "", "widgets."+group), object.Gone))
	b.apply(old, downgrade)
	b.AssertCRDHas(group, "size")
}

func TestFluxDowngradesNoCRDThatWasUpgradedWhileItWasSuspended(t *testing.T) {
	b := newBench(t, oci)
	group := b.Namespace + ".example.com"
	b.Chart = b.Repo.Add(t, "app", "1.0.0", releasetest.App(map[string]string{"crds/a.yaml": releasetest.CRD(group, "size")}))
	old := b.Release(nil)
	b.apply(old)
	require.NoError(t, b.delivery().Hold(t.Context(), old.Ref()))

	b.Chart = b.Repo.Add(t, "app", "2.0.0", releasetest.App(map[string]string{"crds/a.yaml": releasetest.CRD(group, "size", "colour")}))
	require.NoError(t, b.delivery().Bootstrap(t.Context(), b.Release(nil)))

	old.Downgrade = true
	require.NoError(t, b.delivery().Bootstrap(t.Context(), old))
	b.apply(old)
	b.AssertCRDHas(group, "colour")
}

func TestFluxIsNotGivenAChartThatTurnsOutToTakeSomeonesObject(t *testing.T) {
	b := newBench(t, oci)
	b.Create(releasetest.ConfigMap("app"))
	r := b.Release(nil, "valuesFrom: [{kind: ConfigMap, name: later}]")
	require.NoError(t, b.delivery().Check(t.Context(), r))

	b.Create(releasetest.ConfigMap("later") + "data: {values.yaml: 'tag: good'}")
	assert.ErrorContains(t, b.delivery().Apply(t.Context(), r), "ConfigMap "+b.Namespace+"/app exists and was not made by Slipway")
	assert.Nil(t, b.Find(helmRelease, "app"))
}

func TestFluxFailuresSayWhyThePodsDoNotRun(t *testing.T) {
	b := newBench(t, oci)
	require.Error(t, b.delivery().Apply(t.Context(), b.Release(values{"tag": "broken"}, "timeout: 1s")))
	require.Eventually(t, func() bool { return b.Client.PodTrouble(t.Context(), b.Find(gvr.Deployment, "app")) != "" }, releasetest.Timeout, 50*time.Millisecond)
	assert.ErrorContains(t, b.delivery().Apply(t.Context(), b.Release(values{"tag": "broken"}, "timeout: 1s")), "image app:broken: CrashLoopBackOff")
}

func TestFluxGetsTheMissingCRDsOfADowngrade(t *testing.T) {
	b := newBench(t, oci)
	b.apply(b.Release(nil))
	group := b.Namespace + ".example.com"
	b.Chart = b.Repo.Add(t, "app", "1.1.0", releasetest.App(map[string]string{"crds/a.yaml": releasetest.CRD(group, "size")}))
	r := b.Release(values{"extra": []string{releasetest.Widget(group, "{size: large}")}})
	b.apply(r, downgrade)
	b.requireInSync(r)
	b.AssertCRDHas(group, "size")
}

func TestFluxUninstallsNothingThatAReleaseTookFromItsEarlierName(t *testing.T) {
	b := newBench(t, oci)
	kept := []string{releasetest.ConfigMap("kept")}
	b.apply(b.Release(values{"extra": kept}, "releaseName: first"))
	b.Age()

	failing := b.Release(values{"extra": kept, "tag": "broken"}, "install: {remediation: {retries: 2}}", "timeout: 1s")
	require.ErrorContains(t, b.delivery().Apply(t.Context(), failing), "install failed")
	assert.NotNil(t, b.Find(gvr.ConfigMap, "kept"))
}

func TestFluxInstallsAChartThatRendersOnlyWithItsOwnCRDs(t *testing.T) {
	b := newBench(t, oci)
	group := b.Namespace + ".example.com"
	b.Chart = b.Repo.Add(t, "app", "1.1.0", releasetest.App(map[string]string{
		"crds/a.yaml":          releasetest.CRD(group, "size"),
		"templates/needs.yaml": `{{ if not (.Capabilities.APIVersions.Has "` + group + `/v1") }}{{ fail "no widgets" }}{{ end }}`,
	}))
	r := b.Release(nil, "install: {remediation: {retries: 2}}")
	b.apply(r)
	assert.EqualValues(t, 2, b.Field(helmRelease, "app", "spec.install.remediation.retries"))
	b.requireInSync(r)
}

func TestAFailedFluxInstallMayChangeItsChartUnderAdopt(t *testing.T) {
	b := newBench(t, oci)
	require.ErrorContains(t, b.delivery(adopt).Apply(t.Context(), b.Release(values{"tag": "broken"}, "timeout: 1s")), "failed under Flux")
	b.Chart = b.Repo.Add(t, "other", "1.0.0", releasetest.App(nil))
	assert.NoError(t, b.delivery(adopt).Check(t.Context(), b.Release(nil)))
}

func TestFluxIsGivenNoFieldThatItsVersionIgnores(t *testing.T) {
	b := newBench(t, oci)
	r := b.Release(nil, "valuesFrom: [{kind: Secret, name: db, targetPath: data.message, literal: true}]")
	require.NoError(t, b.delivery().Check(t.Context(), r))

	cluster := harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	old := bench{releasetest.New(t, cluster, oci)}
	err := old.delivery(func(o *flux.Options) { require.NoError(t, addManifests(o, flux.Settings{Version: "v2.8.8"})) }).Check(t.Context(), r)
	assert.ErrorContains(t, err, "helm-controller v1.5.5 ignores literal in valuesFrom")
}

func TestFluxKeepsNoChartWhoseContentIsNotTheLockedOne(t *testing.T) {
	b := newBench(t, charttest.Options{})
	r := b.Release(nil)
	b.apply(r)
	name, _ := b.Field(helmRelease, "app", "spec.chartRef.name").(string)
	ref := object.NewRef(helmChart, v1.SystemNamespace, name)
	// This is what source-controller leaves when it restarts after the version was published again.
	_, err := b.Client.Merge(t.Context(), ref, values{"status": values{"artifact": values{"digest": "sha256:" + strings.Repeat("0", 64)}}}, "status")
	require.NoError(t, err)

	assert.ErrorContains(t, b.delivery().Apply(t.Context(), r), "not the locked")
	require.NoError(t, b.Client.Wait(t.Context(), ref, object.Gone))
	b.apply(r)
}
