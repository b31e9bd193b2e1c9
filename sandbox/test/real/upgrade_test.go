package real

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// visitors are on every node, since drains leave a DaemonSet alone. From its first answer on, each prints a line for
// every request to the storefront's Service.
const visitors = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: visitor, namespace: shop}
spec:
  selector: {matchLabels: {app: visitor}}
  template:
    metadata: {labels: {app: visitor}}
    spec:
      tolerations: [{operator: Exists}]
      containers:
        - name: visitor
          image: ` + busybox + `
          command:
            - sh
            - -c
            - |
              visit() { timeout 10 wget -qO- "http://$STOREFRONT_SERVICE_HOST"; }
              until visit 2>/dev/null; do sleep 1; done
              while sleep 0.2; do visit || echo OUTAGE "$(date)"; done
`

// followVisitors reads the visitors' logs until stop, which returns them. A log goes with its node.
func followVisitors(inside cluster) (stop func() string) {
	ctx, cancel := context.WithCancel(inside.t.Context())
	logs, pods := map[string]string{}, inside.CoreV1().Pods("shop")
	var wg sync.WaitGroup
	wg.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
			defer cancel()
			list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=visitor"})
			for i := 0; err == nil && i < len(list.Items); i++ {
				name := list.Items[i].Name
				if log, err := pods.GetLogs(name, &corev1.PodLogOptions{}).DoRaw(ctx); err == nil && len(log) > len(logs[name]) {
					logs[name] = string(log)
				}
			}
		}, time.Second)
	})
	return func() (all string) {
		cancel()
		wg.Wait()
		for _, log := range logs {
			all += log
		}
		return all
	}
}

func TestAKubernetesUpgradeCausesNoOutage(t *testing.T) {
	a, r := mainAdmin(t), newRecord("upgrade")
	r.kubernetes, r.workers = "v1.33.4", 2
	// The first run renders the bundle once, and by then kubeadm must have made what a lookup expects.
	a.publish(r.name, "1.0.0", storefront(`greeting: {{ if lookup "v1" "Service" "kube-system" "kube-dns" }}Hello{{ else }}Early{{ end }}`), nil)
	a.deleteAtEnd(r)
	a.apply(r)
	inside := a.inside(r)
	before := inside.nodes()
	for _, node := range before {
		require.Equal(t, "v1.33.4", node.Status.NodeInfo.KubeletVersion)
	}
	require.Contains(t, inside.kubectl("logs", "-n", "shop", "storefront-test"), "Hello")
	inside.must(visitors, "kubectl", "apply", "-f", "-")
	inside.kubectl("rollout", "status", "-n", "shop", "daemonset/visitor")
	stop := followVisitors(inside)

	r.kubernetes = "v1.34.3"
	a.apply(r)
	after := inside.nodes()
	log := stop()

	assert.Len(t, after, len(before))
	for _, node := range after {
		assert.Equal(t, "v1.34.3", node.Status.NodeInfo.KubeletVersion, node.Name)
		assert.Equal(t, corev1.ConditionTrue, readyCondition(node).Status, node.Name)
	}
	version, err := inside.Discovery().ServerVersion()
	require.NoError(t, err)
	assert.Equal(t, "v1.34.3", version.GitVersion)
	a.requireNoChange(r)

	answers := func(nodes []corev1.Node) (count int) {
		for _, node := range nodes {
			count += strings.Count(log, "Hello, on "+node.Name+"\n")
		}
		return count
	}
	t.Logf("old nodes answered %d requests, and new ones %d", answers(before), answers(after))
	assert.Positive(t, answers(before))
	assert.Positive(t, answers(after))
	for line := range strings.Lines(log) {
		assert.NotContains(t, line, "OUTAGE")
	}
}
