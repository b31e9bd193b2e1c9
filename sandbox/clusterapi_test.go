package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"slipway.dev/slipway/sandbox/internal/kubelet"
	"slipway.dev/slipway/test/harness"
)

// example is a cluster made from a file in testdata, with its network applied.
type example struct {
	admin, workload kube
	byKind          map[string]*unstructured.Unstructured
}

func makeExample(t *testing.T, name string) example {
	t.Helper()
	e := example{admin: connect(t, harness.Admin(t), harness.Namespace(t, harness.Admin(t))), byKind: map[string]*unstructured.Unstructured{}}
	for _, object := range e.admin.apply(t, testdata(t, name+".yaml")) {
		e.byKind[object.GetKind()] = object
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: e.admin.namespace, Name: name + "-kubeconfig"}}
	eventually(t, func(c *assert.CollectT) { assert.True(c, e.admin.exists(t.Context(), secret)) })
	cfg, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["value"])
	require.NoError(t, err)
	e.workload = connect(t, cfg, "default")
	e.workload.apply(t, testdata(t, "network.yaml"))
	e.admin.awaitCondition(t, e.byKind["Cluster"], "Available", "True")
	return e
}

// awaitNodes waits until describe gives exactly the wanted values for the cluster's nodes.
func (e example) awaitNodes(t *testing.T, describe func(corev1.Node) string, want ...string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var nodes corev1.NodeList
		require.NoError(c, e.workload.List(t.Context(), &nodes))
		var got []string
		for _, node := range nodes.Items {
			got = append(got, describe(node))
		}
		assert.ElementsMatch(c, want, got)
	})
}

func taints(node corev1.Node) string {
	var keys []string
	for _, taint := range node.Spec.Taints {
		keys = append(keys, taint.Key)
	}
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

func TestAKubeadmClusterIsMadeUpgradedAndDeleted(t *testing.T) {
	t.Parallel()
	e := makeExample(t, "kubeadm")
	e.awaitNodes(t, taints, "node-role.kubernetes.io/control-plane", "pool", "pool")
	poolAndVersion := func(n corev1.Node) string { return n.Labels["pool"] + "@" + n.Status.NodeInfo.KubeletVersion }
	e.awaitNodes(t, poolAndVersion, "@v1.33.5", "workers@v1.33.5", "workers@v1.33.5")

	t.Log("the provider keeps a field that was set to its zero value")
	require.True(t, e.admin.exists(t.Context(), e.byKind["LocalCluster"]))
	assert.Contains(t, e.byKind["LocalCluster"].Object["spec"], "externalCloudProvider")

	t.Log("Cluster API's webhooks and the provider's policy refuse bad changes")
	refused := func(kind, patch string) error {
		return e.admin.Patch(t.Context(), e.byKind[kind], client.RawPatch(client.Merge.Type(), []byte(patch)))
	}
	require.ErrorContains(t, refused("KubeadmControlPlane", `{"spec":{"version":"v1.35.0"}}`), "admission webhook")
	require.ErrorContains(t, refused("LocalMachineTemplate", `{"spec":{"template":{"spec":{"image":"other"}}}}`), "immutable")
	require.ErrorContains(t, refused("LocalCluster", `{"spec":{"podStartup":"soon"}}`), "spec.podStartup")

	t.Log("an upgrade replaces and drains every machine")
	evicted := e.workload.apply(t, pod("app", "app:1", ""))[0]
	e.workload.awaitCondition(t, evicted, "Ready", "True")
	e.admin.patch(t, e.byKind["KubeadmControlPlane"], `{"spec":{"version":"v1.34.3"}}`)
	e.admin.patch(t, e.byKind["MachineDeployment"], `{"spec":{"template":{"spec":{"version":"v1.34.3"}}}}`)
	e.awaitNodes(t, poolAndVersion, "@v1.34.3", "workers@v1.34.3", "workers@v1.34.3")
	e.workload.awaitGone(t, evicted)

	t.Log("a load balancer blocks deletion")
	service := e.workload.apply(t, "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}")[0]
	eventually(t, func(c *assert.CollectT) {
		require.True(c, e.workload.exists(t.Context(), service))
		assert.NotEmpty(c, service.GetFinalizers())
	})
	require.NoError(t, e.admin.Delete(t.Context(), e.byKind["Cluster"]))
	assert.Contains(t, e.admin.awaitCondition(t, e.byKind["LocalCluster"], "Ready", "LoadBalancersExist").Message, "default/web")
	require.NoError(t, e.workload.Delete(t.Context(), service))
	e.admin.awaitGone(t, e.byKind["Cluster"])
	assert.NotContains(t, sandbox(t, os.Getenv("SLIPWAY_SANDBOX_DIR"), "status"), e.admin.namespace)
	eventually(t, func(c *assert.CollectT) {
		var secrets corev1.SecretList
		require.NoError(c, e.admin.List(t.Context(), &secrets, client.InNamespace(e.admin.namespace)))
		assert.Empty(c, secrets.Items)
	})
}

func TestAHostedClusterWaitsForItsCloudControllerAndIsDeletedWithItsAPIStopped(t *testing.T) {
	t.Parallel()
	e := makeExample(t, "hosted")
	e.awaitNodes(t, taints, kubelet.UninitializedTaint+" pool")
	e.workload.apply(t, pod("cloud-controller-manager", "ccm:1", "tolerations: [{operator: Exists}]"))
	e.awaitNodes(t, taints, "pool")

	t.Log("a disruption budget holds a machine")
	guarded := e.workload.apply(t, strings.Replace(pod("guarded", "app:1", ""), "name: guarded", "name: guarded, labels: {app: guarded}", 1)+`
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}`)[0]
	e.workload.awaitCondition(t, guarded, "Ready", "True")
	machine := e.admin.parse(t, "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine}")[0]
	node, _, _ := unstructured.NestedString(guarded.Object, "spec", "nodeName")
	machine.SetName(node)
	e.admin.patch(t, e.byKind["MachineDeployment"], `{"spec":{"replicas":0}}`)
	assert.Contains(t, e.admin.awaitCondition(t, machine, "Deleting", "DrainingNode").Message, "default/guarded")
	e.workload.awaitCondition(t, guarded, "Ready", "True")

	harness.StopAPI(t, e.admin.namespace, "hosted")
	require.NoError(t, e.admin.Delete(t.Context(), e.byKind["Cluster"]))
	e.admin.awaitGone(t, e.byKind["Cluster"])
}

func TestAClusterClassRotatesImmutableTemplatesAndABrokenImageNeverBoots(t *testing.T) {
	t.Parallel()
	e := makeExample(t, "class")
	setImage := func(image string) {
		e.admin.patch(t, e.byKind["Cluster"], `{"spec":{"topology":{"variables":[{"name":"image","value":"`+image+`"}]}}}`)
	}
	image := func(n corev1.Node) string { return n.Status.NodeInfo.OSImage }

	setImage("broken")
	assert.NotEmpty(t, e.admin.awaitCondition(t, e.byKind["Cluster"], "RollingOut", "True").Message)
	eventually(t, func(c *assert.CollectT) {
		require.True(c, e.admin.exists(t.Context(), e.byKind["Cluster"]))
		status, err := e.byKind["Cluster"].MarshalJSON()
		require.NoError(c, err)
		assert.Contains(c, string(status), "quota is exceeded")
	})
	e.awaitNodes(t, image, "linux")

	setImage("linux-2")
	e.awaitNodes(t, image, "linux-2")
	require.NoError(t, e.admin.Delete(t.Context(), e.byKind["Cluster"]))
	e.admin.awaitGone(t, e.byKind["Cluster"])
}
