package readiness_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/pkg/templates"
)

func TestAPoolsNodesMustBeAsItAsks(t *testing.T) {
	o, err := templates.Objects("pool", `
{apiVersion: cluster.x-k8s.io/v1beta1, kind: MachinePool, metadata: {name: mp}, spec: {providerIDList: [ours], template: {spec: {
  version: v1.33.5, infrastructureRef: {apiVersion: x/v1, kind: AWSManagedMachinePool, name: mp}}}}}
---
{apiVersion: x/v1, kind: AWSManagedMachinePool, metadata: {name: mp}, spec: {instanceType: large, labels: {team: a}}, status: {launchTemplateVersion: "2"}}`)
	require.NoError(t, err)
	const healthy = `{metadata: {name: one, labels: {team: a}}, spec: {providerID: ours},
  status: {nodeInfo: {kubeletVersion: v1.33.2-eks-1}, conditions: [{type: Ready, status: "True"}]}}`
	// EKS echoes the patch number of the spec, whichever it runs.
	s := healthyWith(t, map[string]string{"RUNNING": "v1.33.5"})
	s.Pools, s.Parts = o[:1], map[contract.Link]contract.Object{contract.LinkTo(o[1]): o[1]}
	goal := readiness.Goal{Workers: []contract.Link{contract.LinkTo(o[0])}, Ready: true, Now: time.Now()}
	for change, want := range map[string]string{
		"{}": "",
		"status: {nodeInfo: {kubeletVersion: v1.32.9}}":                                     "runs v1.32.9, not yet v1.33",
		"{spec: {providerID: theirs}, status: {nodeInfo: {kubeletVersion: v1.32.9}}}":       "",
		"metadata: {labels: {node.kubernetes.io/instance-type: small}}":                     "has node.kubernetes.io/instance-type=small, which the provider never changes; give the pool a new name",
		"metadata: {labels: {eks.amazonaws.com/sourceLaunchTemplateVersion: '1'}}":          "still has eks.amazonaws.com/sourceLaunchTemplateVersion=1",
		"metadata: {labels: {team: b}}":                                                     "does not have the pool's label team yet",
		"status: {conditions: []}":                                                          "is not Ready",
		"{spec: {unschedulable: true}, status: {conditions: []}}":                           "",
		"{metadata: {creationTimestamp: '2999-01-01T00:00:00Z'}, status: {conditions: []}}": "",
	} {
		var node corev1.Node
		require.NoError(t, yaml.Unmarshal([]byte(healthy), &node))
		require.NoError(t, yaml.Unmarshal([]byte(change), &node))
		if want != "" {
			want = "MachinePool mp: 0 of 1 Nodes are as wanted (Node one " + want + ")"
		}
		assert.Equal(t, want, readiness.Nodes(s, []corev1.Node{node}, goal), change)
	}
}

func TestAMachinePoolThatIsBeingResizedIsReady(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		annotation, value string
		young, ready      bool
		readyNodes        string
	}{
		"at its minimum":                   {annotation: contract.MinSizeAnnotation, value: "1", young: true, ready: true},
		"with no machine that works":       {annotation: contract.MinSizeAnnotation, value: "0", readyNodes: "0"},
		"below its minimum":                {annotation: contract.MinSizeAnnotation, value: "2"},
		"scaled by its cloud":              {annotation: contract.ManagedByAnnotation, ready: true},
		"not yet at the size it starts at": {annotation: contract.ManagedByAnnotation, young: true},
		"of a fixed size":                  {annotation: contract.ManagedByAnnotation, value: "false"},
	} {
		s := healthyWith(t, map[string]string{"POOL_READY": cmp.Or(c.readyNodes, "1")})
		s.Pools[0].SetAnnotations(map[string]string{c.annotation: c.value})
		if c.young {
			s.Pools[0].SetCreationTimestamp(metav1.NewTime(now))
		}
		waiting := readiness.Cluster(s, readiness.Goal{Workers: []contract.Link{contract.LinkTo(s.Pools[0])}, Ready: true, Now: now})
		assert.Equal(t, c.ready, waiting == "", name)
	}
}
