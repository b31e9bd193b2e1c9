//go:build linux

package providers

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"slipway.dev/slipway/sandbox/internal/kubelet"
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/sandbox/internal/provider"
	"slipway.dev/slipway/test/harness"
)

// externalEtcd is a patch that keeps KubeadmControlPlane from looking for etcd on machines in which nothing boots.
const externalEtcd = `spec: {kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {
  endpoints: ["https://etcd.invalid:2379"], caFile: /ca.crt, certFile: /tls.crt, keyFile: /tls.key}}}}}`

// guest stands in for what a simulator of a cloud does not boot: the cluster's API server, and a Node for each Machine that the
// provider has made.
type guest struct {
	admin    client.Client
	workload kubernetes.Interface
	secrets  map[string]map[string][]byte
}

// startGuest serves the team's cluster until the test ends, and returns a client of it.
func (u team) startGuest() kubernetes.Interface {
	cluster := harness.NewCluster(u, harness.ClusterOptions{NeedsNetwork: true})
	scheme := runtime.NewScheme()
	require.NoError(u, errors.Join(corev1.AddToScheme(scheme), clusterv1.AddToScheme(scheme), bootstrapv1.AddToScheme(scheme)))
	admin, err := client.New(harness.Admin(u), client.Options{Scheme: scheme})
	require.NoError(u, err)
	pair, err := pki.NewCA("etcd")
	require.NoError(u, err)
	unused := map[string][]byte{corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key}
	g := guest{client.NewNamespacedClient(admin, u.namespace), kubernetes.NewForConfigOrDie(cluster.Config), map[string]map[string][]byte{
		"kubeconfig": {"value": []byte(read(u.T, cluster.Kubeconfig))}, "etcd": unused, "apiserver-etcd-client": unused,
	}}
	require.NoError(u, g.workload.CoreV1().Nodes().Delete(u.Context(), "node-1", metav1.DeleteOptions{}))
	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(u.Context(), func(ctx context.Context) {
			if err := client.IgnoreNotFound(g.sync(ctx)); err != nil && ctx.Err() == nil {
				u.Log("guest:", err)
			}
		}, 200*time.Millisecond)
	})
	u.Cleanup(running.Wait)
	return g.workload
}

func (g guest) sync(ctx context.Context) error {
	var cluster clusterv1.Cluster
	if err := g.admin.Get(ctx, client.ObjectKey{Name: "shop"}, &cluster); err != nil || cluster.DeletionTimestamp != nil {
		return err
	}
	for purpose, data := range g.secrets {
		err := g.admin.Create(ctx, &corev1.Secret{Data: data, ObjectMeta: metav1.ObjectMeta{
			Name: "shop-" + purpose, Labels: map[string]string{clusterv1.ClusterNameLabel: "shop"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: "shop", UID: cluster.UID}},
		}})
		if err != nil {
			return err
		}
		delete(g.secrets, purpose)
	}
	var machines clusterv1.MachineList
	err := g.admin.List(ctx, &machines)
	for _, machine := range machines.Items {
		if machine.Spec.ProviderID != "" && !machine.Status.NodeRef.IsDefined() && machine.DeletionTimestamp == nil {
			err = errors.Join(err, g.join(ctx, &machine))
		}
	}
	return err
}

func (g guest) join(ctx context.Context, machine *clusterv1.Machine) error {
	node := kubelet.NewNode(machine.Name, machine.Spec.Version)
	node.Spec.ProviderID = machine.Spec.ProviderID
	if _, controlPlane := machine.Labels[clusterv1.MachineControlPlaneLabel]; controlPlane {
		const role = "node-role.kubernetes.io/control-plane"
		node.Labels[role], node.Spec.Taints = "", []corev1.Taint{{Key: role, Effect: corev1.TaintEffectNoSchedule}}
		// Without this, KubeadmControlPlane port-forwards to the API server's pod to read its certificate.
		config := &bootstrapv1.KubeadmConfig{ObjectMeta: metav1.ObjectMeta{Name: machine.Spec.Bootstrap.ConfigRef.Name}}
		patch := client.MergeFrom(config.DeepCopy())
		config.Annotations = map[string]string{clusterv1.MachineCertificatesExpiryDateAnnotation: time.Now().AddDate(1, 0, 0).Format(time.RFC3339)}
		if err := g.admin.Patch(ctx, config, patch); err != nil {
			return err
		}
	}
	return provider.Join(ctx, g.workload, node)
}

// publishNetwork publishes a platform with only the simulated network, under the name of the team's namespace.
func (u team) publishNetwork(record document) {
	dir := u.TempDir()
	for name, text := range map[string]string{
		"platform.yaml":      "{name: " + u.namespace + ", version: 1.0.0}",
		"bundles/full.yaml":  "objects: [{name: network, bootstrap: true, files: [files/network.yaml]}]",
		"files/network.yaml": read(u.T, "..", "..", "testdata", "network.yaml"),
	} {
		require.NoError(u, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(u, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	u.slipway("", "platform", "publish", dir)
	record.set(u.T, "spec.platform", "{name: %s, version: 1.0.0}", u.namespace)
}
