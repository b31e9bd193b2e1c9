// Package releasetest holds what the tests of both deliveries share: a chart,
// and a namespace in a real cluster with helpers that read and edit its objects.
package releasetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// Timeout is the timeout for a wait that normally ends within seconds.
const Timeout = 2 * time.Minute

// Values are a release's Helm values.
type Values = map[string]any

// Bench is one test's namespace and repository. Its release is called app.
type Bench struct {
	T         *testing.T
	Cluster   *harness.Cluster
	Namespace string
	Repo      *charttest.Repository
	// Chart is App at version 1.0.0.
	Chart chart.Ref
	// Client is for the test's own requests, which are not recorded.
	Client *object.Client

	mu       sync.Mutex
	requests []string
}

// New makes a namespace and a repository.
func New(t *testing.T, cluster *harness.Cluster, options charttest.Options) *Bench {
	t.Helper()
	b := &Bench{T: t, Cluster: cluster, Namespace: harness.Namespace(t, cluster.Config), Repo: charttest.NewRepository(t, options)}
	b.Chart = b.Repo.Add(t, "app", "1.0.0", App(nil))
	b.Client = b.connect(cluster.Config)
	return b
}

func (b *Bench) connect(config *rest.Config) *object.Client {
	client, err := object.NewClient(config)
	require.NoError(b.T, err)
	b.T.Cleanup(client.Close)
	return client
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// Connect returns a new Client whose requests are recorded.
func (b *Bench) Connect() *object.Client {
	config := rest.CopyConfig(b.Cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transportFunc(func(req *http.Request) (*http.Response, error) {
			method := req.Method
			if req.URL.Query().Has("dryRun") {
				method = "TRY"
			}
			b.mu.Lock()
			b.requests = append(b.requests, method+" "+req.URL.Path)
			b.mu.Unlock()
			return next.RoundTrip(req)
		})
	})
	return b.connect(config)
}

// Requests returns the recorded requests since the last call, such as "GET /api". A dry run's method is TRY.
func (b *Bench) Requests() (requests []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests, b.requests = b.requests, nil
	return requests
}

// Writes is Requests without reads and dry runs.
func (b *Bench) Writes() []string {
	return slices.DeleteFunc(b.Requests(), func(r string) bool { return strings.HasPrefix(r, "GET") || strings.HasPrefix(r, "TRY") })
}

// Release returns the release app. Policies are YAML for more of its spec.
func (b *Bench) Release(values Values, policies ...string) release.Release {
	r := release.Release{Name: "app", Chart: b.Chart}
	r.Spec.ReleaseName, r.Spec.TargetNamespace, r.Spec.StorageNamespace = "app", b.Namespace, b.Namespace
	r.Spec.Timeout = &metav1.Duration{Duration: Timeout}
	require.NoError(b.T, yaml.UnmarshalStrict([]byte(strings.Join(policies, "\n")), &r.Spec))
	if values != nil {
		raw, err := json.Marshal(values)
		require.NoError(b.T, err)
		r.Spec.Values = &apiextensionsv1.JSON{Raw: raw}
	}
	return r
}

// Message returns values that set the key message in the chart's ConfigMap.
func Message(text any) Values { return Values{"data": Values{"message": text}} }

// Find returns an object in the namespace, or nil if it is absent or being deleted.
func (b *Bench) Find(kind schema.GroupVersionKind, name string) *unstructured.Unstructured {
	b.T.Helper()
	o, err := b.Client.Get(b.T.Context(), object.NewRef(kind, b.Namespace, name))
	if object.IsAbsent(err) || err == nil && o.GetDeletionTimestamp() != nil {
		return nil
	}
	require.NoError(b.T, err)
	return o
}

// Field returns a value of an object that must exist, such as "spec.replicas".
func (b *Bench) Field(kind schema.GroupVersionKind, name, path string) any {
	b.T.Helper()
	o := b.Find(kind, name)
	require.NotNil(b.T, o, "%s %s does not exist", kind.Kind, name)
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(path, ".")...)
	return value
}

// Said returns the message in the chart's ConfigMap.
func (b *Bench) Said() any {
	b.T.Helper()
	return b.Field(gvr.ConfigMap, "app", "data.message")
}

// Create creates an object under a field manager that is neither Slipway's nor Helm's.
func (b *Bench) Create(manifest string) {
	b.T.Helper()
	o := &unstructured.Unstructured{}
	require.NoError(b.T, yaml.Unmarshal([]byte(manifest), o))
	resource, err := b.Client.Resource(object.NewRef(o.GroupVersionKind(), b.Namespace, o.GetName()))
	require.NoError(b.T, err)
	_, err = resource.Create(b.T.Context(), o, metav1.CreateOptions{FieldManager: "person"})
	require.NoError(b.T, err)
}

// Age waits until what exists now is older, by the server's whole seconds, than anything made later.
func (b *Bench) Age() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }

// Edit merges YAML into an object.
func (b *Bench) Edit(kind schema.GroupVersionKind, name, patch string) {
	b.T.Helper()
	var content map[string]any
	require.NoError(b.T, yaml.Unmarshal([]byte(patch), &content))
	_, err := b.Client.Merge(b.T.Context(), object.NewRef(kind, b.Namespace, name), content)
	require.NoError(b.T, err)
}

// Delete deletes an object.
func (b *Bench) Delete(kind schema.GroupVersionKind, name string) {
	b.T.Helper()
	resource, err := b.Client.Resource(object.NewRef(kind, b.Namespace, name))
	require.NoError(b.T, err)
	require.NoError(b.T, resource.Delete(b.T.Context(), name, metav1.DeleteOptions{}))
}

// History returns the release's revisions, such as "1 superseded", "2 deployed".
func (b *Bench) History() (revisions []string) {
	b.T.Helper()
	secrets, err := b.Client.List(b.T.Context(), gvr.Secret, b.Namespace, "owner=helm,name=app")
	require.NoError(b.T, err)
	for _, s := range secrets {
		revisions = append(revisions, s.GetLabels()["version"]+" "+s.GetLabels()["status"])
	}
	return revisions
}

// AwaitRevision waits until History has this entry.
func (b *Bench) AwaitRevision(revision string) {
	b.T.Helper()
	require.Eventually(b.T, func() bool { return slices.Contains(b.History(), revision) }, Timeout, 50*time.Millisecond, revision)
}

// Pods returns the UIDs of the release's pods, of which there must be some.
func (b *Bench) Pods() (uids []string) {
	b.T.Helper()
	pods, err := b.Client.List(b.T.Context(), gvr.Pod, b.Namespace, "app=app")
	require.NoError(b.T, err)
	for _, pod := range pods {
		uids = append(uids, string(pod.GetUID()))
	}
	require.NotEmpty(b.T, uids)
	return uids
}

// HelmCommand prepares the helm CLI for the namespace, in a folder that has Chart as app.tgz.
func (b *Bench) HelmCommand(args ...string) *exec.Cmd {
	b.T.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		b.T.Skip("helm is not on PATH")
	}
	command := exec.CommandContext(b.T.Context(), "helm", append(args, "--kubeconfig", b.Cluster.Kubeconfig, "--namespace", b.Namespace)...)
	command.Dir = b.T.TempDir()
	command.Env = []string{"HOME=" + command.Dir}
	require.NoError(b.T, os.WriteFile(filepath.Join(command.Dir, "app.tgz"), charttest.Pack(b.T, "app", "1.0.0", App(nil)), 0o600))
	return command
}

// Helm runs the helm CLI, which must succeed, and returns its output.
func (b *Bench) Helm(args ...string) string {
	b.T.Helper()
	out, err := b.HelmCommand(args...).CombinedOutput()
	require.NoError(b.T, err, "%s", out)
	return string(out)
}

// Summary gives each change as "Update ConfigMap app".
func Summary(changes []object.Change) (lines []string) {
	for _, c := range changes {
		lines = append(lines, fmt.Sprintf("%s %s %s", c.Action, c.Ref.Kind, c.Ref.Name))
	}
	return lines
}

// AssertCRDHas checks the fields of a CRD made by CRD.
func (b *Bench) AssertCRDHas(group, field string) {
	b.T.Helper()
	assert.Contains(b.T, fmt.Sprint(b.Field(gvr.CRD, "widgets."+group, "spec.versions")), field+":")
}
