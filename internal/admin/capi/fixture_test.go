package capi_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/harness"
)

const testTimeout = 5 * time.Minute

// fixture drives one record the way the engine does, with its state in memory.
type fixture struct {
	*testing.T
	ctx      context.Context
	admin    *object.Client
	record   *v1.WorkloadCluster
	template *v1.ClusterTemplate
	secrets  map[string]string
	state    capi.State
}

func builtin(t *testing.T, name string) *v1.ClusterTemplate {
	all, err := catalog.Builtin(t.Context())
	require.NoError(t, err)
	return all[slices.IndexFunc(all, func(o *v1.ClusterTemplate) bool { return o.Spec.Name == name })]
}

func loadFile(t *testing.T, path string) *v1.ClusterTemplate {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	template, err := catalog.Load(t.Context(), path, data)
	require.NoError(t, err)
	return template
}

// newFixture makes a record in the sandbox's admin cluster, in a new namespace if none is given.
func newFixture(t *testing.T, template *v1.ClusterTemplate, namespace, name string) *fixture {
	cfg := harness.Admin(t)
	cfg.UserAgent = "slipway-test"
	if namespace == "" {
		namespace = harness.Namespace(t, cfg)
	}
	admin, err := object.NewClient(cfg)
	require.NoError(t, err)
	f := &fixture{T: t, admin: admin, template: template, record: &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace},
		Spec:       v1.WorkloadClusterSpec{KubernetesVersion: "v1.33.5"},
	}}
	f.ctx = object.WithReporter(context.Background(), func(_ context.Context, message string) {
		t.Log(time.Now().Format("04:05.0"), message)
	})
	t.Cleanup(func() {
		defer admin.Close()
		require.NoError(t, capi.Remove(f.within(testTimeout), admin, f.owner(), f.state))
	})
	return f
}

func (f *fixture) within(limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(f.ctx, limit)
	f.Cleanup(cancel)
	return ctx
}

func (f *fixture) owner() object.Owner {
	return object.Owner{ID: "id-" + f.record.Name[len(f.record.Name)-1:] + f.record.Namespace}
}

func (f *fixture) store() capi.StateStore {
	return capi.StateStore{State: f.state, Save: func(_ context.Context, next capi.State) error { f.state = next; return nil }}
}

func (f *fixture) prepare() (*capi.Prepared, error) {
	desired, err := capi.Render(f.ctx, capi.Input{Record: f.record, Template: f.template, SecretVariables: f.secrets})
	if err != nil {
		return nil, err
	}
	return capi.Prepare(f.within(testTimeout), f.admin, desired, f.owner(), f.state)
}

func (f *fixture) work() *capi.Prepared {
	f.Helper()
	work, err := f.prepare()
	require.NoError(f, err)
	return work
}

// pools returns the plan's summaries by pool.
func (f *fixture) pools() map[string]string {
	f.Helper()
	summaries := map[string]string{}
	for _, pool := range f.work().Plan().Pools {
		summaries[pool.Name] = pool.Summary
	}
	return summaries
}

func (f *fixture) apply() *capi.Prepared {
	f.Helper()
	work := f.work()
	require.NoError(f, work.Apply(f.within(testTimeout), f.store()))
	return work
}

func (f *fixture) reconcile() *capi.Prepared {
	f.Helper()
	work := f.apply()
	require.NoError(f, work.Finish(f.within(testTimeout), f.store(), nil))
	return work
}

// await runs a wait until it reports a text, and returns the error that it is then stopped with.
func (f *fixture) await(text string, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancel(f.within(testTimeout))
	defer cancel()
	return wait(object.WithReporter(ctx, func(_ context.Context, message string) {
		f.Log(message)
		if strings.Contains(message, text) {
			cancel()
		}
	}))
}

func kind(name string) schema.GroupVersionKind {
	switch {
	case strings.HasPrefix(name, "Local"):
		return schema.FromAPIVersionAndKind("infrastructure.sandbox.slipway.dev/v1alpha1", name)
	case strings.HasPrefix(name, "KubeadmConfig"):
		return schema.FromAPIVersionAndKind("bootstrap.cluster.x-k8s.io/v1beta2", name)
	case strings.HasPrefix(name, "KubeadmControlPlane"):
		return schema.FromAPIVersionAndKind("controlplane.cluster.x-k8s.io/v1beta2", name)
	case name == "Secret" || name == "ConfigMap":
		return schema.FromAPIVersionAndKind("v1", name)
	}
	return schema.FromAPIVersionAndKind("cluster.x-k8s.io/v1beta2", name)
}

func (f *fixture) ref(kindName, name string) object.Ref {
	return object.NewRef(kind(kindName), f.record.Namespace, name)
}

func (f *fixture) list(kindName string) contract.Set {
	f.Helper()
	found, err := f.admin.List(f.ctx, kind(kindName), f.record.Namespace, "")
	require.NoError(f, err)
	return found
}

func (f *fixture) names(kindName string) (names []string) {
	for _, o := range f.list(kindName) {
		names = append(names, o.GetName())
	}
	return names
}

// values returns one field of each object of a kind.
func (f *fixture) values(kindName, path string) (values []any) {
	for _, o := range f.list(kindName) {
		values = append(values, contract.Field(o, path))
	}
	return values
}

func (f *fixture) merge(ref object.Ref, path string, value any, subresource ...string) {
	f.Helper()
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		value = map[string]any{key: value}
	}
	_, err := f.admin.Merge(f.ctx, ref, value, subresource...)
	require.NoError(f, err)
}

func (f *fixture) writes() []harness.Write {
	return slices.DeleteFunc(harness.Writes(f, "", ""), func(w harness.Write) bool { return w.Namespace != f.record.Namespace })
}

// installNetwork stands in for a platform, and returns a client of the workload cluster.
func (f *fixture) installNetwork() *object.Client {
	f.Helper()
	secret, err := f.admin.Get(f.ctx, object.NewRef(gvr.Secret, f.record.Namespace, f.record.Name+"-kubeconfig"))
	require.NoError(f, err)
	var kubeconfig struct{ Data map[string][]byte }
	raw, err := secret.MarshalJSON()
	require.NoError(f, err)
	require.NoError(f, json.Unmarshal(raw, &kubeconfig))
	cfg, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig.Data["value"])
	require.NoError(f, err)
	workload, err := object.NewClient(cfg)
	require.NoError(f, err)
	f.Cleanup(workload.Close)

	text, err := os.ReadFile(filepath.Join(harness.Root(f), "sandbox", "testdata", "network.yaml"))
	require.NoError(f, err)
	network, err := templates.Objects("network.yaml", string(text))
	require.NoError(f, err)
	_, err = workload.Apply(f.ctx, network[0], f.owner())
	require.NoError(f, err)
	f.record.Spec.Platform = &v1.PlatformSelection{}
	return workload
}
