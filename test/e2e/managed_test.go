package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

var (
	machinePoolKind = schema.FromAPIVersionAndKind("cluster.x-k8s.io/v1beta2", "MachinePool")
	localPoolKind   = schema.FromAPIVersionAndKind("infrastructure.sandbox.slipway.dev/v1alpha1", "LocalMachinePool")
	resourceSetKind = schema.FromAPIVersionAndKind("addons.cluster.x-k8s.io/v1beta2", "ClusterResourceSet")
)

func TestAManagedClusterIsReadyOnlyAsItsRecordSays(t *testing.T) {
	t.Parallel()
	u := newTeam(t)
	u.slipway("template", "add", u.namespace, "--from", "testdata/managed.yaml")
	version, variables, pool := "v1.33.5", `TOKEN_LIFETIME: 12s, APPLY_ONCE: "true"`, "replicas: 2"
	record := func() string {
		return recordYAML("shop", "template: {name: %s, version: 1.0.0}, kubernetesVersion: %s, variables: {%s}, nodePools: [{name: general, %s}]",
			u.namespace, version, variables, pool)
	}
	u.apply(record())
	inside := u.inside("shop")
	requireAll(t, inside, gvr.Node, "", 2, "self.status.nodeInfo.kubeletVersion == 'v1.33.5'")
	expiring, err := clientcmd.RESTConfigFromKubeConfig([]byte(u.slipway("kubeconfig", "shop", "--admin").stdout))
	require.NoError(t, err)
	require.NotEmpty(t, expiring.BearerToken)

	t.Log("an upgrade reaches the pool, which its provider calls ready all along")
	version = "v1.34.3"
	u.apply(record())
	requireAll(t, inside, gvr.Node, "", 2, "self.status.nodeInfo.kubeletVersion == 'v1.34.3'")

	t.Log("so do a shape, labels and the autoscaler's bounds")
	pool = "autoscaling: {min: 1, max: 5}, labels: {node.cluster.x-k8s.io/team: a}, variables: {INSTANCE_TYPE: large}"
	u.apply(record())
	requireAll(t, inside, gvr.Node, "", 2,
		"self.metadata.labels['node.kubernetes.io/instance-type'] == 'large' && self.metadata.labels['node.cluster.x-k8s.io/team'] == 'a'")
	requireAll(t, u.admin, localPoolKind, u.namespace, 1, "self.spec.scaling == {'minSize': 1, 'maxSize': 5}")
	requireAll(t, u.admin, machinePoolKind, u.namespace, 1, "'cluster.x-k8s.io/replicas-managed-by' in self.metadata.annotations")
	assert.Contains(t, u.try(strings.Replace(record(), "min: 1", "min: 3", 1), "apply", "-f", "-").stderr, "apply it with replicas: 3 first")
	pool = "replicas: 1, variables: {INSTANCE_TYPE: large}"
	u.apply(record())
	requireAll(t, inside, gvr.Node, "", 1, "true")

	t.Log("what would never reach the Nodes is refused")
	for change, want := range map[string]string{
		"variables: {DISK_SIZE: '50'}":               "spec.diskSize of LocalMachinePool shop-general, and leave the machines as they are",
		"labels: {node-role.kubernetes.io/batch: a}": "would never reach a Node",
	} {
		out := u.try(strings.Replace(record(), pool, change, 1), "apply", "-f", "-")
		assert.Equal(t, 2, out.code)
		assert.Contains(t, out.stderr, want)
	}

	t.Log("a set that applies once stays so until its resources change, and then they reach the cluster")
	login := object.NewRef(gvr.ConfigMap, "default", "login")
	variables = "TOKEN_LIFETIME: 12s"
	u.apply(record())
	requireAll(t, u.admin, resourceSetKind, u.namespace, 1, "self.spec.strategy == 'ApplyOnce'")
	for _, password := range []string{"second", "third"} {
		variables = "TOKEN_LIFETIME: 12s, PASSWORD: " + password
		assert.Equal(t, password == "second", strings.Contains(u.try(record(), "plan", "-f", "-").stdout, "made again"))
		u.apply(record())
		await(t, inside, login, fmt.Sprintf("self.data.password == %q", password))
	}
	before := u.adminWrites()
	u.apply(record())
	assert.Equal(t, before, u.adminWrites())

	t.Log("the first token has expired by now or soon does, and the kubeconfig for people has not")
	require.Eventually(t, func() bool {
		_, err := clientFor(t, expiring).Discovery().ServerVersion()
		return apierrors.IsUnauthorized(err)
	}, waitTimeout, time.Second)
	requireAll(t, inside, gvr.Node, "", 1, "true")
}
