package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/home"
	"slipway.dev/slipway/test/harness"
)

func pod(name, image, more string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: c, image: %q}], %s}}", name, image, more)
}

// awaitPod waits for a pod to have the given phase, or reason for waiting.
func (k kube) awaitPod(t *testing.T, object client.Object, want string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var pod corev1.Pod
		require.NoError(c, k.Get(t.Context(), client.ObjectKeyFromObject(object), &pod))
		require.NotEmpty(c, pod.Status.ContainerStatuses)
		got := string(pod.Status.Phase)
		if waiting := pod.Status.ContainerStatuses[0].State.Waiting; waiting != nil {
			got = waiting.Reason
		}
		assert.Equal(c, want, got)
	})
}

func TestWorkloadsRunAndFailAsInARealCluster(t *testing.T) {
	k := connect(t, harness.NewCluster(t, harness.ClusterOptions{NeedsNetwork: true}).Config, "default")
	node := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Node", "metadata": map[string]any{"name": "node-1"}}}
	network := testdata(t, "network.yaml")

	t.Run("only pods on the host's network start before the network does", func(t *testing.T) {
		app := k.apply(t, pod("app", "app:1", "tolerations: [{operator: Exists}]"))[0]
		k.awaitCondition(t, k.apply(t, pod("host", "app:1", "hostNetwork: true, tolerations: [{operator: Exists}]"))[0], "Ready", "True")
		k.awaitPod(t, app, "ContainerCreating")
		k.awaitCondition(t, node, "Ready", "False")

		k.apply(t, network)
		k.awaitCondition(t, node, "Ready", "True")
		k.awaitCondition(t, app, "Ready", "True")

		k.apply(t, strings.Replace(network, "network:1", "network:broken", 1))
		k.awaitCondition(t, node, "Ready", "False")
		k.awaitCondition(t, app, "Ready", "False")

		k.apply(t, network)
		k.awaitCondition(t, app, "Ready", "True")
	})

	t.Run("a private image waits for a pull secret", func(t *testing.T) {
		image := harness.PrivateRegistry + "/app:1"
		k.apply(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: pull}]}")
		pods := k.apply(t, pod("named", image, "imagePullSecrets: [{name: pull}]")+"\n---\n"+pod("by-account", image, "serviceAccountName: puller"))
		for _, p := range pods {
			k.awaitPod(t, p, "ImagePullBackOff")
		}
		require.NoError(t, k.Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "pull"},
			Type:       corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: harness.PullSecretJSON()},
		}))
		for _, p := range pods {
			k.awaitCondition(t, p, "Ready", "True")
		}
		supplied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "sandbox-registry"}}
		require.True(t, connect(t, harness.Admin(t), "default").exists(t.Context(), supplied))
		supplied.ResourceVersion = ""
		require.NoError(t, k.Create(t.Context(), supplied))
		k.awaitCondition(t, k.apply(t, pod("supplied", image, "imagePullSecrets: [{name: sandbox-registry}]"))[0], "Ready", "True")
		k.awaitPod(t, k.apply(t, pod("unnamed", image, ""))[0], "ImagePullBackOff")
	})

	t.Run("work completes unless its image is broken", func(t *testing.T) {
		const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {backoffLimit: 4, template: {spec: {restartPolicy: Never, containers: [{name: c, image: %q}]}}}}"
		k.awaitCondition(t, k.apply(t, fmt.Sprintf(job, "good", "app:1"))[0], "Complete", "True")
		// Four real back-offs would take 150 s, which is more than the tests wait.
		k.awaitCondition(t, k.apply(t, fmt.Sprintf(job, "bad", "app:broken"))[0], "Failed", "BackoffLimitExceeded")
		k.awaitPod(t, k.apply(t, pod("hook", "app:1", "restartPolicy: OnFailure"))[0], "Succeeded")
		k.awaitPod(t, k.apply(t, pod("bad-hook", "app:broken", "restartPolicy: OnFailure"))[0], "Failed")
		k.awaitPod(t, k.apply(t, pod("server", "app:broken", ""))[0], "CrashLoopBackOff")
	})

	t.Run("a pod takes the time it is told to", func(t *testing.T) {
		began := time.Now()
		slow := strings.Replace(pod("slow", "app:1", ""), "name: slow", "name: slow, annotations: {sandbox.slipway.dev/startup: 1500ms}", 1)
		k.awaitCondition(t, k.apply(t, slow)[0], "Ready", "True")
		assert.GreaterOrEqual(t, time.Since(began), 1500*time.Millisecond)
	})

	t.Run("a claim gets a volume, which goes with it", func(t *testing.T) {
		claim := k.apply(t, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")[0]
		user := k.apply(t, pod("user", "app:1", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"))[0]
		k.awaitCondition(t, user, "Ready", "True")
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.GetUID())}}
		require.True(t, k.exists(t.Context(), volume))
		require.NoError(t, k.Delete(t.Context(), user))
		require.NoError(t, k.Delete(t.Context(), claim))
		k.awaitGone(t, volume)
	})
}

func TestAnAPIServerIsAuditedStoppedAndHung(t *testing.T) {
	c := harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	cfg := rest.CopyConfig(c.Config)
	cfg.UserAgent = "slipway/test"
	k := connect(t, cfg, "default")
	kept := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "kept"}}
	require.NoError(t, k.Create(t.Context(), kept.DeepCopy(), client.DryRunAll))
	require.NoError(t, k.Create(t.Context(), kept))
	require.NoError(t, k.Delete(t.Context(), kept, client.DryRunAll))
	harness.Namespace(t, c.Config)
	assert.Equal(t, []harness.Write{{Verb: "create", Resource: "configmaps", Namespace: "default", Name: "kept", UserAgent: "slipway/test"}},
		harness.Writes(t, "", c.Name))

	get := func(timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		return k.Get(ctx, client.ObjectKeyFromObject(kept), kept)
	}
	harness.HangAPI(t, "", c.Name)
	require.ErrorIs(t, get(time.Second), context.DeadlineExceeded)
	harness.StartAPI(t, "", c.Name)
	require.NoError(t, get(waitTimeout))
	harness.StopAPI(t, "", c.Name)
	require.ErrorIs(t, get(waitTimeout), syscall.ECONNREFUSED)
	harness.StartAPI(t, "", c.Name)
	require.NoError(t, get(waitTimeout))
}

func TestAClusterEndsWithItsOwner(t *testing.T) {
	dir := os.Getenv("SLIPWAY_SANDBOX_DIR")
	owner := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, owner.Start())
	endpoint, err := control.Connect(home.Dir(dir))
	require.NoError(t, err)
	info, err := endpoint.Create(t.Context(), "owned", cluster.Standalone{APIOnly: true, Owner: owner.Process.Pid})
	require.NoError(t, err)
	require.Contains(t, status(t, dir).Clusters, info)

	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())
	eventually(t, func(c *assert.CollectT) { assert.NoFileExists(c, info.Kubeconfig) })
	assert.NotContains(t, sandbox(t, dir, "status"), "owned")
}
