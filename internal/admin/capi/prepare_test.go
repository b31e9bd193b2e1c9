package capi

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
)

func TestWhichVersionChangesAreAllowed(t *testing.T) {
	for _, c := range []struct{ name, asked, running, pool, wanted, refusal string }{
		{name: "a new cluster", wanted: "v1.34.0"},
		{name: "a patch", asked: "v1.33.1", running: "v1.33.1", wanted: "v1.33.5"},
		{name: "a minor version", asked: "v1.33.1", running: "v1.33.1", pool: "v1.33.1", wanted: "v1.34.0"},
		{name: "a distribution's suffix", asked: "v1.33.1+rke2r1", running: "v1.33.1+rke2r1", wanted: "v1.34.1+rke2r2"},
		{name: "a provider that keeps no patch number", asked: "v1.33", running: "1.33.0", wanted: "v1.33.5"},
		{name: "taking back a patch that never came up", asked: "v1.33.99", running: "v1.33.1", wanted: "v1.33.1"},
		{name: "going on with an upgrade", asked: "v1.34.0", running: "v1.33.1", pool: "v1.33.1", wanted: "v1.34.1"},
		{name: "a first version for a provider that chose its own", running: "1.31.4-gke.1", wanted: "v1.34.3", refusal: "go one at a time"},
		{name: "three minor versions", asked: "v1.31.1", running: "v1.31.1", wanted: "v1.34.3", refusal: "v1.32, then v1.33, then v1.34.3"},
		{name: "a major version", asked: "v1.33.1", running: "v1.33.1", wanted: "v2.0.0", refusal: "another major version"},
		{name: "a lower patch", asked: "v1.33.5", running: "v1.33.5", wanted: "v1.33.1", refusal: "cannot be downgraded"},
		{name: "taking back a minor version", asked: "v1.34.0", running: "v1.33.1", wanted: "v1.33.1", refusal: "cannot be downgraded"},
		{name: "the control plane is behind", asked: "v1.33.1", running: "v1.32.1", wanted: "v1.34.0", refusal: "the control plane is still at v1.32.1"},
		{name: "a pool is behind", asked: "v1.33.1", running: "v1.33.1", pool: "v1.32.1", wanted: "v1.34.0", refusal: "is still at v1.32.1; finish the upgrade to v1.33.1"},
	} {
		err := checkUpgrade(c.wanted, readiness.Snapshot{
			ControlPlane: contract.Set{{Object: map[string]any{"spec": map[string]any{"version": c.asked}, "status": map[string]any{"version": c.running}}}}[0],
			Deployments:  contract.Set{{Object: map[string]any{"spec": map[string]any{"template": map[string]any{"spec": map[string]any{"version": c.pool}}}}}},
		})
		if c.refusal == "" {
			assert.NoError(t, err, c.name)
		} else {
			assert.ErrorContains(t, err, c.refusal, c.name)
		}
	}
}

func TestAManagedControlPlanesOwnSpellingIsNoUpgrade(t *testing.T) {
	cluster := contract.Set{{Object: map[string]any{
		"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "spec": map[string]any{"topology": map[string]any{"version": "v1.34.3"}},
	}}}
	for reported, want := range map[string]string{"1.34": "v1.34.3", "1.34.0": "v1.34.3", "v1.34.3-eks-1": "v1.34.3", "1.33.0": "v1.33.0", "": ""} {
		controlPlane := contract.Set{{Object: map[string]any{"kind": "AWSManagedControlPlane", "status": map[string]any{"version": reported}}}}[0]
		w := &Prepared{diff: diff{objects: cluster, live: readiness.Snapshot{ControlPlane: controlPlane}}}
		assert.Equal(t, want, w.RunningVersion(), reported)
	}
}

func objectsOf(t *testing.T, format string, a ...any) contract.Set {
	objects, err := templates.Objects("test", fmt.Sprintf(format, a...))
	require.NoError(t, err)
	return objects
}

const managedCluster = `
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c}, spec: {
  controlPlaneRef: {apiGroup: example.com, kind: ManagedControlPlane, name: c}, infrastructureRef: {apiGroup: example.com, kind: ManagedCluster, name: c}}}
---
{apiVersion: example.com/v1, kind: ManagedControlPlane, metadata: {name: c}, spec: {version: v1.34.3}}
---
{apiVersion: example.com/v1, kind: ManagedCluster, metadata: {name: c}}
---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, metadata: {name: p}, spec: {template: {spec: {version: %s}}}}`

func TestAClusterThatIsHalfRestoredGetsNoBlankParts(t *testing.T) {
	o := objectsOf(t, managedCluster, "v1.34.3")
	desired := &Desired{Objects: o, Cluster: object.RefOf(o[0])}
	check := func(controlPlane, infrastructure contract.Object) error {
		return checkIdentity(desired, readiness.Snapshot{Cluster: o[0], ControlPlane: controlPlane, Infrastructure: infrastructure}, State{Created: true})
	}
	assert.NoError(t, check(o[1], o[2]))
	assert.ErrorContains(t, check(nil, o[2]), "ManagedControlPlane c once existed and is gone")
	assert.ErrorContains(t, check(o[1], nil), "ManagedCluster c once existed and is gone")

	adopted := readiness.Snapshot{Cluster: o[0], ControlPlane: o[1]}
	assert.ErrorContains(t, checkIdentity(desired, adopted, State{}), "exists without its ManagedCluster c", "a plan must refuse what Apply would")
}

func TestPoolsWaitForAControlPlaneThatGivesNoVersion(t *testing.T) {
	for pool, want := range map[string]bool{"v1.33.5": true, "v1.34.3": false} {
		o := objectsOf(t, managedCluster, pool)
		assert.Equal(t, want, diff{objects: o, live: readiness.Snapshot{ControlPlane: o[1], Pools: o[3:]}}.upgrading(), pool)
	}
	served := "v1.33.9-eks-1"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, `{"gitVersion": %q}`, served) }))
	defer server.Close()
	w := &waiter{connect: func(context.Context) (*object.Client, func(), error) {
		client, err := object.NewClient(&rest.Config{Host: server.URL})
		return client, client.Close, err
	}}
	for _, want := range []string{"control plane: its API is v1.33.9-eks-1, not yet v1.34", ""} {
		waiting, err := w.askWorkload(t.Context(), readiness.Snapshot{ControlPlane: objectsOf(t, managedCluster, "v1.33.5")[1]}, readiness.Goal{})
		require.NoError(t, err)
		assert.Equal(t, want, waiting)
		served = "v1.34.1-eks-1"
	}
}

func TestAPoolThatItsCloudScalesKeepsItsSize(t *testing.T) {
	const pool = `{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, spec: {replicas: %d},
  metadata: {name: p, annotations: {%s}, managedFields: [{manager: %s, fieldsV1: {"f:spec": {"f:replicas": {}}}}]}}`
	const by = contract.ManagedByAnnotation
	for name, c := range map[string]struct {
		inTemplate, onLive, manager string
		want                        any
	}{
		"a pool of a fixed size":           {manager: "provider", want: int64(2)},
		"the annotation switched off":      {by + `: "false"`, by + `: "false"`, "provider", int64(2)},
		"not yet resized, so not set to 1": {by + `: ""`, by + `: ""`, object.FieldManager, int64(7)},
		"resized":                          {by + `: ""`, by + `: ""`, "provider", nil},
		"annotated by the provider":        {"", by + ": aks", "provider", nil},
	} {
		kept := keepScaledReplicas(objectsOf(t, pool, 2, c.inTemplate, "none")[0], objectsOf(t, pool, 7, c.onLive, c.manager)[0])
		assert.Equal(t, c.want, contract.Field(kept, "spec.replicas"), name)
	}
}
