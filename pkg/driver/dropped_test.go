package driver_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// applyAs stores a record as kubectl or a GitOps tool would.
func (r *race) applyAs(manager string, record *v1.WorkloadCluster) {
	client, err := object.NewClient(r.admin)
	require.NoError(r.t, err)
	defer client.Close()
	record.SetGroupVersionKind(gvr.WorkloadCluster)
	manifest, err := object.From(record)
	require.NoError(r.t, err)
	require.NoError(r.t, client.Do(r.t.Context(), object.RefOf(manifest), func(ctx context.Context, records dynamic.ResourceInterface) error {
		_, err := records.Apply(ctx, record.Name, manifest, metav1.ApplyOptions{FieldManager: manager, Force: true})
		return err
	}))
}

func (r *race) allowing(consents ...v1.Consent) *v1.WorkloadCluster {
	record := r.record("author")
	record.Spec.Allow = consents
	return record
}

func (r *race) allowed() []v1.Consent {
	stored, err := r.other.Get(r.t.Context(), r.key)
	require.NoError(r.t, err)
	return stored.Spec.Allow
}

func TestAConsentThatLeavesTheFileIsGoneWhoeverAppliedIt(t *testing.T) {
	r := newRace(t)
	apply := func(consents ...v1.Consent) {
		_, err := r.other.Apply(t.Context(), r.allowing(consents...), driver.Sources{}, driver.RunOptions{})
		require.NoError(t, err)
	}
	r.applyAs("kubectl", r.allowing(v1.AllowAdopt, v1.AllowDeleteVolumes))
	apply(v1.AllowAdopt)
	assert.Equal(t, []v1.Consent{v1.AllowAdopt}, r.allowed())
	apply()
	assert.Empty(t, r.allowed())

	apply(v1.AllowDeleteVolumes)
	r.applyAs("gitops", r.allowing(v1.AllowDeleteVolumes))
	r.applyAs("gitops", r.allowing())
	assert.Empty(t, r.allowed())

	apply(v1.AllowDowngrade)
	read, err := r.other.Get(t.Context(), r.key)
	require.NoError(t, err)
	read.Spec.Allow = nil
	_, err = r.other.Update(t.Context(), read, driver.RunOptions{})
	require.NoError(t, err)
	assert.Empty(t, r.allowed())
}

func TestAFieldThatAnotherManagerKeepsIsRefusedByName(t *testing.T) {
	r := newRace(t)
	full := r.record("author")
	full.Spec.Variables["REGION"] = "eu"
	full.Spec.NodePools = append(full.Spec.NodePools, v1.NodePool{Name: "gpu"})
	r.applyAs("kubectl", full)

	_, err := r.other.Apply(t.Context(), r.record("author"), driver.Sources{}, driver.RunOptions{})
	assert.True(t, driver.IsInvalid(err), "%v", err)
	assert.ErrorContains(t, err, "spec.variables.REGION: is not in this record, but kubectl has set it")
	assert.ErrorContains(t, err, "spec.nodePools")

	full.Spec.Variables["REGION"] = "us"
	_, err = r.other.Apply(t.Context(), full, driver.Sources{}, driver.RunOptions{})
	assert.NoError(t, err, "neither a default nor a changed value is a dropped field")
}

func TestOnlyAFieldThatMeansSomethingCountsAsDropped(t *testing.T) {
	r := newRace(t)
	r.apply("author")
	client, err := object.NewClient(r.admin)
	require.NoError(t, err)
	defer client.Close()
	patch := func(spec map[string]any) error {
		_, err := client.Merge(t.Context(), object.NewRef(gvr.WorkloadCluster, r.key.Namespace, r.key.Name), map[string]any{"spec": spec})
		require.NoError(t, err)
		record := r.record("author")
		record.Spec.DeletionPolicy = ""
		_, err = r.other.Apply(t.Context(), record, driver.Sources{}, driver.RunOptions{})
		return err
	}
	require.NoError(t, patch(map[string]any{"register": []string{}, "controlPlane": map[string]any{"variables": map[string]any{}}}))
	assert.ErrorContains(t, patch(map[string]any{"deletionPolicy": "Delete"}), "spec.deletionPolicy: is not in this record")
}
