package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// siteBundle has a release and an objects step that hold the same greeting, and a third step if the value "extra" names it.
const siteBundle = `
releases:
  - name: site
    namespace: default
    chart: site
    values: {greeting: {{ get .Values "greeting" | quote }}}
    driftDetection: {ignore: [{paths: [/data/scaled]}]}
objects:
  - name: plain
    namespace: default
    manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {greeting: {{ get .Values "greeting" | quote }}}}]
{{- with get .Values "extra" }}
  - {name: extra, namespace: default, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ . }}}}]}
{{- end }}
`

func (f *fleet) publishSite() {
	f.publishRelease("1.0.0", fixture.Files{
		"bundles/full.yaml":             siteBundle,
		"charts/site/templates/cm.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {greeting: {{ quote .Values.greeting }}, scaled: "1"}}`,
	})
}

func TestAStalledRecordStillGetsItsDriftRepair(t *testing.T) {
	f := newFleet(t, 1)
	f.publishSite()
	inside := f.clients[0]
	site, plain := object.NewRef(gvr.ConfigMap, "default", "site"), object.NewRef(gvr.ConfigMap, "default", "plain")
	f.push(f.memberYAML(0, "", "values: {greeting: hello}"))
	f.startOperator("--drift-interval=1s")
	f.awaitRunning(0, "1.0.0")

	t.Log("one step is refused, so the others' drift is repaired and none takes its new value")
	kubectlCreate(t, inside, manifestOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: foreign, namespace: default}}"))
	f.push(f.memberYAML(0, "", "values: {greeting: hello, extra: foreign}"))
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionStalled, v1.ReasonInvalid))
	f.merge(inside, plain, map[string]any{"data": map[string]any{"greeting": "edited"}})
	await(t, inside, plain, "self.data.greeting == 'hello'")
	f.push(f.memberYAML(0, "", "values: {greeting: goodbye, extra: foreign}"))
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionStalled, v1.ReasonInvalid))
	for range 2 { // The second repair shows that the first has ended.
		require.NoError(t, kubectlDelete(t, inside, site))
		await(t, inside, site, "self.data.greeting == 'hello'")
	}
	assert.Equal(t, map[string]any{"greeting": "hello"}, mustGet(t, inside, plain).Object["data"])

	t.Log("the record no longer renders, and the release is repaired by the policy that it was applied with")
	f.push(strings.Replace(f.memberYAML(0, "", ""), "version: 1.0.0", "version: 9.0.0", 1))
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionStalled, v1.ReasonInvalid))
	f.merge(inside, site, map[string]any{"data": map[string]any{"greeting": "edited", "scaled": "7"}})
	await(t, inside, site, "self.data.greeting == 'hello' && self.data.scaled == '7'")

	t.Log("a cause that lay in the cluster is mended with no edit of the record")
	f.push(f.memberYAML(0, "", "values: {greeting: goodbye, extra: foreign}"))
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionStalled, v1.ReasonInvalid))
	require.NoError(t, kubectlDelete(t, inside, object.NewRef(gvr.ConfigMap, "default", "foreign")))
	f.awaitRunning(0, "1.0.0")
	await(t, inside, site, "self.data.greeting == 'goodbye'")
}

func TestAnAdmissionPolicysDenialIsRetried(t *testing.T) {
	f := newFleet(t, 1)
	f.publishSite()
	inside := f.clients[0]
	policy := manifestOf(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: frozen}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]},
  validations: [{expression: "object.metadata.name != 'frozen'"}]}}`)
	binding := manifestOf(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: frozen},
  spec: {policyName: frozen, validationActions: [Deny]}}`)
	kubectlCreate(t, inside, policy)
	kubectlCreate(t, inside, binding)
	require.Eventually(t, func() bool {
		_, err := inside.Diff(t.Context(), manifestOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen, namespace: default}}"), object.Owner{ID: "test"})
		return object.IsRefusal(err)
	}, waitTimeout, 100*time.Millisecond)

	f.push(f.memberYAML(0, "", "values: {extra: frozen}"))
	f.startOperator()
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionReady, v1.ReasonFailed)+" && self.status.conditions.exists(c, c.message.contains('denied request'))")
	require.NoError(t, kubectlDelete(t, inside, object.RefOf(binding)))
	require.NoError(t, kubectlDelete(t, inside, object.RefOf(policy)))
	f.awaitRunning(0, "1.0.0")
}

func TestARunEndsWhenItsKubeconfigLeadsToAnotherCluster(t *testing.T) {
	f := newFleet(t, 2)
	leadTo := func(i int) {
		kubeconfig, err := os.ReadFile(f.servers[i].Kubeconfig)
		require.NoError(t, err)
		f.putSecret("access", corev1.SecretTypeOpaque, map[string]string{"value": string(kubeconfig)})
	}
	_, install := f.publishBundle(gatedBundle)
	record := recordYAML("c", "existing: {kubeconfigSecret: {name: access}}, %s", install)
	leadTo(0)
	openGate(t, f.clients[0])
	openGate(t, f.clients[1])
	f.apply(record)
	require.NoError(t, kubectlDelete(t, f.clients[0], object.NewRef(gvr.ConfigMap, "default", "gate")))
	writes := len(harness.Writes(t, "", f.servers[1].Name))

	result := make(chan outcome, 1)
	go func() { result <- f.try(record, "apply", "-f", "-") }()
	f.awaitGate("c")
	leadTo(1)
	out := <-result
	assert.Equal(t, 2, out.code, out.stderr)
	assert.Contains(t, out.stderr, "slipway-inventory is missing")
	assert.Len(t, harness.Writes(t, "", f.servers[1].Name), writes, "nothing is written to the other cluster")
	status := f.record("c").Status
	assert.Equal(t, f.servers[1].Config.Host, status.Endpoint)
	assert.Zero(t, status.Running)
	assert.Nil(t, meta.FindStatusCondition(status.Conditions, v1.ConditionPlatformReady))

	leadTo(0)
	openGate(t, f.clients[0])
	f.apply(record)
	status = f.record("c").Status
	assert.Equal(t, f.servers[0].Config.Host, status.Endpoint)
	assert.Equal(t, "1.0.0", status.Running.Platform.Version)
}
