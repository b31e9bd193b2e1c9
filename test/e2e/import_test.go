package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

var daemonSetKind = schema.FromAPIVersionAndKind("apps/v1", "DaemonSet")

const (
	clusterctlTemplate = "testdata/clusterctl.yaml"
	// awkward has what a template's syntax would read as its own.
	awkward = `echo "${HOME}" $$ $USER \\ \/ \n {{ ds.meta_data.hostname }}`
)

func uids(t *testing.T, client *object.Client, kind schema.GroupVersionKind, namespace string) (all []types.UID) {
	t.Helper()
	found, err := client.List(t.Context(), kind, namespace, "")
	require.NoError(t, err)
	for _, o := range found {
		all = append(all, o.GetUID())
	}
	return all
}

func helm(t *testing.T, kubeconfig string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "helm", append(args, "--kubeconfig", kubeconfig)...)
	cmd.Env = append(os.Environ(), "HELM_CACHE_HOME="+t.TempDir(), "HELM_CONFIG_HOME="+t.TempDir())
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// makeByHand makes the cluster "shop" from plain manifests, and returns the path of its kubeconfig.
func (u *team) makeByHand(text string) string {
	manifests, err := templates.Substitute("template", text, map[string]string{"CLUSTER_NAME": "shop", "KUBERNETES_VERSION": "v1.33.5"})
	require.NoError(u.t, err)
	for _, o := range manifests {
		o.SetNamespace(u.namespace)
		kubectlCreate(u.t, u.admin, o)
	}
	secret := object.NewRef(gvr.Secret, u.namespace, "shop-kubeconfig")
	awaitCheck(u.t, u.admin, secret, object.Exists)
	path := filepath.Join(u.t.TempDir(), "kubeconfig")
	require.NoError(u.t, os.WriteFile(path, fetch[corev1.Secret](u.t, u.admin, secret).Data["value"], 0o600))
	return path
}

// requireOnlyTakenOver checks that a plan changes no machine, and no field of an object that is not Slipway's own.
func (u *team) requireOnlyTakenOver(record string, args ...string) {
	u.t.Helper()
	out := u.try(record, append([]string{"plan", "-f", "-", "-o", "json"}, args...)...)
	require.Zero(u.t, out.code, out.stderr)
	var plans struct{ Items []driver.Plan }
	require.NoError(u.t, json.Unmarshal([]byte(out.stdout), &plans))
	require.Empty(u.t, plans.Items[0].Pools)
	for _, change := range plans.Items[0].Admin {
		require.Equal(u.t, "taken over", change.Note+change.Diff, change.Ref)
	}
	for _, step := range plans.Items[0].Steps {
		for _, change := range step.Changes {
			own := change.Ref.Namespace == v1.SystemNamespace || change.Ref.Name == v1.SystemNamespace
			require.True(u.t, own || change.Diff == "", "%s\n%s", change.Ref, change.Diff)
		}
	}
	u.t.Log(u.try(record, append([]string{"plan", "-f", "-"}, args...)...).stdout)
}

const networkChart = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ .Release.Name }} }
spec:
  selector: {matchLabels: {app: network}}
  template:
    metadata: {labels: {app: network}, annotations: {values: {{ toJson .Values | sha256sum }} }}
    spec: {hostNetwork: true, tolerations: [{operator: Exists}], containers: [{name: agent, image: "network:{{ .Chart.Version }}"}]}
`

func TestAClusterMadeByHandIsImportedAndThenUpgraded(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("helm is not on PATH")
	}
	u, repository := newTeam(t), charttest.NewRepository(t, charttest.Options{})
	for _, version := range []string{"1.0.0", "1.1.0"} {
		repository.Add(t, "network", version, map[string]string{"templates/agent.yaml": networkChart, "values.yaml": "dropped: {a: b}\nmtu: 1"})
	}
	text := strings.NewReplacer("bootTime: 500ms", `bootTime: 0s, sshKey: ""`,
		"      joinConfiguration:", "      preKubeadmCommands: ['"+strings.ReplaceAll(awkward, "$", "$$")+"']\n      joinConfiguration:",
	).Replace(fixture.Read(t, clusterctlTemplate))
	kubeconfig := u.makeByHand(text)
	helm(t, kubeconfig, "install", "my.network", "network", "--repo", repository.Source.URL, "--version", "1.0.0", "-n", "kube-system",
		"--set", "password=marker-password,dropped=null,mtu=9000000", "--set-literal", "text="+awkward)
	await(t, u.admin, object.NewRef(capiClusterKind, u.namespace, "shop"), conditionTrue("Available"))
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	inside, machineKind := clientFor(t, cfg), capiClusterKind.GroupVersion().WithKind("Machine")
	await(t, inside, object.NewRef(daemonSetKind, "kube-system", "my.network"), "self.status.numberReady == 2")
	running := func() []types.UID {
		return append(uids(t, u.admin, machineKind, u.namespace), uids(t, inside, gvr.Pod, "")...)
	}
	before := running()

	t.Log("the template that made it adopts it as it is, and workers that a record leaves out are refused by name")
	file := filepath.Join(t.TempDir(), "template.yaml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	const adopting = "template: {name: t, version: 1.0.0}, kubernetesVersion: v1.33.5, allow: [Adopt]"
	u.requireOnlyTakenOver(recordYAML("shop", adopting), "--template", file)
	assert.Contains(t, u.try(recordYAML("shop", adopting+", nodePools: [{name: general}]"), "plan", "-f", "-", "--template", file).stderr,
		"MachineDeployment shop-workers belongs to the cluster and not to the record")
	require.NoError(t, os.WriteFile(file, []byte(strings.Replace(text, "image: linux, ", "", 1)), 0o600))
	assert.Contains(t, u.try(recordYAML("shop", adopting), "plan", "-f", "-", "--template", file).stdout, "1 machine replaced")

	t.Log("import asks for the charts' sources, and writes nothing until it has them")
	dir := filepath.Join(t.TempDir(), "platform")
	assert.Contains(t, u.try("", "import", "shop", "--platform", dir).stderr, "pass --source network=URL")
	assert.NoDirExists(t, dir)
	imported := u.slipway("import", "shop", "--platform", dir, "--source", "network="+repository.Source.URL).stdout
	bundle := filepath.Join(dir, "bundles", "imported.yaml")
	written := fixture.Read(t, bundle) + fixture.Read(t, filepath.Join(dir, "platform.yaml"))
	t.Log(imported, written)
	assert.NotContains(t, imported+written, "marker-password")
	u.requireOnlyTakenOver(imported, "--platform", dir)

	t.Log("a record goes from existing to that template, and no pod or machine is replaced")
	u.apply(recordYAML("shop", "existing: {cluster: {name: shop}}"))
	u.apply(imported, "--platform", dir)
	imported = strings.Replace(imported, "  allow:\n  - Adopt\n", "", 1)
	u.apply(imported, "--platform", dir)
	assert.Zero(t, u.try(imported, "plan", "-f", "-", "--platform", dir, "--exit-code").code)
	require.Equal(t, before, running())
	assert.Contains(t, u.try(recordYAML("shop", "existing: {cluster: {name: shop}}"), "apply", "-f", "-").stderr, "cannot change from template to existing")

	t.Log("Slipway upgrades Kubernetes and the chart")
	for _, path := range []string{bundle, filepath.Join(dir, "platform.yaml")} {
		require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(fixture.Read(t, path), "1.0.0", "1.1.0")), 0o600))
	}
	u.apply(strings.Replace(imported, "kubernetesVersion: v1.33.5", "kubernetesVersion: v1.34.3", 1), "--platform", dir)
	requireAll(t, inside, gvr.Node, "", 2, "self.status.nodeInfo.kubeletVersion == 'v1.34.3'")
	requireAll(t, inside, daemonSetKind, "kube-system", 1, "self.spec.template.spec.containers[0].image == 'network:1.1.0'")
}

func TestAKubeconfigWithACredentialPluginBringsAClusterIn(t *testing.T) {
	t.Parallel()
	u, cluster := newTeam(t), harness.NewCluster(t, harness.ClusterOptions{})
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	require.NoError(t, err)
	for name, user := range config.AuthInfos {
		credential := fmt.Sprintf(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
			"status": {"clientCertificateData": %q, "clientKeyData": %q}}`, user.ClientCertificateData, user.ClientKeyData)
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: "Never", Command: "printf", Args: []string{"%s", credential},
		}}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))

	out := u.slipway("import", "legacy", "--from-kubeconfig", path)
	assert.Contains(t, out.stderr, "ServiceAccount kube-system/slipway-access")
	u.apply(out.stdout)
	assert.NotRegexp(t, "exec|client-key", u.slipway("kubeconfig", "legacy").stdout)
	requireAll(t, u.inside("legacy"), gvr.Node, "", 1, "true")
	assert.Contains(t, u.try("", "import", "legacy", "--from-kubeconfig", path).stderr, "legacy-access exists")
	assert.Contains(t, u.try(recordYAML("legacy", hostedSpec), "apply", "-f", "-").stderr, "only if existing.cluster.name is the record's own name")
	assert.Contains(t, u.try("", "import", "absent").stderr, "has no Cluster API Cluster named")
}
