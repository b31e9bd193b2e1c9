package faults

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// agent joins a standalone cluster, and runs what the agent's pod would, since the sandbox's nodes run none. The agent reaches
// its API server by way of the proxy, which therefore sees both its own writes and those that come through the tunnel.
//
// It is killed with the operator. One that lived on would pause for up to 8 s before each new connection.
type agent struct {
	*scenario
	gateway, ownKubeconfig string
	// args are the pod's. They are nil until the cluster has joined.
	args    []string
	running *process
}

// newAgent must not be called while another scenario has an agent, because an admin cluster has one gateway URL.
func newAgent(sc *scenario) *agent {
	a := &agent{scenario: sc, gateway: harness.FreeAddress(sc), ownKubeconfig: filepath.Join(sc.TempDir(), "kubeconfig")}
	sc.adopted = true
	require.NoError(sc, sc.leadTo(harness.NewCluster(sc, harness.ClusterOptions{NeedsNetwork: true}).Config))
	require.NoError(sc, os.WriteFile(a.ownKubeconfig, kubeconfigFor(sc.workload), 0o600))
	// The next scenario's gateway must make these again, to be killed after doing so.
	sc.Cleanup(func() {
		sc.delete(object.NewRef(gvr.Secret, v1.SystemNamespace, tunnel.GatewayName))
		sc.delete(object.NewRef(gvr.ConfigMap, v1.SystemNamespace, tunnel.GatewayName))
	})
	return a
}

func (a *agent) gatewayFlags() []string {
	return []string{"--gateway-url=https://" + a.gateway, "--gateway-address=" + a.gateway, "--agent-image=example.com/slipway:1"}
}

// keepRunning starts the agent once the gateway listens, unless its pod would be gone. Ending alive kills it.
func (a *agent) keepRunning(alive context.Context) {
	if a.running != nil || a.args == nil && !a.join() {
		return
	}
	if namespace := a.find(gvr.Namespace, "", tunnel.Namespace); namespace == nil || namespace.GetDeletionTimestamp() != nil {
		return
	}
	if conn, err := net.Dial("tcp", a.gateway); err == nil {
		_ = conn.Close()
		a.running = a.spawn(alive, a.args...)
	}
}

// join applies the output of "slipway join", once the record says that it waits for that.
func (a *agent) join() (joined bool) {
	record := a.record()
	if record == nil {
		return false
	}
	if ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady); ready == nil || ready.Reason != v1.ReasonUnreachable {
		return false
	}
	var failure strings.Builder
	cmd := exec.CommandContext(a.Context(), harness.Slipway(a), "join", "shop", "-n", a.namespace, "--kubeconfig", harness.AdminKubeconfig(a))
	cmd.Stderr = &failure
	manifest, err := cmd.Output()
	require.NoError(a, err, failure.String())
	a.apply(a.inside(), a.parse(string(manifest))...)
	var deployment appsv1.Deployment
	require.NoError(a, a.inside().GetInto(a.Context(), object.NewRef(gvr.Deployment, tunnel.Namespace, tunnel.Name), &deployment))
	a.args = append(deployment.Spec.Template.Spec.Containers[0].Args, "--kubeconfig", a.ownKubeconfig, "--ready-file", filepath.Join(a.TempDir(), "ready"))
	return true
}

// wait returns the agent's log once it has exited.
func (a *agent) wait() string {
	defer func() { a.running = nil }()
	return a.running.wait()
}

// isRemoved reports whether the cluster has neither the agent nor its rights.
func (a *agent) isRemoved() bool {
	binding := object.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding"}.GroupVersionKind()
	return a.find(gvr.Namespace, "", tunnel.Namespace) == nil && a.find(binding, "", tunnel.Name) == nil
}
