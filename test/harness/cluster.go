package harness

import (
	"errors"
	"net/http"
	"net/url"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// ClusterOptions describes a standalone cluster. The zero value is one node that is Ready at once.
type ClusterOptions struct {
	// Nodes is the number of simulated nodes; 0 means 1.
	Nodes int `json:"nodes"`
	// NeedsNetwork keeps nodes NotReady until a network DaemonSet runs.
	NeedsNetwork bool `json:"needsNetwork"`
	// APIOnly starts only a kube-apiserver: no nodes, no garbage collection, and namespaces never finish deleting.
	APIOnly bool `json:"apiOnly"`
	// LimitCritical admits a pod of a critical priority class only in a namespace with a quota for it, as GKE does.
	LimitCritical bool `json:"limitCritical"`
}

// Cluster is a real cluster that Cluster API does not know of.
type Cluster struct {
	Name   string
	Config *rest.Config
	// Kubeconfig is the path of a file.
	Kubeconfig string

	sandbox *sandbox
}

// NewCluster starts a standalone cluster that is deleted when the test ends.
func NewCluster(t testing.TB, opts ClusterOptions) *Cluster {
	t.Helper()
	c, err := StartCluster(opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Delete()) })
	return c
}

// StartCluster starts a standalone cluster for several tests to share. The sandbox deletes it when this
// process ends, if Delete has not.
func StartCluster(opts ClusterOptions) (*Cluster, error) {
	s, err := connect()
	if err != nil {
		return nil, err
	}
	request := struct {
		ClusterOptions
		Owner int `json:"owner"`
	}{opts, os.Getpid()}
	c := &Cluster{Name: Name("test"), sandbox: s}
	var info clusterInfo
	if err := s.call(http.MethodPost, clusterPath("", "", c.Name), request, &info); err != nil {
		return nil, err
	}
	c.Kubeconfig = info.Kubeconfig
	c.Config, err = loadConfig(c.Kubeconfig)
	if err != nil {
		return nil, errors.Join(err, c.Delete())
	}
	return c, nil
}

// Delete removes the cluster. It may be called again.
func (c *Cluster) Delete() error {
	return c.sandbox.call(http.MethodDelete, clusterPath("", "", c.Name), nil, nil)
}

// StopAPI stops a cluster's API server, so that connections are refused. The namespace and name are those of
// the Cluster API Cluster; a standalone cluster has no namespace.
func StopAPI(t testing.TB, namespace, name string) {
	t.Helper()
	require.NoError(t, running(t).call(http.MethodPost, clusterPath("/stop", namespace, name), nil, nil))
}

// HangAPI makes a cluster's API server accept connections and never answer.
func HangAPI(t testing.TB, namespace, name string) {
	t.Helper()
	require.NoError(t, running(t).call(http.MethodPost, clusterPath("/hang", namespace, name), nil, nil))
}

// StartAPI undoes StopAPI or HangAPI, and returns when the API server answers.
func StartAPI(t testing.TB, namespace, name string) {
	t.Helper()
	require.NoError(t, running(t).call(http.MethodPost, clusterPath("/start", namespace, name), nil, nil))
}

type clusterInfo struct {
	Kubeconfig string `json:"kubeconfig"`
	AuditLog   string `json:"auditLog"`
}

func clusterPath(action, namespace, name string) string {
	return "/cluster" + action + "?" + url.Values{"namespace": {namespace}, "name": {name}}.Encode()
}
