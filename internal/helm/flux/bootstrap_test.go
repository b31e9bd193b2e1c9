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
