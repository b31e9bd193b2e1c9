package e2e

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// gatewayURL can be reached only through a link, so an operator that tried to dial its own URL would fail.
const gatewayURL = "https://gateway.invalid"

// link is an HTTP proxy that leads every CONNECT to one of some addresses, as a load balancer behind it would.
type link struct {
	url     string
	targets atomic.Pointer[[]string]
	// open has each connection, with whether it has gone silent.
	open sync.Map
}

func newLink(t *testing.T, targets ...string) *link {
	l := &link{}
	l.targets.Store(&targets)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for _, target := range *l.targets.Load() {
			if far, err := net.Dial("tcp", target); err == nil {
				near, _, _ := http.NewResponseController(w).Hijack()
				_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
				go l.carry(near, far)
				l.carry(far, near)
				return
			}
		}
		w.WriteHeader(http.StatusBadGateway)
	}))
	t.Cleanup(func() { l.drop(); server.Close() })
	l.url = server.URL
	return l
}

func (l *link) carry(from, to net.Conn) {
	silent := &atomic.Bool{}
	l.open.Store(from, silent)
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if !silent.Load() {
			_, _ = to.Write(buffer[:n])
		}
		if err != nil {
			if !silent.Load() {
				_ = to.Close()
			}
			return
		}
	}
}

func (l *link) drop() {
	l.open.Range(func(conn, _ any) bool { _ = conn.(net.Conn).Close(); return true })
}

// silence makes the open connections lose all data and never end, as when NAT has forgotten them.
func (l *link) silence() {
	l.open.Range(func(_, silent any) bool { silent.(*atomic.Bool).Store(true); return true })
}

var agentDeployment = object.NewRef(gvr.Deployment, tunnel.Namespace, tunnel.Name)

// runAgent applies a manifest, and runs what its pod would, since the sandbox's nodes run none. It returns the path of its log.
func (f *fleet) runAgent(i int, manifest string, flags ...string) (logFile string, stop func()) {
	objects, err := templates.Objects("join", manifest)
	require.NoError(f.t, err)
	for _, o := range objects {
		require.NoError(f.t, forceApply(f.t.Context(), f.clients[i], o))
	}
	var deployment appsv1.Deployment
	require.NoError(f.t, f.clients[i].GetInto(f.t.Context(), agentDeployment, &deployment))
	ctx, cancel := context.WithCancel(context.Background())
	dir := f.t.TempDir()
	args := append(deployment.Spec.Template.Spec.Containers[0].Args, "--kubeconfig", f.servers[i].Kubeconfig, "--ready-file", filepath.Join(dir, "ready"))
	cmd := (&team{t: f.t, env: f.env}).command(ctx, "", append(args, flags...)...)
	out, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(f.t, err)
	cmd.Stderr = out
	require.NoError(f.t, cmd.Start())
	stop = sync.OnceFunc(func() {
		cancel()
		_, _ = cmd.Wait(), out.Close()
	})
	f.t.Cleanup(func() {
		if stop(); f.t.Failed() {
			f.t.Logf("the agent's log:\n%s", fixture.Read(f.t, out.Name()))
		}
	})
	return out.Name(), stop
}

func (f *fleet) agentYAML(i int, version, greeting string) string {
	return fmt.Sprintf(`{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: %s, labels: {slipway.dev/shard: %s}},
  spec: {existing: {agent: {}}, deletionPolicy: Delete, platform: {name: %s, version: %s, values: {greeting: %q}}}}`, member(i), f.shard, f.platform.Name, version, greeting)
}

// throughGateway returns the configuration that "slipway kubeconfig" prints.
func (f *fleet) throughGateway(i int, l *link) *rest.Config {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(f.slipway("kubeconfig", member(i)).stdout))
	require.NoError(f.t, err)
	proxy, _ := url.Parse(l.url)
	config.Proxy = http.ProxyURL(proxy)
	return config
}

func awaitLog(t *testing.T, file, want string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(fixture.Read(t, file), want) }, waitTimeout, 50*time.Millisecond)
}

// One test has it all, because an admin cluster has one gateway URL.
func TestAClusterBehindNATIsReachedThroughItsAgent(t *testing.T) {
	t.Parallel()
	f := newFleetWithNodes(t)
	second := harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	f.servers, f.clients = append(f.servers, second), append(f.clients, clientFor(t, second.Config))
	f.publish("1.0.0")
	first, other := harness.FreeAddress(t), harness.FreeAddress(t)
	startOperator := func(address string, flags ...string) *operatorProcess {
		return f.startOperator(append([]string{"--gateway-url", gatewayURL, "--gateway-address", address, "--agent-image=example.com/slipway:1", "--lease-duration=6s"}, flags...)...)
	}
	l := newLink(t, other, first)
	f.env = []string{"HTTPS_PROXY=" + l.url}
	// takesEdit shows that work goes on.
	takesEdit := func(greeting string) {
		t.Helper()
		began := time.Now()
		f.push(f.agentYAML(0, "1.0.0", greeting))
		await(t, f.clients[0], appRef("1.0.0"), fmt.Sprintf("self.data.greeting == %q", greeting))
		t.Logf("%s: %s", greeting, time.Since(began))
		f.awaitRunning(0, "1.0.0")
	}

	// A tunnel counts as idle 5 s after its last request.
	const seldom = "--probe-interval=10s"
	operator := startOperator(first, seldom)
	f.push(f.agentYAML(0, "1.0.0", "joined"))
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionReady, v1.ReasonUnreachable)+" && self.status.conditions.exists(c, c.message.contains('slipway join c00'))")
	next := startOperator(other, seldom)
	require.Eventually(t, func() bool { conn, err := net.Dial("tcp", other); return err == nil && conn.Close() == nil }, waitTimeout, 50*time.Millisecond)

	t.Log("the agent dials one of two replicas through a proxy, and the other and the command line reach the cluster")
	manifest := f.slipway("join", member(0)).stdout
	agentLog, stopAgent := f.runAgent(0, manifest, "--rotation=2s")
	f.awaitRunning(0, "1.0.0")
	assert.FileExists(t, filepath.Join(filepath.Dir(agentLog), "ready"))
	assert.Contains(t, next.logged(), "agent connected")
	assert.NotContains(t, mustGet(t, f.clients[0], appRef("1.0.0")).Object["data"].(map[string]any)["host"], "gateway", "a bundle gets the cluster's own address")
	assert.Zero(t, f.try(f.agentYAML(0, "1.0.0", "joined"), "plan", "-f", "-", "--exit-code", "--fail-unchecked").code)
	f.apply(f.agentYAML(0, "1.0.0", "applied"))
	assert.Equal(t, "applied", f.greetingsAt("1.0.0", 0))
	assert.Contains(t, f.slipway("status", member(0)).stdout, gatewayURL+"/clusters/"+f.namespace+"/c00")

	t.Log("its token rotates, its join token is spent, and it can pass for no other cluster")
	secret := func(client *object.Client, ref object.Ref) map[string][]byte {
		var stored corev1.Secret
		require.NoError(t, client.GetInto(t.Context(), ref, &stored))
		return stored.Data
	}
	own := object.NewRef(gvr.Secret, tunnel.Namespace, tunnel.Name)
	agentSecret := tunnel.SecretRef(tunnel.Key{Namespace: f.namespace, Name: member(0)})
	backup := secret(f.admin, agentSecret)
	await(t, f.clients[0], own, fmt.Sprintf("!has(self.data.join) && self.data.token != %q", mustGet(t, f.clients[0], own).Object["data"].(map[string]any)["token"]))
	f.push(f.agentYAML(1, "1.0.0", "second"))
	theirs := f.slipway("join", member(1)).stdout
	joinURL, invalid := regexp.MustCompile(`joinURL: "[^"]*"`), "the token is not valid for this record"
	renamed := strings.Replace(theirs, "/c01\"", "/c00\"", 1)
	for _, stolen := range [][2]string{
		{manifest, invalid}, {renamed, "its join token is for"}, {joinURL.ReplaceAllLiteralString(renamed, joinURL.FindString(manifest)), invalid},
		{strings.Replace(manifest, "join:", "token:", 1), invalid},
	} {
		thief, stop := f.runAgent(1, stolen[0])
		awaitLog(t, thief, stolen[1])
		stop()
	}
	_, stopSecond := f.runAgent(1, theirs)
	f.awaitRunning(1, "1.0.0")
	config := f.throughGateway(0, l)
	config.BearerToken = f.throughGateway(1, l).BearerToken
	_, err := clientFor(t, config).Discovery().ServerVersion()
	assert.True(t, apierrors.IsUnauthorized(err), err)
	config.BearerToken = string(secret(f.clients[0], own)["token"])
	_, err = clientFor(t, config).Discovery().ServerVersion()
	assert.True(t, apierrors.IsUnauthorized(err), "an agent's token opens no cluster: %v", err)
	for i := range 2 {
		system := mustGet(t, f.clients[i], object.NewRef(gvr.Namespace, "", "kube-system"))
		assert.Contains(t, f.slipway("kubeconfig", member(i)).stdout, string(system.GetUID()), "a join from another cluster must be seen as a move")
	}

	t.Log("an idle tunnel moves to the replica that has its cluster")
	owner, stranger, addresses := operator, next, []string{first, other}
	if strings.Contains(next.logged(), `"cluster":"`+f.namespace+`/c01","step"`) {
		owner, stranger, addresses = next, operator, []string{other, first}
	}
	connections := func(p *operatorProcess) int {
		return strings.Count(p.logged(), `"agent connected","cluster":"`+f.namespace+`/c01"`)
	}
	atOwner, atStranger := connections(owner), connections(stranger)
	l.targets.Store(new(addresses[1:]))
	l.drop()
	require.Eventually(t, func() bool { return connections(stranger) > atStranger }, waitTimeout, 50*time.Millisecond)
	l.targets.Store(&addresses)
	require.Eventually(t, func() bool { return connections(owner) > atOwner }, waitTimeout, 50*time.Millisecond)
	l.targets.Store(&[]string{other, first})

	t.Log("a record that is reached in another way revokes its agent")
	f.push(strings.Replace(f.agentYAML(1, "1.0.0", "second"), "existing: {agent: {}}", f.existing(second), 1))
	awaitCheck(t, f.admin, tunnel.SecretRef(tunnel.Key{Namespace: f.namespace, Name: member(1)}), object.Gone)
	f.slipway("delete", member(1), "--yes")
	stopSecond()

	t.Log("it comes back by itself")
	watcher := clientFor(t, f.throughGateway(0, l))
	mustGet(t, watcher, appRef("1.0.0"))
	l.drop()
	takesEdit("after a dropped connection")
	l.silence()
	takesEdit("after a silent one")
	await(t, watcher, appRef("1.0.0"), "self.data.greeting == 'after a silent one'")
	operator.kill()
	takesEdit("after the loss of a replica")
	next.kill()
	require.NotEqual(t, backup["identity"], secret(f.admin, agentSecret)["identity"])
	f.merge(f.admin, agentSecret, map[string]any{"data": backup})
	operator = startOperator(first)
	takesEdit("after a restart from a backup that has an earlier token")

	t.Log("a platform upgrades the agent, and one with a broken image leaves it as it was")
	image := func() string {
		var deployment appsv1.Deployment
		require.NoError(t, f.clients[0].GetInto(t.Context(), agentDeployment, &deployment))
		return deployment.Spec.Template.Spec.Containers[0].Image
	}
	f.publishFiles("2.0.0", fixture.Files{"platform.yaml": "agent: {image: 'example.com/slipway:broken', timeout: 2s}"})
	f.publishFiles("3.0.0", fixture.Files{"platform.yaml": "agent: {image: 'example.com/slipway:3'}"})
	assert.Contains(t, f.try(f.agentYAML(0, "2.0.0", ""), "plan", "-f", "-").stdout, "image: example.com/slipway:broken")
	f.push(f.agentYAML(0, "2.0.0", ""))
	await(t, f.admin, f.memberRef(0), "self.status.failure.message.contains('the agent stays at example.com/slipway:1')")
	f.push(f.agentYAML(0, "3.0.0", ""))
	f.awaitRunning(0, "3.0.0")
	assert.Equal(t, "example.com/slipway:3", image())

	t.Log("an ingress may end TLS, and a new join ends the old kubeconfig")
	backend := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: first})
	direct := f.throughGateway(0, l)
	direct.Proxy, direct.BearerToken, direct.ServerName, direct.NextProtos = nil, "", "gateway.slipway.internal", []string{"http/1.1"}
	backend.Transport, err = rest.TransportFor(direct)
	require.NoError(t, err)
	backend.ErrorLog = log.New(io.Discard, "", 0)
	ingress := httptest.NewTLSServer(backend)
	defer ingress.Close()
	operator.stop()
	operator = startOperator(first, "--gateway-url", ingress.URL, "--gateway-ca", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ingress.Certificate().Raw})))
	await(t, f.admin, object.NewRef(gvr.ConfigMap, v1.SystemNamespace, tunnel.GatewayName), fmt.Sprintf("self.data.url == %q", ingress.URL))
	stopAgent()
	before := secret(f.admin, agentSecret)["token"]
	with := func(spec string) string {
		return strings.Replace(f.agentYAML(0, "3.0.0", "through an ingress"), "spec: {", "spec: {"+spec+", ", 1)
	}
	f.push(with("site: {mirror: not-allowed.invalid}"))
	assert.Contains(t, f.try("", "join", member(0)).stderr, "spec.site.mirror")
	f.putPullSecret("pull")
	f.push(with("imagePullSecrets: [{name: pull}]"))
	agentLog, stopAgent = f.runAgent(0, f.slipway("join", member(0), "--image=example.com/slipway:3", "--pull-secret=pull").stdout)
	await(t, f.clients[0], appRef("3.0.0"), "self.data.greeting == 'through an ingress'")
	awaitCheck(t, f.admin, agentSecret, func(live *unstructured.Unstructured) (bool, string, error) {
		token, _, err := unstructured.NestedString(live.Object, "data", "token")
		return token != base64.StdEncoding.EncodeToString(before), "the kubeconfig has its old token", err
	})
	f.awaitRunning(0, "3.0.0")

	t.Log("its pull secret follows the record's")
	login := `{"auths": {"example.com": {"username": "u", "password": "rotated"}}}`
	f.putSecret("pull", corev1.SecretTypeDockerConfigJson, map[string]string{corev1.DockerConfigJsonKey: login})
	await(t, f.clients[0], object.NewRef(gvr.Secret, tunnel.Namespace, tunnel.PullSecretName),
		fmt.Sprintf("self.data['.dockerconfigjson'] == %q", base64.StdEncoding.EncodeToString([]byte(login))))
	f.awaitRunning(0, "3.0.0")

	t.Log("deleting the record removes the agent, and revokes it")
	f.slipway("delete", member(0), "--yes")
	awaitCheck(t, f.clients[0], object.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding", Name: tunnel.Name}, object.Gone)
	awaitCheck(t, f.admin, agentSecret, object.Gone)
	awaitLog(t, agentLog, "the token is not valid for this record")
	for lines := bufio.NewScanner(strings.NewReader(operator.logged() + fixture.Read(t, agentLog))); lines.Scan(); {
		assert.NotRegexp(t, "[A-Z2-7]{26}", lines.Text(), "no token is logged")
	}
	stopAgent()
}
