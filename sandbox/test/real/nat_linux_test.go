package real

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/sandbox/internal/network"
	"slipway.dev/slipway/test/harness"
)

// nat is a router in a network namespace of its own, between one machine and the sandbox's network.
type nat struct {
	t *testing.T
	// machine and router are the IDs of a process in each.
	machine, router string
}

// processIn returns the ID of the containerd of the machine that has a host name.
func processIn(t *testing.T, hostname string) string {
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range all {
		program, _ := os.ReadFile(dir + "/comm")
		if name, _ := os.ReadFile(dir + "/root/etc/hostname"); string(program) == "containerd\n" && string(name) == hostname+"\n" {
			return filepath.Base(dir)
		}
	}
	require.FailNow(t, "no machine is named "+hostname)
	return ""
}

// in runs a script in the network namespace of a process.
func (n nat) in(process, stdin, script string) {
	n.t.Helper()
	_, err := run(context.Background(), nil, stdin, "nsenter", "--net=/proc/"+process+"/ns/net", "sh", "-ec", script)
	require.NoError(n.t, err)
}

// nft runs the machine's own nft, which the host may lack.
func (n nat) nft(process, rules string) {
	n.t.Helper()
	n.in(process, rules, fmt.Sprintf("nsenter --mount=/proc/%[1]s/ns/mnt --pid=/proc/%[1]s/ns/pid --root=/proc/%[1]s/root nft -f -", n.machine))
}

// behindNAT gives a machine's place on the network to a router, which lets no connection in. The machine keeps its address, as a
// private one, and reaches its own API server without the sandbox's load balancer.
func behindNAT(t *testing.T, hostname string, c cluster) nat {
	address := c.nodes()[0].Status.Addresses[0].Address
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	require.NoError(t, err)
	server, err := url.Parse(config.Host)
	require.NoError(t, err)
	router := exec.Command("sleep", "infinity")
	router.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	require.NoError(t, router.Start())
	t.Cleanup(func() { _, _ = router.Process.Kill(), router.Wait() })

	n := nat{t: t, machine: processIn(t, hostname), router: strconv.Itoa(router.Process.Pid)}
	n.nft(n.machine, fmt.Sprintf(`table ip own { chain output { type nat hook output priority -110; ip daddr %s tcp dport %s dnat to %s:6443; }
  chain input { type nat hook input priority 90; ip saddr 127.0.0.0/8 ip daddr %[3]s snat to %[3]s; }; }`, network.SharedAddress, server.Port(), address))
	n.in(n.machine, "", fmt.Sprintf(`ip link set eth0 netns %[1]s; ip link add eth0 type veth peer name inside netns %[1]s
ip address add %[2]s/32 dev eth0; ip link set eth0 up; ip route add default via 192.168.77.1 dev eth0 onlink`, n.router, address))
	n.in(n.router, "", fmt.Sprintf(`ip address add 198.18.250.1/16 dev eth0; ip address add 192.168.77.1/32 dev inside
ip link set eth0 up; ip link set inside up; ip route add %s/32 dev inside; echo 1 > /proc/sys/net/ipv4/ip_forward`, address))
	n.forward(natForwards)
	return n
}

const natForwards = "iifname inside accept; ct state established,related accept"

// forward replaces the router's rules. It drops whatever they do not accept.
func (n nat) forward(rules string) {
	n.t.Helper()
	n.nft(n.router, fmt.Sprintf(`flush ruleset
table ip router {
  chain input { type filter hook input priority 0; policy drop; }
  chain forward { type filter hook forward priority 0; policy drop; %s; }
  chain postrouting { type nat hook postrouting priority 100; oifname eth0 masquerade; }
}`, rules))
}

func TestAClusterBehindNATJoinsAndFollowsARollout(t *testing.T) {
	require.Equal(t, "slipway:dev", sandbox(t, "image", "load", built(t, "slipway-image.tar")))
	sandbox(t, "image", "load", built(t, "slipway-image.tar"), "--name", "slipway:next")
	a, r := newAdmin(t, harness.Name("admin")), newRecord("edge")
	gateway := "https://" + a.nodes()[0].Status.Addresses[0].Address + ":30443"
	a.must("", "helm", "install", "slipway", filepath.Join(harness.Root(t), "charts", "slipway"), "-n", "slipway-system", "--create-namespace", "--wait",
		"--set", "replicas=2,gateway.service.type=NodePort,gateway.service.nodePort=30443,gateway.url="+gateway)
	slow := func(greeting string) string {
		return storefront(fmt.Sprintf(`greeting: %s, command: 'sleep 40; echo $GREETING > /tmp/index.html && exec catatonit -- httpd -f -p 8080 -h /tmp'`, greeting))
	}
	a.publish(r.name, "1.0.0", storefront("greeting: One"), nil)
	a.publish(r.name, "1.1.0", slow("Two"), nil)
	a.publish(r.name, "1.2.0", slow("Two"), map[string]string{"platform.yaml": "agent: {image: '" + busybox + "', timeout: 30s}"})
	a.publish(r.name, "1.3.0", slow("Two"), map[string]string{"platform.yaml": "agent: {image: 'slipway:next'}"})

	edge := connect(t, sandbox(t, "cluster", "create", r.name, "--needs-network"))
	t.Cleanup(func() { sandbox(t, "cluster", "delete", r.name) })
	router := behindNAT(t, r.name, edge)
	_, err := edge.try("", "kubectl", "get", "nodes", "--request-timeout=5s")
	require.Error(t, err, "nothing may reach the cluster from outside")
	// onSite is kubectl on the site's own network.
	onSite := func(stdin string, args ...string) (string, error) {
		return edge.try(stdin, "nsenter", append([]string{"--net=/proc/" + router.machine + "/ns/net", "kubectl"}, args...)...)
	}
	awaitOnSite := func(want string, args ...string) {
		t.Helper()
		eventually(t, func(c *assert.CollectT) {
			out, err := onSite("", args...)
			require.NoError(c, err)
			require.Regexp(c, want, out)
		})
	}
	awaitOnSite("NotReady", "get", "nodes")

	t.Log("it joins before it has a network, and gets its platform")
	a.must(fmt.Sprintf(`{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: %[1]s, labels: {fleet: %[1]s}},
  spec: {existing: {agent: {}}, deletionPolicy: Delete, platform: {name: %[1]s, version: 1.0.0}, imagePullSecrets: [{name: sandbox-registry}]}}`, r.name),
		"kubectl", "apply", "-f", "-")
	_, err = onSite(a.slipway("join", r.name), "apply", "-f", "-")
	require.NoError(t, err)
	ready := `{.status.conditions[?(@.type=="Ready")].status} {.status.running.platform.version}`
	a.await("default", "workloadcluster/"+r.name, ready, "True 1.0.0")

	t.Log("a rollout goes on while the link is cut twice and the operator is killed")
	connected := func() string {
		return a.kubectl("get", "secret", r.name+"-slipway-agent", "-o", "jsonpath={.data.connected}")
	}
	cut := func(rules string, duration time.Duration) {
		before := connected()
		router.forward(rules)
		time.Sleep(duration)
		require.Equal(t, "Progressing", a.kubectl("get", "rollout/to-1.1.0", "-o", "jsonpath={.status.phase}"))
		router.forward(natForwards)
		restored := time.Now()
		eventually(t, func(c *assert.CollectT) { require.NotEqual(c, before, connected()) })
		t.Logf("the agent was back %s after its link", time.Since(restored))
		assert.Less(t, time.Since(restored), 30*time.Second)
	}
	a.must(rollout(r, "1.1.0"), "kubectl", "apply", "-f", "-")
	awaitOnSite("Two", "get", "-n", "shop", "deployment/storefront", "-o", "yaml")
	cut("counter", 30*time.Second)
	cut("meta l4proto tcp reject with tcp reset", 15*time.Second)
	killOperators(a)
	a.await("default", "rollout/to-1.1.0", "{.status.phase}", "Succeeded")
	a.await("default", "workloadcluster/"+r.name, ready, "True 1.1.0")
	awaitOnSite("Two", "get", "--raw", "/api/v1/namespaces/shop/services/storefront:http/proxy/")

	t.Log("an agent that cannot start cuts nothing off, and one that can takes over")
	agentImages := []string{"get", "-n", "slipway-agent", "pods", "-o", "jsonpath={.items[*].spec.containers[0].image}"}
	a.must(rollout(r, "1.2.0"), "kubectl", "apply", "-f", "-")
	a.await("default", "rollout/to-1.2.0", "{.status.phase}", "RolledBack")
	awaitOnSite("^slipway:dev$", agentImages...)
	a.must(rollout(r, "1.3.0"), "kubectl", "apply", "-f", "-")
	a.await("default", "rollout/to-1.3.0", "{.status.phase}", "Succeeded")
	awaitOnSite("^slipway:next$", agentImages...)

	t.Log("kubectl works through the gateway, also where it upgrades the connection")
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(a.slipway("kubeconfig", r.name)), 0o600))
	out, err := run(t.Context(), nil, "", "nsenter", "--net=/proc/"+router.machine+"/ns/net",
		"kubectl", "--kubeconfig", kubeconfig, "exec", "-n", "shop", "deployment/storefront", "--", "cat", "/tmp/index.html")
	require.NoError(t, err)
	assert.Equal(t, "Two", strings.TrimSpace(out))

	a.kubectl("delete", "workloadcluster", r.name)
	awaitOnSite("^$", "get", "namespace/slipway-agent", "clusterrolebinding/slipway-agent", "--ignore-not-found")
}
