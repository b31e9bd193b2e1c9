package release_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func TestTheHelmCLIReadsChangesAndRollsBackOurReleases(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(message("one")))
	second := b.Release(message("two"))
	b.apply(second)
	assert.Contains(t, b.Helm("list"), "app-1.0.0")
	assert.Contains(t, b.Helm("get", "values", "app"), "message: two")

	require.NoError(t, b.engine().Hold(t.Context(), second.Ref()))
	b.Helm("rollback", "app", "1")
	assert.Equal(t, "one", b.Said())
	b.Helm("upgrade", "app", "app.tgz", "--set", "data.message=by-hand,data.added=by-hand")
	assert.Equal(t, "by-hand", b.Said())

	b.apply(second) // It is still ours, with no Adopt.
	assert.Equal(t, values{"message": "two"}, b.Field(gvr.ConfigMap, "app", "data"))
}

func TestAReleaseInstalledByHelmIsRefusedOrAdopted(t *testing.T) {
	for _, method := range []string{"--server-side=true", "--server-side=false"} {
		t.Run(method, func(t *testing.T) {
			b := newBench(t)
			b.Helm("install", "app", "app.tgz", "--set", "data.theirs=yes", "--wait", method)
			pods, same := b.Pods(), b.Release(values{"data": values{"theirs": "yes"}})

			for _, err := range []error{b.engine().Check(t.Context(), same), b.engine().Apply(t.Context(), same)} {
				assert.ErrorContains(t, err, "release "+b.Namespace+"/app: it is already installed, and not by Slipway; add Adopt")
				assert.True(t, problem.Is(err))
			}
			assert.Error(t, b.engine().Forget(t.Context(), same.Ref()))
			require.NoError(t, b.engine().Remove(t.Context(), same.Ref()))
			assert.Empty(t, b.Writes())

			assert.Contains(t, b.plan(b.Release(message("ours")), adopt)[1].Diff, "-  message: default")
			assert.Equal(t, []string{"Update Release app"}, releasetest.Summary(b.plan(same, adopt)))
			reasons, err := b.reconcile(same, adopt)
			require.NoError(t, err)
			assert.Equal(t, []string{"Claimed"}, reasons)
			assert.Equal(t, []string{"1 deployed"}, b.History())

			b.apply(b.Release(message("ours"), "upgrade: {serverSideApply: enabled}"))
			assert.Equal(t, values{"message": "ours"}, b.Field(gvr.ConfigMap, "app", "data"))
			assert.Equal(t, pods, b.Pods())
			assert.ErrorContains(t, b.engine(otherRecord).Apply(t.Context(), same), "installed for another record")
		})
	}
}

func TestAnObjectThatIsSomeoneElsesIsRefusedByName(t *testing.T) {
	b := newBench(t)
	b.Create(releasetest.ConfigMap("theirs"))
	r := b.Release(values{"extra": []string{releasetest.ConfigMap("theirs"), releasetest.Namespace(b.Namespace)}})
	for _, err := range []error{b.engine().Check(t.Context(), r), b.engine().Apply(t.Context(), r)} {
		assert.ErrorContains(t, err, "ConfigMap "+b.Namespace+"/theirs exists and was not made by Slipway")
		assert.NotContains(t, err.Error(), "Namespace")
		assert.True(t, problem.Is(err))
	}
	assert.Empty(t, b.History())
	b.apply(r, adopt)

	second := b.Release(values{"extra": []string{releasetest.ConfigMap("theirs")}}, "releaseName: second")
	assert.ErrorContains(t, b.engine(otherRecord).Apply(t.Context(), second), "belongs to release "+b.Namespace+"/app")
}

func TestAnObjectMovesBetweenOurReleases(t *testing.T) {
	b := newBench(t)
	holding := values{"extra": []string{releasetest.ConfigMap("moving")}}
	b.apply(b.Release(holding))
	uid := b.Field(gvr.ConfigMap, "moving", "metadata.uid")
	b.apply(b.Release(holding, "releaseName: second"))
	assert.Empty(t, b.plan(b.Release(holding)), "the first release would take it back")
	b.apply(b.Release(nil))
	assert.Equal(t, uid, b.Field(gvr.ConfigMap, "moving", "metadata.uid"))
}

func TestForgetKeepsWhatWasMadeForTheNextRelease(t *testing.T) {
	b := newBench(t)
	holding := values{"extra": []string{releasetest.ConfigMap("kept")}}
	b.apply(b.Release(holding))
	pods := b.Pods()
	for range 2 {
		require.NoError(t, b.engine().Forget(t.Context(), b.Release(nil).Ref()))
	}
	assert.Empty(t, b.History())
	assert.Equal(t, pods, b.Pods())
	b.apply(b.Release(holding, "releaseName: next"))
}

func TestARenamedStepKeepsItsRelease(t *testing.T) {
	b := newBench(t)
	old := b.Release(nil)
	b.apply(old)
	renamed := old
	renamed.Name = "renamed"
	b.apply(renamed)
	require.NoError(t, b.engine().Remove(t.Context(), old.Ref()))
	assert.Equal(t, []string{"1 deployed"}, b.History())
}

func TestAdoptTakesNoObjectOfAnotherRecord(t *testing.T) {
	b := newBench(t)
	theirs := &unstructured.Unstructured{}
	theirs.SetGroupVersionKind(gvr.ConfigMap)
	theirs.SetNamespace(b.Namespace)
	theirs.SetName("app")
	_, err := b.Client.Apply(t.Context(), theirs, object.Owner{ID: "other"})
	require.NoError(t, err)
	assert.ErrorContains(t, b.engine(adopt).Check(t.Context(), b.Release(nil)), "belongs to another cluster's record")
	assert.ErrorContains(t, b.engine(adopt).Apply(t.Context(), b.Release(nil)), "belongs to another cluster's record")
	assert.Empty(t, b.History())
}
