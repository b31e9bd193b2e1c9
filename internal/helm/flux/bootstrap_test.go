package flux_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func TestTheNetworkIsAppliedDirectlyWhileFluxCannotRun(t *testing.T) {
	t.Parallel()
	// As on GKE, Flux's pods need a quota for their priority class.
	b := bench{releasetest.New(t, harness.NewCluster(t, harness.ClusterOptions{NeedsNetwork: true, LimitCritical: true}), oci)}
	ctx, cancel := context.WithTimeout(t.Context(), 3*releasetest.Timeout)
	defer cancel()
	b.Chart = b.Repo.Add(t, "app", "1.0.0", releasetest.App(map[string]string{"network.yaml": "network: true"}))
	b.Chart.ValuesFiles = []string{"values.yaml", "network.yaml"}
	bootstrapAndApply := func(r release.Release) {
		t.Helper()
		d := b.delivery()
		require.NoError(t, d.Check(ctx, r))
		require.NoError(t, d.Bootstrap(ctx, r))
		pods := b.Pods()
		require.NoError(t, d.Install(ctx))
		require.NoError(t, d.Apply(ctx, r))
		assert.Equal(t, pods, b.Pods(), "the handover restarted the network")
		assert.Equal(t, false, b.Field(helmRelease, "app", "spec.suspend"))
	}
	good := b.Release(message("one"))
	changes, err := b.delivery().PlanInstall(ctx)
	require.NoError(t, err)
	assert.Contains(t, releasetest.Summary(changes), "Unchecked Deployment helm-controller")
	assert.Contains(t, b.plan(good), "Unchecked HelmRelease app")
	bootstrapAndApply(good)

	t.Log("a second run writes nothing")
	b.Requests()
	bootstrapAndApply(good)
	assert.Empty(t, b.Writes())

	t.Log("while Flux is available, a change goes through it")
	bootstrapAndApply(b.Release(message("two")))
	assert.Equal(t, "two", b.Said())
	assert.NotContains(t, b.Writes(), "PATCH /api/v1/namespaces/"+b.Namespace+"/configmaps/app")

	t.Log("a bad change takes the network down, and Flux with it")
	broken, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- b.delivery().Bootstrap(broken, b.Release(values{"tag": "broken"}, "timeout: 1h")) }()
	controller := object.NewRef(gvr.Deployment, flux.Namespace, "helm-controller")
	require.NoError(t, b.Client.Wait(ctx, controller, func(o *unstructured.Unstructured) (bool, string, error) {
		replicas, _, err := unstructured.NestedInt64(o.Object, "status", "availableReplicas")
		return replicas == 0, "still available", err
	}))
	stop()
	require.Error(t, <-ended)

	mended := b.Release(message("mended"))
	bootstrapAndApply(mended)
	assert.Equal(t, "mended", b.Said())

	t.Log("removal does not need Flux")
	_, err = b.Client.Merge(ctx, controller, values{"spec": values{"replicas": 0}})
	require.NoError(t, err)
	require.NoError(t, b.delivery().Remove(ctx, mended.Ref()))
	assert.Zero(t, b.countOwned(helmRelease))
	assert.Empty(t, b.History())
}

// interruptAt cancels a call once the release has this revision.
func (b bench) interruptAt(revision string, call func(context.Context, release.Release) error, r release.Release) {
	b.T.Helper()
	ctx, cancel := context.WithCancel(b.T.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- call(ctx, r) }()
	b.AwaitRevision(revision)
	cancel()
	require.ErrorIs(b.T, <-ended, context.Canceled)
}

// otherRelease returns a second release of the bench's chart.
func (b bench) otherRelease() release.Release {
	r := b.Release(nil)
	r.Name, r.Spec.ReleaseName = "other", "other"
	return r
}

func TestAResumedRunLetsFluxFinishTheUpgradeOfABootstrapRelease(t *testing.T) {
	const slowHook = `{apiVersion: batch/v1, kind: Job, metadata: {name: slow, annotations: {helm.sh/hook: pre-upgrade}},
  spec: {template: {metadata: {annotations: {sandbox.slipway.dev/startup: 5s}},
    spec: {restartPolicy: Never, containers: [{name: hook, image: "hook:good"}]}}}}`
	for name, otherGoesFirst := range map[string]bool{"alone": false, "after an unrelated release went directly": true} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, oci)
			r := b.Release(releasetest.With(slowHook))
			require.NoError(t, b.delivery().Bootstrap(t.Context(), r))
			b.interruptAt("2 pending-upgrade", b.delivery().Apply, r)

			d := b.delivery()
			if otherGoesFirst {
				require.NoError(t, d.Bootstrap(t.Context(), b.otherRelease()))
			}
			require.NoError(t, d.Bootstrap(t.Context(), r))
			require.NoError(t, d.Apply(t.Context(), r))
			assert.Equal(t, []string{"1 superseded", "2 deployed"}, b.History())
			assert.EqualValues(t, 1, b.Find(helmRelease, "app").GetGeneration(), "the HelmRelease was suspended")
		})
	}
}

func TestACorrectedBootstrapReleaseDoesNotWaitForFlux(t *testing.T) {
	b := newBench(t, oci)
	b.apply(b.Release(nil))
	b.interruptAt("2 pending-upgrade", b.delivery().Bootstrap, b.Release(values{"tag": "broken"}, "timeout: 1h"))

	require.NoError(t, b.delivery().Bootstrap(t.Context(), b.Release(message("mended"))))
	assert.Equal(t, "mended", b.Said())
	assert.Equal(t, true, b.Field(helmRelease, "app", "spec.suspend"))
}

func TestABootstrapReleaseGoesDirectlyWhileFluxLacksItsDependency(t *testing.T) {
	b := newBench(t, oci)
	b.apply(b.Release(nil))

	d := b.delivery()
	require.NoError(t, d.Bootstrap(t.Context(), b.otherRelease()))
	require.NoError(t, d.Bootstrap(t.Context(), b.Release(message("two"), "dependsOn: [{name: other, namespace: "+b.Namespace+"}]")))
	assert.Equal(t, "two", b.Said())
	assert.Nil(t, b.Field(helmRelease, "app", "spec.dependsOn"), "Flux was left to wait for a HelmRelease that is absent")
}
