package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
	"slipway.dev/slipway/test/rancherhost"
)

// rancher is a test host that has been set up for one team's namespace, as docs/guides/rancher.md says.
type rancher struct {
	*team
	host            *rancherhost.Host
	kontainerDriver *unstructured.Unstructured
}

func newRancher(t *testing.T) *rancher {
	r, binary := &rancher{team: newTeam(t)}, harness.Slipway(t)
	downloads := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { http.ServeFile(w, req, binary) }))
	defer downloads.Close()
	manifests := func(args ...string) []byte {
		out, err := exec.Command(binary, append([]string{"rancher", "manifests", "--namespaces", r.namespace}, args...)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return out
	}

	objects, err := templates.Objects("manifests", string(manifests(
		"--binary", binary, "--url", downloads.URL+"/kontainer-engine-driver-slipway-linux-amd64",
		"--api-groups", "infrastructure.sandbox.slipway.dev",
	)))
	require.NoError(t, err)
	for _, o := range objects {
		if o.GetKind() == "KontainerDriver" {
			r.kontainerDriver = o
		} else if o.GetAPIVersion() != "management.cattle.io/v3" {
			require.NoError(t, object.OnConflict(func() error {
				_, err := r.admin.Apply(t.Context(), o, object.Owner{ID: "rancher-test", Adopt: true})
				return err
			}))
		}
	}

	var values struct {
		ExtraEnv []struct{ Name, Value string }
	}
	require.NoError(t, yaml.Unmarshal(manifests("--helm-values"), &values))
	env := map[string]string{}
	for _, variable := range values.ExtraEnv {
		env[variable.Name] = variable.Value
	}
	require.Contains(t, env, "SLIPWAY_KUBECONFIG")
	env["SLIPWAY_KUBECONFIG"] = r.slipway("rancher", "kubeconfig", "--server", harness.Admin(t).Host).stdout

	var driver rancherhost.Driver
	text, err := r.kontainerDriver.MarshalJSON()
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &driver))
	r.host = rancherhost.Activate(t, driver, env)
	return r
}

// publish publishes a platform whose one app shows the greeting and the platform's version. With the value
// gate, its step of that name waits until the cluster has that namespace.
func (r *rancher) publish(platform fixture.Platform, version string) {
	r.slipway("platform", "publish", "--registry", platform.Registry(r.t), platform.Dir(r.t, version, fixture.Files{
		"platform.yaml": "values: {greeting: none, gate: ''}\n",
		"bundles/default.yaml": `releases:
  - {name: network, chart: demo-network, namespace: network, privileged: true, bootstrap: true}
  - name: app
    chart: demo-app
    namespace: app
    dependsOn: [network]
    values:
      data: {greeting: {{ quote .Values.greeting }}, platform: "` + version + `"}
{{- if .Values.gate }}
waits:
  - {name: gate, namespace: {{ .Values.gate }}}
{{- end }}
`,
	}))
}

// newCluster adds a cluster of one worker to Rancher. The team's clean-up removes whatever a failed test leaves.
func (r *rancher) newCluster(name string, more rancherhost.Config) *rancherhost.Cluster {
	config := rancherhost.Config{
		"driverName": "slipway", "template": "local-hosted", "templateVersion": "1.0.0", "kubernetesVersion": "v1.34.3",
		"nodePools": `[{"name": "general", "replicas": 1}]`, "waitSeconds": waitTimeout.Seconds(),
	}
	for option, value := range more {
		config[option] = value
	}
	return r.host.NewCluster(name, config)
}

func (r *rancher) recordNames() (names []string) {
	records, err := r.admin.List(r.t.Context(), gvr.WorkloadCluster, r.namespace, "")
	require.NoError(r.t, err)
	for _, record := range records {
		names = append(names, record.GetName())
	}
	return names
}

// seenByRancher uses only the endpoint, CA and token that the driver returned.
func seenByRancher(t *testing.T, cluster *rancherhost.Cluster) (nodes int, app map[string]string) {
	t.Helper()
	client, err := kubernetes.NewForConfig(cluster.Connection())
	require.NoError(t, err)
	list, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	config, err := client.CoreV1().ConfigMaps("app").Get(t.Context(), "app", metav1.GetOptions{})
	require.NoError(t, err)
	return len(list.Items), config.Data
}

func TestRancherRefusesBeforeWriting(t *testing.T) {
	t.Parallel()
	r := newRancher(t)
	assert.Equal(t, "slipway", r.host.Name)

	refused := func(t *testing.T, config rancherhost.Config, want string) {
		cluster := r.newCluster("shop", config)
		assert.ErrorContains(t, cluster.Reconcile(), want)
		assert.Empty(t, r.recordNames())
		assert.NoError(t, cluster.Delete())
	}
	t.Run("a namespace that is not allowed", func(t *testing.T) {
		refused(t, rancherhost.Config{"namespace": "default"}, `may not work in "default"; use `+r.namespace)
	})
	t.Run("an unknown template", func(t *testing.T) {
		refused(t, rancherhost.Config{"template": "local-hostd"}, `did you mean "local-hosted"?`)
	})
	t.Run("a missing Secret", func(t *testing.T) {
		refused(t, rancherhost.Config{"variablesFrom": `[{"secretRef": {"name": "cloud"}}]`}, "cloud")
	})
	t.Run("a version that kubectl stored as a number", func(t *testing.T) {
		cluster := r.newCluster("shop", nil)
		cluster.Config["kubernetesVersion"] = 1.30
		assert.ErrorContains(t, cluster.Reconcile(), "kubernetesVersion: must be a string")
	})

	t.Run("a name that another record has", func(t *testing.T) {
		r.apply(recordYAML("taken", "template: {name: local-hosted, version: 1.0.0}, kubernetesVersion: v1.34.3, suspend: true"), "--no-wait")
		cluster := r.newCluster("taken", nil)
		assert.ErrorContains(t, cluster.Reconcile(), "belongs to another cluster")
		assert.NoError(t, cluster.Delete())
		assert.Nil(t, r.record("taken").DeletionTimestamp)
	})

	t.Run("the service account has no rights elsewhere", func(t *testing.T) {
		config, err := clientcmd.RESTConfigFromKubeConfig([]byte(r.host.Env["SLIPWAY_KUBECONFIG"]))
		require.NoError(t, err)
		for ask, want := range map[authorizationv1.ResourceAttributes]bool{
			{Verb: "get", Resource: "secrets", Namespace: r.namespace}:                                             true,
			{Verb: "get", Resource: "secrets", Namespace: "default"}:                                               false,
			{Verb: "get", Resource: "secrets", Namespace: "slipway-system"}:                                        false,
			{Verb: "create", Resource: "pods", Namespace: r.namespace}:                                             false,
			{Verb: "create", Group: "slipway.dev", Resource: "platforms"}:                                          false,
			{Verb: "create", Group: "slipway.dev", Resource: "workloadclusters", Namespace: "default"}:             false,
			{Verb: "create", Group: "rbac.authorization.k8s.io", Resource: "rolebindings", Namespace: r.namespace}: false,
		} {
			review, err := kubernetes.NewForConfigOrDie(config).AuthorizationV1().SelfSubjectAccessReviews().Create(t.Context(),
				&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &ask}}, metav1.CreateOptions{})
			require.NoError(t, err)
			assert.Equal(t, want, review.Status.Allowed, "%+v", ask)
		}
	})

	t.Run("with no credentials, options are answered and Create says what to set", func(t *testing.T) {
		delete(r.host.Env, "CATTLE_WHITELIST_ENVVARS")
		require.NoError(t, r.host.Call(func(ctx context.Context, driver types.Driver) error {
			flags, err := driver.GetDriverCreateOptions(ctx)
			assert.Contains(t, flags.GetOptions(), "nodePools")
			return err
		}))
		cluster := r.newCluster("shop", nil)
		assert.ErrorContains(t, cluster.Reconcile(), "SLIPWAY_KUBECONFIG is not set: add it to extraEnv")
		assert.NoError(t, cluster.Delete())
	})
}
