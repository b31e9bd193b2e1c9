package real

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/test/harness"
)

// cluster is a cluster as its administrator sees it.
type cluster struct {
	kubernetes.Interface

	t          *testing.T
	kubeconfig string
}

func connect(t *testing.T, kubeconfig string) cluster {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	config.QPS = -1
	return cluster{kubernetes.NewForConfigOrDie(config), t, kubeconfig}
}

// try runs a program that reads KUBECONFIG, and may fail. It works during the test's clean-up too.
func (c cluster) try(stdin, program string, args ...string) (string, error) {
	return run(context.Background(), []string{"KUBECONFIG=" + c.kubeconfig}, stdin, program, args...)
}

// must runs a program that must succeed.
func (c cluster) must(stdin, program string, args ...string) string {
	c.t.Helper()
	out, err := c.try(stdin, program, args...)
	require.NoError(c.t, err)
	return strings.TrimSpace(out)
}

func (c cluster) kubectl(args ...string) string {
	c.t.Helper()
	return c.must("", "kubectl", args...)
}

// await waits until a JSONPath of an object has a value.
func (c cluster) await(namespace, object, path, want string) {
	c.t.Helper()
	eventually(c.t, func(collect *assert.CollectT) {
		got, err := c.try("", "kubectl", "get", "-n", namespace, object, "-o", "jsonpath="+path)
		require.NoError(collect, err)
		require.Equal(collect, want, got)
	})
}

func (c cluster) nodes() []corev1.Node {
	c.t.Helper()
	nodes, err := c.CoreV1().Nodes().List(c.t.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	return nodes.Items
}

func (c cluster) pods(namespace string) []corev1.Pod {
	c.t.Helper()
	pods, err := c.CoreV1().Pods(namespace).List(c.t.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	return pods.Items
}

// admin is an admin cluster.
type admin struct{ cluster }

// mainAdmin returns the sandbox's own admin cluster.
func mainAdmin(t *testing.T) admin { return admin{connect(t, harness.AdminKubeconfig(t))} }

// newAdmin boots another admin cluster, with Cluster API and without Slipway.
func newAdmin(t *testing.T, name string) admin {
	t.Helper()
	kubeconfig := sandbox(t, "cluster", "create", name, "--admin")
	t.Cleanup(func() {
		if _, err := os.Stat(kubeconfig); err == nil {
			sandbox(t, "cluster", "delete", name)
		}
	})
	return admin{connect(t, kubeconfig)}
}

func (a admin) slipway(args ...string) string {
	a.t.Helper()
	return a.must("", "slipway", args...)
}

func (a admin) apply(r record, args ...string) {
	a.t.Helper()
	a.must(r.String(), "slipway", append([]string{"apply", "-f", "-"}, args...)...)
}

// requireNoChange fails if applying the record would change anything.
func (a admin) requireNoChange(r record) {
	a.t.Helper()
	out, err := a.try(r.String(), "slipway", "plan", "-f", "-", "--exit-code")
	require.NoError(a.t, err, out)
}

// deleteAtEnd deletes a cluster when the test ends, and checks that its machines are gone.
func (a admin) deleteAtEnd(r record) {
	a.t.Cleanup(func() {
		if a.t.Failed() && os.Getenv("SLIPWAY_TEST_REAL") == "verbose" {
			return
		}
		a.slipway("delete", r.name, "--yes")
		assert.NotContains(a.t, sandbox(a.t, "status"), r.name)
	})
}

// inside returns a record's cluster, once it has a kubeconfig.
func (a admin) inside(r record) cluster {
	a.t.Helper()
	path := filepath.Join(a.t.TempDir(), "kubeconfig")
	eventually(a.t, func(c *assert.CollectT) {
		kubeconfig, err := a.try("", "slipway", "kubeconfig", r.name)
		require.NoError(c, err)
		require.NoError(c, os.WriteFile(path, []byte(kubeconfig), 0o600))
	})
	return connect(a.t, path)
}
