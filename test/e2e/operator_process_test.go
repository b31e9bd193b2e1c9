package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// operatorProcess is the binary's operator, with no rights but those that the chart gives its service account.
type operatorProcess struct {
	*fleet
	cmd  *exec.Cmd
	log  string
	wait func() error
}

// operatorInstalled keeps the tests from installing the chart's objects more than once.
var operatorInstalled sync.Once

// signIn returns a connection to the admin cluster as a service account, and the same as a kubeconfig file.
func (f *fleet) signIn(namespace, account string) (*rest.Config, string) {
	return f.signInTo(harness.Admin(f.t), namespace, account)
}

func (f *fleet) signInTo(admin *rest.Config, namespace, account string) (*rest.Config, string) {
	token, err := core.NewForConfigOrDie(admin).ServiceAccounts(namespace).CreateToken(f.t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(f.t, err)
	config := rest.AnonymousClientConfig(admin)
	config.BearerToken = token.Status.Token
	path := filepath.Join(f.t.TempDir(), "kubeconfig")
	require.NoError(f.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"admin": {Server: admin.Host, CertificateAuthority: admin.CAFile, CertificateAuthorityData: admin.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{account: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"admin": {Cluster: "admin", AuthInfo: account}},
		CurrentContext: "admin",
	}, path))
	return config, path
}

func (f *fleet) installOperator() {
	operatorInstalled.Do(func() {
		f.slipway("init", "--operator", "--image", "registry.example.com/slipway:test")
		// The sandbox's provider has a group of its own, and brings a role for it as the manual says.
		await(f.t, f.admin, object.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: "slipway-operator-providers"}, "size(self.rules) > 0")
	})
}

// startOperator starts one for the fleet's shard, and stops it when the test ends.
func (f *fleet) startOperator(flags ...string) *operatorProcess {
	f.installOperator()
	_, kubeconfig := f.signIn(v1.SystemNamespace, "slipway-operator")
	p := &operatorProcess{fleet: f, log: filepath.Join(f.t.TempDir(), "operator.log")}
	log, err := os.Create(p.log)
	require.NoError(f.t, err)
	p.cmd = exec.Command(harness.Slipway(f.t), append([]string{"operator", "--kubeconfig", kubeconfig, "--shard", f.shard, "--probe-interval=2s"}, flags...)...)
	p.cmd.Stderr = log
	require.NoError(f.t, p.cmd.Start())
	p.wait = sync.OnceValue(p.cmd.Wait)
	require.NoError(f.t, log.Close())
	f.t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		_ = p.wait()
		assert.NotContains(f.t, p.logged(), "is forbidden: User", "the chart's rights must be enough")
		if f.t.Failed() {
			f.t.Logf("the operator's log:\n%s", p.logged())
		}
	})
	f.t.Cleanup(func() {
		if p.cmd.ProcessState == nil && !f.t.Failed() {
			p.removeRecords()
			p.stop()
		}
	})
	return p
}

// removeRecords leaves the removal to the operator, so that every test also shows that it finishes one.
func (p *operatorProcess) removeRecords() {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	shard := v1.ShardLabel + "=" + p.shard
	for _, kind := range []object.Ref{p.channelRef(""), p.rolloutRef(""), object.NewRef(gvr.WorkloadCluster, p.namespace, "")} {
		resource, err := p.admin.Resource(kind)
		require.NoError(p.t, err)
		require.NoError(p.t, resource.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: shard}))
		left, err := p.admin.List(ctx, kind.GroupVersionKind(), p.namespace, shard)
		require.NoError(p.t, err)
		for _, o := range left {
			require.NoError(p.t, p.admin.Wait(ctx, object.RefOf(o), object.Gone))
		}
	}
}

func (p *operatorProcess) logged() string {
	text, err := os.ReadFile(p.log)
	require.NoError(p.t, err)
	return string(text)
}

func (p *operatorProcess) stop() {
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(p.t, p.wait(), "the operator must stop cleanly")
}

func (p *operatorProcess) kill() {
	require.NoError(p.t, p.cmd.Process.Kill())
	require.Error(p.t, p.wait())
}

// asTeamMember returns the team as a service account that has the chart's roles for teams, in its own namespace only.
func (f *fleet) asTeamMember() *team {
	f.push(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: member}}`)
	binding := `{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %s}, roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, name: member, namespace: %[2]s}]}`
	f.push(fmt.Sprintf(binding, "RoleBinding", f.namespace, "slipway-team"))
	f.push(fmt.Sprintf(binding, "ClusterRoleBinding", f.namespace, "slipway-catalog-reader"))
	config, kubeconfig := f.signIn(f.namespace, "member")
	return &team{t: f.t, namespace: f.namespace, kubeconfig: kubeconfig, admin: clientFor(f.t, config)}
}
