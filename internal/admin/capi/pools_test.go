package capi

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/pkg/object"
)

// poolWith returns a MachinePool, its infrastructure and its bootstrap object.
func poolWith(t *testing.T, kind, version, infrastructure, bootstrap string) contract.Set {
	return objectsOf(t, `
{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, metadata: {name: p}, spec: {template: {spec: {version: %s,
  infrastructureRef: {apiGroup: x, kind: %s, name: p}, bootstrap: {configRef: {apiGroup: x, kind: Config, name: p}}}}}}
---
{apiVersion: x/v1, kind: %[2]s, metadata: {name: p}, spec: {%s}}
---
{apiVersion: x/v1, kind: Config, metadata: {name: p}, spec: {%s}}`, version, kind, infrastructure, bootstrap)
}

func TestAChangeThatTheProviderWouldIgnoreIsRefused(t *testing.T) {
	for _, c := range []struct{ kind, version, infrastructure, bootstrap, refusal string }{
		{"AWSManagedMachinePool", "v1.33.5", "instanceType: large", "", "spec.instanceType of AWSManagedMachinePool p"},
		{"AWSManagedMachinePool", "v1.33.5", "labels: {a: b}", "", ""},
		{"AWSMachinePool", "v1.33.5", "maxSize: 3", "taint: a", "the change to Config p"},
		{"AWSMachinePool", "v1.34.3", "", "taint: a", ""},
		{"AWSMachinePool", "v1.33.5", "awsLaunchTemplate: {ami: b}", "taint: a", ""},
		{"AWSMachinePool", "v1.33.5", "awsLaunchTemplate: {rootVolume: {size: 9}}", "", "spec.awsLaunchTemplate.rootVolume"},
		{"AWSManagedMachinePool", "v1.33.5", "", "taint: a", ""},
		{"AzureMachinePool", "v1.33.5", "", "taint: a", ""},
		{"OCIManagedMachinePool", "v1.33.5", "nodeShape: large", "", "set spec.nodePoolCyclingDetails.isNodeCyclingEnabled to true"},
		{"OCIManagedMachinePool", "v1.33.5", "nodeShape: large, nodePoolCyclingDetails: {isNodeCyclingEnabled: true}", "", ""},
	} {
		d := diff{objects: poolWith(t, c.kind, c.version, c.infrastructure, c.bootstrap), changes: map[contract.Object]object.Change{}}
		for i, before := range poolWith(t, c.kind, "v1.33.5", "", "") {
			d.changes[d.objects[i]] = object.Change{Action: object.Update, Before: before, After: d.objects[i]}
		}
		if _, err := checkPools(d); c.refusal == "" {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorContains(t, err, c.refusal, c)
		}
	}
}

func TestANewPatchNumberIsSaidToDoNothingOnEKS(t *testing.T) {
	for kind, want := range map[string]map[string]bool{
		"AWSManagedControlPlane":   {"v1.34.1": true, "v1.34.3": false, "v1.33.5": false},
		"AzureManagedControlPlane": {"v1.34.1": false},
	} {
		for asked, warns := range want {
			live := objectsOf(t, "{apiVersion: x/v1, kind: %s, metadata: {name: c}, spec: {version: %s}}", kind, asked)[0]
			d := diff{objects: objectsOf(t, managedCluster, "v1.34.3"), live: readiness.Snapshot{ControlPlane: live}}
			assert.Equal(t, warns, len(patchWarnings(d)) > 0, fmt.Sprint(kind, asked))
		}
	}
}

func TestTheTemplatesOfARunningClusterArePairedWithTheDesired(t *testing.T) {
	// Azure's provider names a Secret after the first machine template, and a control plane may go on using it.
	const controlPlane = `{apiVersion: x/v1, kind: KubeadmControlPlane, metadata: {name: c}, spec: {
  files: [{contentFrom: {secret: {name: first-azure-json}}}], machineTemplate: {infrastructureRef: {kind: AzureMachineTemplate, name: %s}}}}
---
{apiVersion: x/v1, kind: AzureMachineTemplate, metadata: {name: %[1]s}}`
	live := objectsOf(t, controlPlane, "second")
	assert.Equal(t, live, withLiveNames(objectsOf(t, controlPlane, "second-0123456789"), live[0]))
}
