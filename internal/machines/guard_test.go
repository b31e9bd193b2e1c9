package machines

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway.dev/slipway/internal/machines/capi"
	"slipway.dev/slipway/internal/machines/progress"
)

func TestM3_WhichVersionChangesAreAllowed(t *testing.T) {
	for _, c := range []struct{ name, asked, running, pool, wanted, refusal string }{
		{name: "a new cluster", wanted: "v1.34.0"},
		{name: "a patch", asked: "v1.33.1", running: "v1.33.1", wanted: "v1.33.5"},
		{name: "a minor version", asked: "v1.33.1", running: "v1.33.1", pool: "v1.33.1", wanted: "v1.34.0"},
		{name: "a distribution's suffix", asked: "v1.33.1+rke2r1", running: "v1.33.1+rke2r1", wanted: "v1.34.1+rke2r2"},
		{name: "a provider that keeps no patch number", asked: "v1.33", running: "1.33.0", wanted: "v1.33.5"},
		{name: "taking back a patch that never came up", asked: "v1.33.99", running: "v1.33.1", wanted: "v1.33.1"},
		{name: "going on with an upgrade", asked: "v1.34.0", running: "v1.33.1", pool: "v1.33.1", wanted: "v1.34.1"},
		{name: "three minor versions", asked: "v1.31.1", running: "v1.31.1", wanted: "v1.34.3", refusal: "v1.32, then v1.33, then v1.34.3"},
		{name: "a major version", asked: "v1.33.1", running: "v1.33.1", wanted: "v2.0.0", refusal: "another major version"},
		{name: "a lower patch", asked: "v1.33.5", running: "v1.33.5", wanted: "v1.33.1", refusal: "cannot be downgraded"},
		{name: "taking back a minor version", asked: "v1.34.0", running: "v1.33.1", wanted: "v1.33.1", refusal: "cannot be downgraded"},
		{name: "the control plane is behind", asked: "v1.33.1", running: "v1.32.1", wanted: "v1.34.0", refusal: "the control plane is still at v1.32.1"},
		{name: "a pool is behind", asked: "v1.33.1", running: "v1.33.1", pool: "v1.32.1", wanted: "v1.34.0", refusal: "is still at v1.32.1; finish the upgrade to v1.33.1"},
	} {
		err := checkUpgrade(c.wanted, progress.Snapshot{
			ControlPlane: capi.Set{{Object: map[string]any{"spec": map[string]any{"version": c.asked}, "status": map[string]any{"version": c.running}}}}[0],
			Deployments:  capi.Set{{Object: map[string]any{"spec": map[string]any{"template": map[string]any{"spec": map[string]any{"version": c.pool}}}}}},
		})
		if c.refusal == "" {
			assert.NoError(t, err, c.name)
		} else {
			assert.ErrorContains(t, err, c.refusal, c.name)
		}
	}
}

func TestAManagedControlPlanesOwnSpellingIsNoUpgrade(t *testing.T) {
	cluster := capi.Set{{Object: map[string]any{
		"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "spec": map[string]any{"topology": map[string]any{"version": "v1.34.3"}},
	}}}
	for reported, want := range map[string]string{"1.34": "v1.34.3", "1.34.0": "v1.34.3", "v1.34.3-eks-1": "v1.34.3", "1.33.0": "v1.33.0", "": ""} {
		w := &Work{objects: cluster, live: progress.Snapshot{ControlPlane: capi.Set{{Object: map[string]any{"status": map[string]any{"version": reported}}}}[0]}}
		assert.Equal(t, want, w.RunningVersion(), reported)
	}
}
