package render_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/render"
)

const poolTemplate = `
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: shop}, spec: {controlPlaneRef: {apiGroup: x, kind: ControlPlane, name: c}}}
---
{apiVersion: x/v1, kind: ControlPlane, metadata: {name: c}, spec: {version: "${KUBERNETES_VERSION}"}}
---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, metadata: {name: p}, spec: {template: {spec: {infrastructureRef: {apiGroup: x, kind: %s, name: p}}}}}
---
{apiVersion: x/v1, kind: %[1]s, metadata: {name: p}, spec: {%s}}`

func TestAPoolReachesItsProvidersOwnFields(t *testing.T) {
	const (
		autoscaled = "autoscaling: {min: 1, max: 9}"
		marked     = "labels: {a: b}, taints: [{key: k, effect: NoSchedule}]"
		agentPool  = "resources: [{kind: ManagedClustersAgentPool, spec: {%s}}]"
	)
	for _, c := range []struct {
		kind, written, pool, want string
		managed, annotated        bool
	}{
		{kind: "AWSManagedMachinePool", pool: autoscaled, want: "scaling: {minSize: 1, maxSize: 9}", managed: true, annotated: true},
		{kind: "AWSManagedMachinePool", pool: "replicas: 0, " + marked, managed: true,
			want: "scaling: {minSize: 0, maxSize: 1}, labels: {a: b}, taints: [{key: k, value: '', effect: no-schedule}]"},
		{kind: "AWSMachinePool", written: "minSize: 1, maxSize: 10", pool: "replicas: 12", want: "minSize: 1, maxSize: 12"},
		{kind: "AWSMachinePool", written: "minSize: 3, maxSize: 10", pool: autoscaled, want: "minSize: 1, maxSize: 9", annotated: true},
		{kind: "AzureManagedMachinePool", pool: autoscaled, want: "scaling: {minSize: 1, maxSize: 9}", managed: true},
		{kind: "AzureManagedMachinePool", pool: "replicas: 2", managed: true},
		{kind: "AzureASOManagedMachinePool", written: fmt.Sprintf(agentPool, ""), pool: autoscaled + ", " + marked, managed: true,
			want: fmt.Sprintf(agentPool, "enableAutoScaling: true, minCount: 1, maxCount: 9, nodeLabels: {a: b}, nodeTaints: ['k=:NoSchedule']")},
		{kind: "GCPManagedMachinePool", pool: autoscaled, want: "scaling: {enableAutoscaling: true, minCount: 1, maxCount: 9}", managed: true},
		{kind: "GCPManagedMachinePool", pool: "replicas: 3", want: "scaling: {enableAutoscaling: false}", managed: true},
		{kind: "NodeadmConfig", written: "kubelet: {flags: [--node-labels=c=d]}", pool: marked,
			want: "kubelet: {flags: ['--node-labels=c=d,a=b', '--register-with-taints=k=:NoSchedule']}"},
	} {
		in := input(t, "", "nodePools: [{name: one, "+c.pool+"}]")
		in.Template.Spec.Text = fmt.Sprintf(poolTemplate, c.kind, c.written)
		objects := rendered(t, in)
		spec, err := yaml.Marshal(named(objects, c.kind, "shop-one").Object["spec"])
		require.NoError(t, err)
		assert.YAMLEq(t, "{"+c.want+"}", string(spec), c)
		pool := named(objects, "MachinePool", "shop-one")
		assert.Equal(t, c.managed, contract.Text(pool, "spec.template.spec.version") == "v1.34.3", c)
		assert.Equal(t, c.annotated, contract.ScaledByOthers(pool), c)
	}
}

func TestAVariableAddsFieldsOnlyIfThePublisherOpensIt(t *testing.T) {
	text, err := os.ReadFile("testdata/splice.yaml")
	require.NoError(t, err)
	const (
		opened = "variables: [{name: MORE_KUBEADM, addsFields: true}]"
		ntp    = "    ntp:\n      enabled: true"
	)
	for _, c := range []struct {
		settings, value, refusal string
		added                    bool
	}{
		{},
		{settings: opened},
		{settings: opened, value: ntp + "\n    preKubeadmCommands: ['a; b']", added: true},
		{settings: fmt.Sprintf("fixed: {MORE_KUBEADM: %q}", ntp), value: ntp, added: true},
		{value: ntp, refusal: "${MORE_KUBEADM}, on a line of its own"},
		{settings: opened, value: "---\n{apiVersion: v1, kind: Secret, metadata: {name: hunter2}}", refusal: "MORE_KUBEADM may only add fields"},
		{settings: opened, value: "          hunter2", refusal: "MORE_KUBEADM may only add fields"},
		{settings: opened, value: "kind: hunter2", refusal: "no key twice"},
		{settings: opened, value: "metadata: {namespace: hunter2}", refusal: "no key twice"},
		{settings: opened, value: "  a: [hunter2", refusal: "the fields in MORE_KUBEADM do not fit"},
	} {
		in := input(t, c.settings, fmt.Sprintf("variables: {MORE_KUBEADM: %q}", c.value))
		in.Template.Spec.Text = string(text)
		_, err := catalog.Complete(t.Context(), in.Template)
		require.NoError(t, err, c)
		desired, err := render.Render(t.Context(), in)
		if c.refusal != "" {
			require.ErrorContains(t, err, c.refusal, c)
			assert.NotContains(t, err.Error(), "hunter2")
			continue
		}
		require.NoError(t, err, c)
		spec := contract.Field(named(desired.Objects, "KubeadmControlPlane", "shop"), "spec.kubeadmConfigSpec")
		assert.Equal(t, c.added, contract.At(spec, "ntp.enabled") == true, c)
		assert.Equal(t, "node", contract.At(spec, "joinConfiguration.nodeRegistration.name"))
	}
}
