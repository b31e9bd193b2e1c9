package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func TestCRDsAreUpgradedFirstAndNeverPrunedOrDowngraded(t *testing.T) {
	for _, folder := range []string{"crds", "templates"} {
		t.Run("in "+folder, func(t *testing.T) {
			b := newBench(t)
			group := b.Namespace + ".example.com"
			widget := schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Widget"}
			b.Chart = b.Repo.Add(t, "app", "1.0.0", map[string]string{folder + "/crd.yaml": releasetest.CRD(group, "size")})
			old := b.Release(nil)
			b.apply(old)

			b.Chart = b.Repo.Add(t, "app", "2.0.0", map[string]string{
				folder + "/crd.yaml": releasetest.CRD(group, "size", "colour"), "templates/widget.yaml": releasetest.Widget(group, "{colour: red}"),
			})
			assert.Equal(t, []string{"Update Release app", "Update CustomResourceDefinition widgets." + group, "Unchecked Widget widget"}, releasetest.Summary(b.plan(b.Release(nil))))
			b.apply(b.Release(nil))
			assert.Equal(t, "red", b.Field(widget, "widget", "spec.colour"))

			b.apply(old, func(o *release.Options) { o.Downgrade = true })
			b.apply(old)
			b.AssertCRDHas(group, "colour")

			b.Chart = b.Repo.Add(t, "app", "3.0.0", nil)
			b.apply(b.Release(nil))
			require.NoError(t, b.engine().Remove(t.Context(), old.Ref()))
			b.AssertCRDHas(group, "colour")
		})
	}
}

func TestCRDPolicies(t *testing.T) {
	b := newBench(t)
	group := b.Namespace + ".example.com"
	withField := func(version, field string) {
		b.Chart = b.Repo.Add(t, "app", version, map[string]string{"crds/crd.yaml": releasetest.CRD(group, field)})
	}
	withField("1.0.0", "first")
	b.apply(b.Release(nil, "install: {crds: Skip}"))
	assert.Nil(t, b.Find(gvr.CRD, "widgets."+group))
	for _, version := range []string{"2", "3"} {
		withField(version+".0.0", "v"+version)
		b.apply(b.Release(nil, "upgrade: {crds: Create}"))
		b.AssertCRDHas(group, "v2")
	}
}

func TestHelmNeverDeletesNamespacesOrVolumes(t *testing.T) {
	b := newBench(t)
	inner := b.Namespace + "-inner"
	full := b.Release(values{"extra": []string{releasetest.Namespace(inner), releasetest.Claim("data")}})
	stillThere := func() {
		t.Helper()
		assert.NotNil(t, b.Find(gvr.Namespace, inner))
		assert.NotNil(t, b.Find(gvr.PersistentVolumeClaim, "data"))
	}
	b.apply(full)
	assert.Equal(t, []string{"Update Release app", "Keep Namespace " + inner, "Keep PersistentVolumeClaim data"}, releasetest.Summary(b.plan(b.Release(nil))))
	b.apply(b.Release(nil))
	stillThere()

	b.apply(full)
	require.NoError(t, b.engine().Remove(t.Context(), full.Ref()))
	assert.Nil(t, b.Find(gvr.ConfigMap, "app"))
	stillThere()

	b.apply(full)
	require.NoError(t, b.engine(func(o *release.Options) { o.DeleteVolumes = true }).Remove(t.Context(), full.Ref()))
	assert.Nil(t, b.Find(gvr.PersistentVolumeClaim, "data"))
	assert.NotNil(t, b.Find(gvr.Namespace, inner))
}

func TestDriftIsCorrectedWithoutARevision(t *testing.T) {
	b := newBench(t)
	r := b.Release(nil, "driftDetection: {ignore: [{paths: [/spec/replicas], target: {kind: Deployment}}]}")
	b.apply(r)
	b.Edit(gvr.Deployment, "app", "{metadata: {labels: {added: by-hand}}, spec: {replicas: 2}}")
	assert.Empty(t, b.plan(r), "an ignored field, or one that the chart does not set, counts as drift")

	b.Delete(gvr.ConfigMap, "app")
	b.Edit(gvr.Deployment, "app", "spec: {template: {spec: {containers: [{name: app, image: 'app:by-hand'}]}}}")
	assert.Equal(t, []string{"Create ConfigMap app", "Update Deployment app"}, releasetest.Summary(b.plan(r)))

	warned := b.Release(nil, "driftDetection: {mode: warn}")
	reasons, err := b.reconcile(warned)
	require.NoError(t, err)
	assert.Equal(t, []string{"DriftDetected"}, reasons)
	assert.Len(t, b.Writes(), 1, "only an Event")
	b.apply(warned)
	assert.Empty(t, b.Writes())

	reasons, err = b.reconcile(r)
	require.NoError(t, err)
	assert.Equal(t, []string{"DriftCorrected"}, reasons)
	assert.Equal(t, "default", b.Said())
	assert.EqualValues(t, 2, b.Field(gvr.Deployment, "app", "spec.replicas"))
	assert.Empty(t, b.plan(r))
	assert.Equal(t, []string{"1 deployed"}, b.History())
}

func TestRemoveFollowsThePolicyThatWasApplied(t *testing.T) {
	b := newBench(t)
	extra := values{"extra": []string{releasetest.Hook("cleanup", "pre-delete", "broken")}}
	b.apply(b.Release(extra))
	assert.ErrorContains(t, b.engine().Remove(t.Context(), b.Release(nil).Ref()), "cleanup")
	pods := b.Pods()

	b.apply(b.Release(extra, "uninstall: {disableHooks: true, keepHistory: true}"))
	assert.Equal(t, pods, b.Pods(), "the failed uninstall was finished")
	require.NoError(t, b.engine().Remove(t.Context(), b.Release(nil).Ref()))
	assert.Equal(t, []string{"1 failed", "2 uninstalled"}, b.History())
	b.apply(b.Release(nil))
	assert.Equal(t, []string{"1 failed", "2 superseded", "3 deployed"}, b.History())
}

func TestAnUninstallThatTimesOutIsResumed(t *testing.T) {
	b := newBench(t)
	hook := func(event string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + event + ", annotations: {helm.sh/hook: " + event + "}}\n"
	}
	b.apply(b.Release(values{"extra": []string{hook("pre-delete"), hook("post-delete")}}, "uninstall: {timeout: 3s}"))
	b.Edit(gvr.ConfigMap, "app", `{"metadata": {"finalizers": ["example.com/slow"]}}`)
	for range 2 {
		assert.ErrorContains(t, b.engine().Remove(t.Context(), b.Release(nil).Ref()), "ConfigMap "+b.Namespace+"/app")
		assert.Equal(t, []string{"1 uninstalling"}, b.History())
	}

	b.Delete(gvr.ConfigMap, "pre-delete")
	b.Edit(gvr.ConfigMap, "app", `{"metadata": {"finalizers": null}}`)
	require.NoError(t, b.engine().Remove(t.Context(), b.Release(nil).Ref()))
	assert.Empty(t, b.History())
	assert.Nil(t, b.Find(gvr.ConfigMap, "pre-delete"), "a hook that had succeeded ran again")
	assert.NotNil(t, b.Find(gvr.ConfigMap, "post-delete"))
}

func TestAnUninstallDoesNotWaitForWhatAControllerMakesAgain(t *testing.T) {
	b := newBench(t)
	require.NoError(t, b.Client.Wait(t.Context(), object.NewRef(gvr.ServiceAccount, b.Namespace, "default"), object.Exists))
	b.apply(b.Release(values{"extra": []string{"apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: default}"}}, "uninstall: {timeout: 30s}"), adopt)
	require.NoError(t, b.engine().Remove(t.Context(), b.Release(nil).Ref()))
	assert.Empty(t, b.History())
}

func TestRemoveAfterAFailedUpgradeAndALostCRD(t *testing.T) {
	b := newBench(t)
	group := b.Namespace + ".example.com"
	b.Chart = b.Repo.Add(t, "app", "1.0.0", releasetest.App(map[string]string{"crds/crd.yaml": releasetest.CRD(group)}))
	b.apply(b.Release(values{"extra": []string{releasetest.ConfigMap("old"), releasetest.Widget(group, "{}")}}))
	require.Error(t, b.engine().Apply(t.Context(), b.Release(values{"extra": []string{releasetest.ConfigMap("Not_A_Name"), releasetest.Widget(group, "{}")}})))
	b.Delete(gvr.CRD, "widgets."+group)

	require.NoError(t, b.engine().Remove(t.Context(), b.Release(nil).Ref()))
	assert.Nil(t, b.Find(gvr.ConfigMap, "old"))
	assert.Empty(t, b.History())
}

func TestAnotherChartUnderTheSameNameIsAReinstall(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	b.Chart = b.Repo.Add(t, "second", "1.0.0", releasetest.App(nil))
	reasons, err := b.reconcile(b.Release(nil))
	require.NoError(t, err)
	assert.Equal(t, []string{"UninstallSucceeded", "InstallSucceeded"}, reasons)

	b.Chart = b.Repo.Add(t, "third", "1.0.0", releasetest.App(nil))
	reasons, err = b.reconcile(b.Release(nil, "upgrade: {chartNameChangeStrategy: InPlaceUpdate}"))
	require.NoError(t, err)
	assert.Equal(t, []string{"UpgradeSucceeded"}, reasons)
}
