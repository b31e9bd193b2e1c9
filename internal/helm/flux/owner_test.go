package flux_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// reconcileNow asks Flux to reconcile a HelmRelease, and waits until it has.
func (b bench) reconcileNow(name string) {
	b.T.Helper()
	b.Edit(helmRelease, name, "metadata: {annotations: {reconcile.fluxcd.io/requestedAt: now}}")
	ctx, cancel := context.WithTimeout(b.T.Context(), releasetest.Timeout)
	defer cancel()
	require.NoError(b.T, b.Client.Wait(ctx, object.NewRef(helmRelease, b.Namespace, name), func(o *unstructured.Unstructured) (bool, string, error) {
		handled, _, err := unstructured.NestedString(o.Object, "status", "lastHandledReconcileAt")
		return handled == "now", "not handled", err
	}))
}

func TestFluxKeepsChangesMadeByHandToAHeldRelease(t *testing.T) {
	b := newBench(t, oci)
	r := b.Release(message("ours"))
	b.apply(r)
	require.NoError(t, b.delivery().Hold(t.Context(), r.Ref()))
	b.Requests()
	require.NoError(t, b.delivery().Hold(t.Context(), r.Ref()))
	assert.Empty(t, b.Writes())

	b.Helm("upgrade", "app", "app.tgz", "--set", "data.message=by-hand,data.added=by-hand")
	b.reconcileNow("app")
	require.NoError(t, b.delivery().Prune(t.Context(), nil))
	assert.Equal(t, "by-hand", b.Said())
	assert.Equal(t, 1, b.countOwned(helmChart))

	b.apply(r)
	assert.Equal(t, values{"message": "ours"}, b.Field(gvr.ConfigMap, "app", "data"))
	b.requireInSync(r)
}

func TestFluxDeliveryRefusesOrAdoptsAReleaseInstalledByHelm(t *testing.T) {
	b := newBench(t, oci)
	b.Helm("install", "app", "app.tgz", "--wait", "--set", "data.theirs=yes", "--set-json", fmt.Sprintf("extra=[%q]", releasetest.Claim("data")))
	pods, r := b.Pods(), b.Release(nil)
	for _, err := range []error{b.delivery().Check(t.Context(), r), b.delivery().Apply(t.Context(), r)} {
		assert.ErrorContains(t, err, "release "+b.Namespace+"/app: it is already installed")
	}
	assert.Nil(t, b.Find(helmRelease, "app"))

	b.apply(r, adopt)
	assert.Equal(t, pods, b.Pods())
	assert.Equal(t, values{"message": "default"}, b.Field(gvr.ConfigMap, "app", "data"))
	assert.NotNil(t, b.Find(gvr.PersistentVolumeClaim, "data"), "Flux's first upgrade deleted a volume")
	b.requireInSync(r)
}

func TestFluxDeliveryRefusesOrDeletesAForeignHelmRelease(t *testing.T) {
	for _, c := range []struct{ name, theirs, delivery string }{
		{"of the same name", "app", "Flux"}, {"of another name", "theirs", "Flux"}, {"by direct delivery", "theirs", "Direct"},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBench(t, oci)
			b.Create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: theirs},
  spec: {type: oci, insecure: true, url: %q}}`, b.Repo.Source.URL))
			b.Create(fmt.Sprintf(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease,
  metadata: {name: %s, labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: git}},
  spec: {interval: 1h, releaseName: app, values: {data: {message: same}}, chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: theirs}}}}}`, c.theirs))
			b.AwaitRevision("1 deployed")
			b.reconcileNow(c.theirs)
			pods, r := b.Pods(), b.Release(message("same"))
			apply := func(adopt bool) error {
				owner := object.Owner{ID: b.Namespace, Adopt: adopt}
				if c.delivery == "Direct" {
					return release.New(b.Connect(), release.Options{Owner: owner}).Apply(t.Context(), r)
				}
				return b.delivery(func(o *flux.Options) { o.Owner = owner }).Apply(t.Context(), r)
			}
			err := apply(true)
			assert.ErrorContains(t, err, "Kustomization git/apps")
			assert.True(t, problem.Is(err))

			b.Edit(helmRelease, c.theirs, "metadata: {labels: null}")
			assert.ErrorContains(t, apply(false), "run by HelmRelease "+b.Namespace+"/"+c.theirs)
			require.NoError(t, b.delivery().Remove(t.Context(), r.Ref()))
			assert.Contains(t, b.plan(r, adopt), "Delete HelmRelease "+c.theirs)

			require.NoError(t, apply(true))
			assert.Equal(t, pods, b.Pods())
			assert.Nil(t, b.Find(helmRelease, "theirs"))
			assert.Nil(t, b.Find(helmChart, b.Namespace+"-"+c.theirs), "its HelmChart leaked")
			b.Requests()
			require.NoError(t, apply(false))
			assert.Empty(t, b.Writes())
		})
	}
}

func TestFluxDeliveryDetachesAReleaseWithoutUninstallingIt(t *testing.T) {
	b := newBench(t, oci)
	old := b.Release(nil)
	b.apply(old)
	pods, renamed := b.Pods(), old
	renamed.Name = "renamed"
	require.NoError(t, b.delivery().Check(t.Context(), renamed))
	require.NoError(t, b.delivery().Detach(t.Context(), old.Ref()))
	b.apply(renamed)
	require.NoError(t, b.delivery().Remove(t.Context(), old.Ref()))
	assert.Equal(t, pods, b.Pods())

	require.NoError(t, b.delivery().Forget(t.Context(), old.Ref()))
	assert.Zero(t, b.countOwned(helmRelease))
	assert.Empty(t, b.History())
	assert.Equal(t, pods, b.Pods())
}

func TestFluxRemovesAReleaseThatNeverGotReady(t *testing.T) {
	b := newBench(t, oci)
	r := b.Release(values{"tag": "broken"}, "install: {timeout: 1s}")
	require.Error(t, b.delivery().Apply(t.Context(), r))
	require.NoError(t, b.delivery().Remove(t.Context(), r.Ref()))
	assert.Nil(t, b.Find(gvr.Deployment, "app"))
	assert.Empty(t, b.History())
}

func TestFluxThatIsSomeoneElsesIsKept(t *testing.T) {
	b := newBench(t, oci)
	d := b.delivery(adopt, func(o *flux.Options) { require.NoError(t, addManifests(o, flux.Settings{Version: "v2.8.0"})) })
	changes, err := d.PlanInstall(t.Context())
	require.NoError(t, err)
	assert.Empty(t, changes)
	require.NoError(t, d.Install(t.Context()))
	assert.Empty(t, b.Writes())
}

// Most Flux repositories keep their HelmReleases, and so Helm's history, apart from the workloads.
func TestFluxDeliveryRefusesOrDeletesAForeignHelmReleaseWithAnotherStorageNamespace(t *testing.T) {
	b := newBench(t, oci)
	b.Create(releasetest.Namespace(b.Namespace + "-flux"))
	b.Create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: theirs},
  spec: {type: oci, insecure: true, url: %q}}`, b.Repo.Source.URL))
	b.Create(fmt.Sprintf(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: theirs},
  spec: {interval: 1h, releaseName: app, storageNamespace: %s-flux, chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: theirs}}}}}`, b.Namespace))
	ctx, cancel := context.WithTimeout(t.Context(), releasetest.Timeout)
	defer cancel()
	ready, err := object.Expression(`self.status.conditions.exists(c, c.type == "Ready" && c.status == "True")`)
	require.NoError(t, err)
	require.NoError(t, b.Client.Wait(ctx, object.NewRef(helmRelease, b.Namespace, "theirs"), ready))

	pods, r := b.Pods(), b.Release(nil)
	for _, err := range []error{b.delivery().Check(t.Context(), r), b.delivery().Apply(t.Context(), r)} {
		require.ErrorContains(t, err, "run by HelmRelease "+b.Namespace+"/theirs")
	}
	b.apply(r, adopt)
	assert.Nil(t, b.Find(helmRelease, "theirs"))
	assert.Equal(t, pods, b.Pods())
}
