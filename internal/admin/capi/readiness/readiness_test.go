package readiness_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/format/envsubst"
)

// healthy is a cluster in the shape of Cluster API 1.10, which the sandbox cannot show. Each variable breaks one thing.
const healthy = `
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: c}
spec:
  infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSCluster, name: c}
  controlPlaneRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: AWSManagedControlPlane, name: c}
status: {infrastructureReady: ${PROVISIONED:=true}, controlPlaneReady: true}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata: {name: c}
status:
  conditions: [{type: Ready, status: "False", reason: VpcReconciliationFailed, message: "AuthFailure: the credentials are not valid"}]
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: AWSManagedControlPlane
metadata: {name: c}
spec: {version: v1.33.5}
status: {version: "${RUNNING:=1.33.0}"}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: {name: md, generation: ${GENERATION:=2}}
spec:
  replicas: 1
  template: {spec: {infrastructureRef: {apiVersion: x/v1, kind: AWSMachineTemplate, name: "${TEMPLATE:=one}"}}}
status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineSet
metadata: {name: set, ownerReferences: [{kind: MachineDeployment, name: md}]}
spec:
  template: {spec: {infrastructureRef: {apiVersion: x/v1, kind: AWSMachineTemplate, name: one}}}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata: {name: m, ownerReferences: [{kind: MachineSet, name: set}]}
status:
  nodeRef: {name: node}
  failureMessage: "${FAILURE:=}"
  conditions:
  - {type: Ready, status: "True"}
  - {type: NodeHealthy, status: "${NODE:=True}", message: Node condition Ready is False.}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachinePool
metadata: {name: mp}
spec: {replicas: 2}
status:
  readyReplicas: ${POOL_READY:=2}
  nodeRefs: [{name: a}, {name: b}]
  conditions: [{type: InfrastructureReady, status: "${POOL:=True}", message: VcpuLimitExceeded}]
`

func TestWhatAV1beta1ClusterWaitsFor(t *testing.T) {
	parsed, err := envsubst.Parse("healthy", healthy)
	require.NoError(t, err)
	for settings, want := range map[string]string{
		"":                                  "",
		"PROVISIONED=false":                 "AWSCluster c: AuthFailure: the credentials are not valid",
		"RUNNING=1.32.0":                    "control plane: runs v1.32.0, not yet v1.33.5",
		"GENERATION=3":                      "MachineDeployment md: its controller has not seen the change yet",
		"TEMPLATE=two":                      "MachineDeployment md: 0 of 1 machines ready, 1 to replace",
		"NODE=False":                        "MachineDeployment md: 0 of 1 machines ready (m: Node condition Ready is False.)",
		"NODE=False FAILURE=terminated":     "MachineDeployment md: 0 of 1 machines ready (m: terminated)",
		"POOL_READY=1 POOL=False":           "MachinePool mp: 1 of 2 machines ready (VcpuLimitExceeded)",
		"NODE=False POOL_READY=0 NETWORK=0": "",
		// A Ready Node shows a network from elsewhere. Joining is then not enough, or a healthy pool could be replaced by a broken one.
		"NODE=False NETWORK=0": "MachineDeployment md: 0 of 1 machines ready (m: Node condition Ready is False.)",
	} {
		values := map[string]string{}
		for setting := range strings.FieldsSeq(settings) {
			name, value, _ := strings.Cut(setting, "=")
			values[name] = value
		}
		o, err := parsed.Objects(values)
		require.NoError(t, err)
		s := readiness.Snapshot{Cluster: o[0], Infrastructure: o[1], ControlPlane: o[2], Deployments: o[3:4], Sets: o[4:5], Machines: o[5:6], Pools: o[6:]}
		goal := readiness.Goal{Workers: []contract.Link{contract.LinkTo(o[3]), contract.LinkTo(o[6])}, Ready: values["NETWORK"] == ""}
		assert.Equal(t, want, readiness.Cluster(s, goal), settings)
	}
}
