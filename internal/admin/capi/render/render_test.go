package render_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// input gives a record and testdata/moon.yaml, each with more of its spec in YAML.
func input(t *testing.T, template, record string) render.Input {
	t.Helper()
	text, err := os.ReadFile("testdata/moon.yaml")
	require.NoError(t, err)
	in := render.Input{
		Record:   &v1.WorkloadCluster{ObjectMeta: metav1.ObjectMeta{Name: "shop", Namespace: "team"}},
		Template: &v1.ClusterTemplate{},
	}
	require.NoError(t, yamlfile.Unmarshal("template", []byte("name: moon\nversion: 1.0.0\n"+template), &in.Template.Spec))
	require.NoError(t, yamlfile.Unmarshal("record", []byte("kubernetesVersion: v1.34.3\n"+record), &in.Record.Spec))
	in.Template.Spec.Text = string(text)
	return in
}

const complete = "variables: {REGION: north, CP_SIZE: small, SIZE: large, PASSWORD: x}\n"

func rendered(t *testing.T, in render.Input) contract.Set {
	t.Helper()
	desired, err := render.Render(t.Context(), in)
	require.NoError(t, err)
	return desired.Objects
}

func names(objects contract.Set) (names []string) {
	for _, o := range objects {
		names = append(names, contract.LinkTo(o).String())
	}
	return names
}

func named(objects contract.Set, kind, prefix string) contract.Object {
	return objects.Where(func(o contract.Object) bool { return o.GetKind() == kind && strings.HasPrefix(o.GetName(), prefix) })[0]
}

// If this fails, the change would replace every machine of every cluster at its next apply. Undo it; do not edit the names.
func TestNamesNeverChange(t *testing.T) {
	const pools = `nodePools: [{name: gpu, labels: {b: "2", a: "1"}, taints: [{key: gpu, effect: NoSchedule}]}]`
	got := map[string][]string{}
	templatesOf := func(in render.Input) []string {
		return names(rendered(t, in).Where(func(o contract.Object) bool { return strings.HasSuffix(o.GetKind(), "Template") }))
	}
	got["moon"] = templatesOf(input(t, "", complete+pools))
	builtin, err := catalog.Builtin(t.Context())
	require.NoError(t, err)
	for _, template := range builtin {
		in := input(t, "", "variables: {OCI_COMPARTMENT_ID: c, OCI_IMAGE_ID: i}\n"+pools)
		in.Template = template
		got[template.Name] = templatesOf(in)
	}
	assert.Equal(t, map[string][]string{
		"clusterclass-1.0.0": {"LocalClusterTemplate shop-e1bec19c61", "KubeadmControlPlaneTemplate shop-5c793fcdc5", "LocalMachineTemplate shop-cd4db161ba", "KubeadmConfigTemplate shop-76c1c60770"},
		"local-1.0.0":        {"LocalMachineTemplate shop-control-plane-abcdc7a839", "KubeadmConfigTemplate shop-gpu-d4d702d0d8", "LocalMachineTemplate shop-gpu-abcdc7a839"},
		"local-hosted-1.0.0": {"KubeadmConfigTemplate shop-gpu-d4d702d0d8", "LocalMachineTemplate shop-gpu-abcdc7a839"},
		"local-real-1.0.0":   {"LocalMachineTemplate shop-control-plane-a6b30bc2d5", "KubeadmConfigTemplate shop-gpu-d4d702d0d8", "LocalMachineTemplate shop-gpu-a6b30bc2d5"},
		"oci-1.0.0":          {"OCIMachineTemplate shop-control-plane-b11e026c08", "KubeadmConfigTemplate shop-gpu-cac8b7985a", "OCIMachineTemplate shop-gpu-b11e026c08"},
		"moon":               {"AzureMachineTemplate shop-control-plane-3ad562dca8", "KubeadmConfigTemplate shop-gpu-d76e898f4a", "AzureMachineTemplate shop-gpu-d9b2eb3d51"},
	}, got)
	assert.Equal(t, "nnnnnnnnn-9dff7366c5", render.Fit(strings.Repeat("n", 64), 20))
}

func TestWorkersAreUnchangedWithoutPools(t *testing.T) {
	objects := rendered(t, input(t, "", complete+"controlPlane: {replicas: 3}"))
	assert.EqualValues(t, 1, contract.Field(named(objects, "MachineDeployment", "shop-md-0"), "spec.replicas"))
	assert.EqualValues(t, 3, contract.Field(named(objects, "KubeadmControlPlane", "shop"), "spec.replicas"))
	assert.Len(t, objects.Where(contract.IsWorker), 2)
	for _, o := range objects {
		assert.Equal(t, "team", o.GetNamespace())
	}
	assert.Equal(t, "team", contract.Text(objects.Cluster(), "spec.infrastructureRef.namespace"))
}

func TestEachPoolGetsItsOwnCopy(t *testing.T) {
	objects := rendered(t, input(t, "", `
variables: {REGION: north, PASSWORD: x}
controlPlane: {variables: {CP_SIZE: tiny}}
nodePools:
- {name: a, replicas: 0, variables: {SIZE: small}}
- name: b
  autoscaling: {min: 2, max: 5}
  variables: {SIZE: large, PASSWORD: other}
  labels: {team: shop, node-role.kubernetes.io/b: ""}
  taints: [{key: k, value: v, effect: NoExecute}]
- {name: spot, from: scaled, replicas: 4, variables: {SIZE: medium}}
`))
	require.Equal(t, []string{"MachineDeployment shop-a", "MachineDeployment shop-b", "MachinePool shop-spot"}, names(objects.Where(contract.IsWorker)))
	a, b := named(objects, "MachineDeployment", "shop-a"), named(objects, "MachineDeployment", "shop-b")
	size := func(o contract.Object) string {
		return contract.Text(objects.Find(contract.Infrastructure(o)), "spec.template.spec.size")
	}
	assert.Equal(t, []string{"small", "large", "tiny"}, []string{size(a), size(b), size(named(objects, "KubeadmControlPlane", "shop"))})
	assert.Len(t, objects.Where(func(o contract.Object) bool { return o.GetKind() == "AzureMachineTemplate" }), 3, "the prototypes are gone")

	assert.EqualValues(t, 0, contract.Field(a, "spec.replicas"))
	assert.Nil(t, contract.Field(b, "spec.replicas"))
	assert.Equal(t, "5", b.GetAnnotations()[contract.MaxSizeAnnotation])
	assert.Equal(t, map[string]any{"group": "shop-b", "team": "shop", "node-role.kubernetes.io/b": ""}, contract.Field(b, "spec.template.metadata.labels"))
	assert.Equal(t, "shop-b", contract.Text(named(objects, "MachineHealthCheck", "shop-b-"), "spec.selector.matchLabels.group"))

	bootstrap := contract.Field(objects.Find(contract.Bootstrap(b)), "spec.template.spec")
	assert.Equal(t, "os=linux,team=shop", contract.At(bootstrap, "joinConfiguration.nodeRegistration.kubeletExtraArgs.node-labels"))
	assert.Equal(t, []any{map[string]any{"key": "k", "value": "v", "effect": "NoExecute"}}, contract.At(bootstrap, "joinConfiguration.nodeRegistration.taints"))
	files := contract.Maps(contract.At(bootstrap, "files"))
	assert.Equal(t, contract.Infrastructure(b).Name+"-azure-json", contract.At(files[0], "contentFrom.secret.name"), "the provider names this after the template")
	assert.Equal(t, "shop-b-login", contract.At(files[1], "contentFrom.secret.name"))
	assert.Equal(t, "other", contract.Text(named(objects, "Secret", "shop-b-login"), "stringData.password"))
	assert.Equal(t, "x", contract.Text(named(objects, "Secret", "shop-login"), "stringData.password"), "pool a shares it")

	live := named(objects, "MoonMachinePool", "shop-spot")
	assert.Equal(t, "shop-spot", live.GetName(), "a MachinePool's infrastructure is not named by content")
	assert.Equal(t, "spot", contract.Text(live, "spec.name"))
}

func TestEveryMistakeInARecordIsReportedAtOnce(t *testing.T) {
	_, err := render.Render(t.Context(), input(t, "fixed: {CP_SIZE: small}", `
variables: {CP_SIZE: large, KUBERNETES_VERSION: v1.1.1, IMGAE: x}
nodePools:
- {name: a, variables: {SIZE: s}, labels: {"a,b": c, kubernetes.io/role: x}}
- {name: gpu}
- {name: c, from: scale}
`))
	require.True(t, problem.Is(err))
	for _, want := range []string{
		"spec.variables: REGION is not set", "spec.variables: PASSWORD is not set", `spec.nodePools[1].variables: pool "gpu": SIZE is not set`,
		"spec.variables.CP_SIZE: template moon 1.0.0 fixes this", "filled from spec.kubernetesVersion", `did you mean "IMAGE"?`,
		`"a,b"="c" is not valid`, "kubernetes.io/role is in a domain", `spec.nodePools[2].from: template moon 1.0.0 has no worker "scale", only md-0, scaled`,
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestPerVersionVariablesFollowTheKubernetesVersion(t *testing.T) {
	const settings = `perVersion: {v1.34: {IMAGE: "k8s-${KUBERNETES_VERSION}", SIZE: s}, v1.34.1: {IMAGE: special}}`
	for version, want := range map[string]string{"v1.34.3": "k8s-v1.34.3", "1.34.1": "special", "v1.34.1+rke2r1": "special"} {
		in := input(t, settings, complete)
		in.Record.Spec.KubernetesVersion = version
		machine := named(rendered(t, in), "AzureMachineTemplate", "shop-md-0")
		assert.Equal(t, map[string]any{"image": want, "size": "large"}, contract.Field(machine, "spec.template.spec"))
	}
	in := input(t, settings, "variables: {REGION: north, CP_SIZE: small, PASSWORD: x}")
	in.Record.Spec.KubernetesVersion = "v1.35.0"
	_, err := render.Render(t.Context(), in)
	assert.EqualError(t, err, "spec.kubernetesVersion: template moon 1.0.0 has SIZE only for v1.34; choose one of those, or set it under spec.variables")
}

func TestPatches(t *testing.T) {
	objects := rendered(t, input(t, `
outside: [{kind: Identity, name: "${CLUSTER_NAME}-*"}]
patches:
- {target: {kind: Secret}, rename: "${CLUSTER_NAME}-renamed"}
- {target: {kind: MoonCluster}, merge: 'spec: {region: null, zone: "${ZONE:=a}"}'}
- {target: {kind: KubeadmControlPlane}, json: '[{op: add, path: /spec/kubeadmConfigSpec/files/-, value: {content: "${REGION}"}}]'}
- {target: {kind: "MachineHealthCheck", name: "*-check"}, drop: true}
- {when: EXTRA, add: '{apiVersion: v1, kind: ConfigMap, metadata: {name: "${NEEDED_ONLY_THEN}"}}'}
- {add: '{apiVersion: moon.example.com/v1, kind: Identity, metadata: {name: "${CLUSTER_NAME}-id"}}'}
`, complete))
	assert.Equal(t, map[string]any{"zone": "a"}, contract.Field(named(objects, "MoonCluster", "shop"), "spec"))
	assert.Equal(t, []any{map[string]any{"content": "north"}}, contract.Field(named(objects, "KubeadmControlPlane", "shop"), "spec.kubeadmConfigSpec.files"))
	assert.Contains(t, objects.Reach(named(objects, "MachineDeployment", "shop")), named(objects, "Secret", "shop-renamed"))
	assert.NotContains(t, strings.Join(names(objects), " "), "MachineHealthCheck")
	assert.Empty(t, named(objects, "Identity", "shop-id").GetNamespace())

	for template, want := range map[string]string{
		`patches: [{target: {kind: Secret, name: gone}, drop: true}]`:                                       "spec.patches[0]: the template has no Secret named gone",
		`patches: [{target: {kind: Secret}, merge: "kind: Pod"}]`:                                           "may not change the object's kind",
		`patches: [{target: {kind: Secret}, json: "[{op: remove, path: /x/y}]"}]`:                           "cannot patch Secret shop-login",
		`patches: [{target: {kind: Secret}}]`:                                                               "set exactly one of",
		`patches: [{target: {kind: Cluster}, drop: true}]`:                                                  "makes 0 Clusters",
		`patches: [{add: "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}"}]`:              "outside the record's",
		`patches: [{add: "{apiVersion: v1, kind: Secret, metadata: {name: shop-login}, type: something}"}]`: "two different objects",
		`namespaces: [other]`: "is not offered to namespace team",
	} {
		_, err := render.Render(t.Context(), input(t, template, complete))
		assert.ErrorContains(t, err, want)
		assert.True(t, problem.Is(err), template)
	}
}

func TestAChangedSecretReplacesNoMachines(t *testing.T) {
	const patch = `patches: [{target: {kind: KubeadmControlPlane}, merge: 'spec: {kubeadmConfigSpec: {token: "${PASSWORD}"}}'}]`
	with := func(variables string, secrets map[string]string) contract.Set {
		in := input(t, patch, "variablesFrom: [{secretRef: {name: s}}]\nvariables: {REGION: north, CP_SIZE: small"+variables+"}")
		in.SecretVariables, in.Offline = secrets, secrets == nil
		return rendered(t, in)
	}
	live := with("", map[string]string{"PASSWORD": "one", "SIZE": "large", "IMAGE": "custom"})
	assert.Equal(t, names(live), names(with("", nil)), "an offline render has the same names")

	for _, secrets := range []map[string]string{{"PASSWORD": "two", "SIZE": "huge", "IMAGE": "other"}, {"PASSWORD": "two", "SIZE": "large"}} {
		next := with("", secrets)
		require.Equal(t, names(live), names(next))
		for i, o := range next {
			kept, held := render.KeepSecretFields(o, live[i])
			if o.GetKind() == "Secret" {
				assert.Equal(t, "two", contract.Text(kept, "stringData.password"))
				continue
			}
			assert.Equal(t, live[i], kept)
			if o.GetKind() == "KubeadmControlPlane" {
				assert.Equal(t, []string{"spec.kubeadmConfigSpec.token"}, held)
			}
		}
	}

	next := with(`, MACHINE_REVISION: "2"`, map[string]string{"PASSWORD": "two", "SIZE": "huge"})
	assert.NotEqual(t, named(live, "AzureMachineTemplate", "shop-md-0").GetName(), named(next, "AzureMachineTemplate", "shop-md-0").GetName())
	kept, _ := render.KeepSecretFields(named(next, "KubeadmControlPlane", "shop"), named(live, "KubeadmControlPlane", "shop"))
	assert.Equal(t, "two", contract.Text(kept, "spec.kubeadmConfigSpec.token"))
}

func TestASecretThatATemplateRequiresChangesNoName(t *testing.T) {
	builtin, err := catalog.Builtin(t.Context())
	require.NoError(t, err)
	with := func(secret string) []string {
		in := input(t, "", "variables: {OCI_COMPARTMENT_ID: c, OCI_IMAGE_ID: i, OCI_VCN_ID: v}")
		in.Template = builtin[len(builtin)-1]
		in.SecretVariables = map[string]string{"OCI_CONTROL_PLANE_SUBNET_ID": "a", "OCI_WORKER_SUBNET_ID": "b", "OCI_SSH_KEY": secret}
		return names(rendered(t, in))
	}
	assert.Equal(t, with("one"), with("two"))
}

func TestAnotherNameForTheVersionFollowsTheRecord(t *testing.T) {
	in := input(t, "", complete)
	in.Template.Spec.Text = strings.ReplaceAll(in.Template.Spec.Text, "KUBERNETES_VERSION", "RKE2_VERSION")
	in.Record.Spec.KubernetesVersion = "v1.34.3+rke2r1"
	assert.Equal(t, "v1.34.3+rke2r1", contract.Text(named(rendered(t, in), "MachineDeployment", "shop"), "spec.template.spec.version"))

	in.Record.Spec.Variables["RKE2_VERSION"] = "v1.33.1+rke2r1"
	_, err := render.Render(t.Context(), in)
	assert.ErrorContains(t, err, "RKE2_VERSION makes the control plane v1.33.1+rke2r1")
}

func TestTheMostPoolsRenderWithinTheLimit(t *testing.T) {
	in := input(t, "", complete)
	for i := range 200 {
		in.Record.Spec.NodePools = append(in.Record.Spec.NodePools, v1.NodePool{Name: fmt.Sprint("p", i), Variables: map[string]string{"SIZE": fmt.Sprint("s", i)}})
	}
	in.SecretVariables = map[string]string{"IMAGE": "x"}
	assert.Len(t, rendered(t, in).Where(contract.IsWorker), 200)
}

func TestDescribeListsWhatARecordMaySet(t *testing.T) {
	spec := &input(t, `
fixed: {CP_SIZE: small}
perVersion: {v1.34: {SIZE: s}}
variables: [{name: IMAGE, description: The image.}]
patches:
- {target: {kind: MoonCluster}, merge: "spec: {region: null}"}
- {when: CA, target: {kind: MoonCluster}, merge: 'spec: {ca: "${CA}"}'}
`, "").Template.Spec
	for range 2 {
		warnings, err := render.Describe(t.Context(), spec)
		require.NoError(t, err)
		assert.Empty(t, warnings)
		assert.Equal(t, []string{"md-0", "scaled"}, spec.Workers)
		assert.Equal(t, []v1.Variable{
			{Name: "CA"},
			{Name: "IMAGE", Description: "The image.", Default: new("plain")},
			{Name: "NODE_MACHINE_COUNT", Description: "The number of workers, when the record has no nodePools.", Default: new("1")},
			{Name: "PASSWORD", Required: true, Secret: true},
			{Name: "SIZE", Description: "The default goes with the Kubernetes version."},
		}, spec.Variables)
	}
}

// The AWS provider's template for a managed pool of EKS is like this.
func TestAWorkerThatUpgradesWouldLeaveBehindIsNamed(t *testing.T) {
	desired, err := render.Render(t.Context(), input(t, "", complete))
	require.NoError(t, err)
	require.Len(t, desired.Warnings, 1)
	assert.Contains(t, desired.Warnings[0], "not passed on to MachinePool shop-scaled")
}

func TestASecretInAPoolsOverrideOrInMetadataIsHiddenAndReplacesNoMachines(t *testing.T) {
	with := func(size, password string) contract.Object {
		in := input(t, "", "variables: {SIZE: small}\nnodePools: [{name: gpu, variables: {SIZE: "+size+"}}]")
		in.Template.Spec.Text = `{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: a, labels: {owner: "${PASSWORD}"}},
  spec: {topology: {classRef: {name: a}, version: v1.34.3, variables: [{name: machine, value: {size: "${SIZE}", password: "${PASSWORD}"}}],
  workers: {machineDeployments: [{class: worker, name: md-0}]}}}}`
		in.SecretVariables = map[string]string{"PASSWORD": password}
		return rendered(t, in).Cluster()
	}
	live := with("large", "first-secret")
	kept, held := render.KeepSecretFields(with("large", "second-secret"), live)
	assert.Equal(t, live.Object["spec"], kept.Object["spec"])
	assert.Contains(t, held, "spec.topology.workers.machineDeployments[gpu].variables")

	kept, _ = render.KeepSecretFields(with("huge", "second-secret"), live)
	assert.Contains(t, fmt.Sprint(contract.Field(kept, "spec.topology.workers")), "second-secret")
	before, after := render.HideSecretFields(live, kept)
	assert.NotRegexp(t, "first-secret|second-secret", fmt.Sprint(before, after))
}
