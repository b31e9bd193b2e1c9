package real

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func readyCondition(node corev1.Node) corev1.NodeCondition {
	return node.Status.Conditions[slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })]
}

func TestOneRecordGivesAReadyCluster(t *testing.T) {
	a, r := mainAdmin(t), newRecord("shop")
	a.publish(r.name, "1.0.0", storefront("greeting: Ahoy"), nil)

	t.Log("with only its machines, the cluster has no network")
	a.apply(r, "--no-wait")
	a.deleteAtEnd(r)
	inside := a.inside(r)
	eventually(t, func(c *assert.CollectT) {
		nodes, err := inside.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		require.Len(c, nodes.Items, 2)
	})
	for _, node := range inside.nodes() {
		require.Equal(t, corev1.ConditionFalse, readyCondition(node).Status)
		require.Contains(t, readyCondition(node).Message, "NetworkPluginNotReady")
	}

	a.apply(r)
	for _, node := range inside.nodes() {
		assert.Equal(t, corev1.ConditionTrue, readyCondition(node).Status)
	}
	a.requireNoChange(r)

	t.Log("the Helm test's request went by name through the Service, to a pod on another node")
	visitor := inside.kubectl("get", "-n", "shop", "pod/storefront-test", "-o", "jsonpath={.spec.nodeName}")
	server := inside.kubectl("get", "-n", "shop", "pods", "-l", "app.kubernetes.io/name=storefront", "-o", "jsonpath={.items[0].spec.nodeName}")
	assert.NotEqual(t, visitor, server)
	assert.Contains(t, inside.kubectl("logs", "-n", "shop", "storefront-test"), "Ahoy, on "+server)

	t.Log("without the record's pull secret, the registry refuses the storefront's image")
	inside.kubectl("run", "stranger", "--image=registry.sandbox.invalid/busybox:1", "--image-pull-policy=Always")
	eventually(t, func(c *assert.CollectT) {
		events, _ := inside.try("", "kubectl", "get", "events", "--field-selector=involvedObject.name=stranger,reason=Failed")
		require.Contains(c, events, "401 Unauthorized")
	})
}
