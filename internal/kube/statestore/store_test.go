package statestore

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func opener(t *testing.T) func() (*Store[[]string], error) {
	client, err := object.NewClient(harness.Admin(t))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	name := harness.Name("store")
	return func() (*Store[[]string], error) { return Open[[]string](t.Context(), client, name) }
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func add(item string) func(*[]string) { return func(s *[]string) { *s = append(*s, item) } }

func TestTwoWritersLoseNothing(t *testing.T) {
	open := opener(t)
	a, b := must(open()), must(open())
	assert.False(t, a.Found())
	require.NoError(t, a.Update(t.Context(), add("1")))
	require.NoError(t, b.Update(t.Context(), add("2")))
	require.NoError(t, a.Update(t.Context(), add("3")))
	assert.Equal(t, []string{"1", "2", "3"}, must(open()).Get())

	require.NoError(t, a.Delete(t.Context()))
	assert.False(t, must(open()).Found())
	assert.NoError(t, b.Update(t.Context(), func(*[]string) {}), "no change makes no request")
	assert.Error(t, b.Update(t.Context(), add("4")), "a state that went is not quietly made again")
}

func TestLargeStatesAreCompressedUpToALimit(t *testing.T) {
	open := opener(t)
	store, large := must(open()), strings.Repeat("compressible ", 200_000)
	require.NoError(t, store.Update(t.Context(), add(large)))
	err := store.Update(t.Context(), func(s *[]string) {
		for range 40_000 {
			*s = append(*s, rand.Text())
		}
	})
	assert.ErrorContains(t, err, "the limit is 500 KiB")
	assert.True(t, len(must(open()).Get()) == 1 && must(open()).Get()[0] == large)
	require.NoError(t, store.Delete(t.Context()))
}

func TestANewerOrDamagedStateIsRefused(t *testing.T) {
	stored := newConfigMap("x")
	for want, data := range map[string]map[string]string{
		"use Slipway v9.0.0 or later": {formatKey: "2", needsKey: "v9.0.0", plainKey: "[]"},
		"is damaged":                  {formatKey: "1"},
	} {
		stored.Data = data
		_, err := Decode[[]string](stored)
		assert.ErrorContains(t, err, want)
		assert.True(t, problem.Is(err))
	}
}

func TestSweepDeletesOnlyAStateThatWasMadeHereAndWhoseOwnerIsGone(t *testing.T) {
	client := must(object.NewClient(harness.Admin(t)))
	defer client.Close()
	store := func(owner string) object.Ref {
		s := must(OpenOwned[[]string](t.Context(), client, harness.Name("store"), object.NewRef(gvr.Namespace, "", owner)))
		require.NoError(t, s.Update(t.Context(), add("1")))
		return s.ref
	}
	// Other tests' operators sweep too, so the owner stays until the state is marked as restored.
	owner := harness.Name("owner")
	ownerStore := must(Open[[]string](t.Context(), client, owner))
	require.NoError(t, ownerStore.Update(t.Context(), add("1")))
	restored := must(OpenOwned[[]string](t.Context(), client, harness.Name("store"), ownerStore.ref))
	require.NoError(t, restored.Update(t.Context(), add("1")))
	must(client.Merge(t.Context(), restored.ref, map[string]any{"metadata": map[string]any{"labels": map[string]any{createdInLabel: "elsewhere"}}}))
	require.NoError(t, ownerStore.Delete(t.Context()))
	used, orphaned := store("default"), store("absent")

	require.NoError(t, Sweep(t.Context(), client))
	assert.NotNil(t, must(client.Find(t.Context(), used)))
	assert.NotNil(t, must(client.Find(t.Context(), restored.ref)))
	assert.Nil(t, must(client.Find(t.Context(), orphaned)))
}
