package e2e

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/test/harness"
)

// metricSum adds up the series of an operator's metrics whose lines start with a match of a pattern.
func metricSum(t require.TestingT, address, pattern string) (sum int) {
	_, page := scrape(t, "http://"+address+"/metrics", "")
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+`.* (\d+)$`).FindAllStringSubmatch(page, -1) {
		value, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		sum += value
	}
	return sum
}

func TestReplicasShareTheWorkAndOutlastStarvationAndAnOutage(t *testing.T) {
	f := newFleet(t, 3)
	f.publish("1.0.0", "2.0.0", "3.0.0")
	f.startAtV1().stop()
	// These need no cluster, and are enough for each replica to have some.
	const suspended = 30
	for i := range suspended {
		f.push(fmt.Sprintf(`{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: idle-%d, labels: {idle: "yes", %s: %s}},
			spec: {suspend: true, deletionPolicy: Orphan, existing: {kubeconfigSecret: {name: none}}}}`, i, v1.ShardLabel, f.shard))
	}
	admin, err := url.Parse(harness.Admin(t).Host)
	require.NoError(t, err)
	toAdmin := newLink(t, admin.Host)
	_, kubeconfig := f.signIn(v1.SystemNamespace, "slipway-operator")
	config, err := clientcmd.LoadFromFile(kubeconfig)
	require.NoError(t, err)
	config.Clusters["admin"].ProxyURL = toAdmin.url
	require.NoError(t, clientcmd.WriteToFile(*config, kubeconfig))
	start := func() (*operatorProcess, string) {
		address := freeAddress(t)
		return f.startOperator("--kubeconfig", kubeconfig, "--metrics-address", address, "--lease-duration=2s"), address
	}
	awaitShares := func(addresses ...string) {
		t.Helper()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			left := len(f.servers) + suspended
			for _, address := range addresses {
				require.Equal(t, len(addresses), metricSum(t, address, "slipway_replicas"))
				share := metricSum(t, address, "slipway_clusters")
				require.Positive(t, share)
				left -= share
			}
			require.Zero(t, left)
		}, waitTimeout, 100*time.Millisecond)
	}
	rollOut := func(name, version, installed string) {
		t.Helper()
		f.push(strings.Replace(f.rolloutYAML(name, version, "stages: [{name: all, maxConcurrent: 3}]"),
			"selector: {}", "selector: {matchExpressions: [{key: idle, operator: DoesNotExist}]}", 1))
		f.awaitPhase(name, v1.RolloutSucceeded)
		require.Equal(t, installed, f.installed())
	}
	_, first := start()
	starved, second := start()
	awaitShares(first, second)

	t.Log("a replica that gets no CPU loses its share, and has it again afterwards")
	require.NoError(t, starved.cmd.Process.Signal(syscall.SIGSTOP))
	awaitShares(first)
	rollOut("while-starved", "2.0.0", "2 2 2")
	require.NoError(t, starved.cmd.Process.Signal(syscall.SIGCONT))
	awaitShares(first, second)

	t.Log("both outlast an admin cluster that is away for twice the Lease's duration")
	toAdmin.targets.Store(&[]string{})
	toAdmin.drop()
	time.Sleep(4 * time.Second)
	require.Contains(t, starved.logged(), "cannot renew the shard's Lease")
	toAdmin.targets.Store(&[]string{admin.Host})
	rollOut("after-outage", "3.0.0", "3 3 3")
	awaitShares(first, second)

	starved.stop()
	awaitShares(first)
}
