package release_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// patch edits an object as kubectl patch --type json does.
func (b bench) patch(kind schema.GroupVersionKind, name, operations string) {
	b.T.Helper()
	body, err := yaml.YAMLToJSON([]byte(operations))
	require.NoError(b.T, err)
	_, err = b.Client.Patch(b.T.Context(), object.NewRef(kind, b.Namespace, name), types.JSONPatchType, body, metav1.PatchOptions{FieldManager: "kubectl-patch"})
	require.NoError(b.T, err)
}

func (b bench) json(kind schema.GroupVersionKind, name, path string) string {
	encoded, err := json.Marshal(b.Field(kind, name, path))
	require.NoError(b.T, err)
	return string(encoded)
}

func TestDriftRepairRemovesWhatReplacedTheChartsFields(t *testing.T) {
	const service = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{name: http, port: 80, targetPort: 8000}]}"
	const container = "/spec/template/spec/containers/0"
	eachMethod(t, func(t *testing.T, b bench, policy string) {
		r := b.Release(with(service, deployment("strategy: {type: Recreate},", "livenessProbe: {httpGet: {port: 80}}, env: [{name: MODE, value: a}],")), policy)
		b.apply(r)
		for _, c := range []struct {
			kind schema.GroupVersionKind
			edit string
		}{
			{gvr.Service, "[{op: replace, path: /spec/ports/0/port, value: 8080}]"},
			{gvr.Service, "[{op: replace, path: /spec/ports/0, value: {name: http, port: 81, targetPort: 8001}}]"},
			{gvr.Deployment, "[{op: replace, path: " + container + "/env/0/name, value: MODUS}]"},
			{gvr.Deployment, "[{op: replace, path: " + container + "/livenessProbe, value: {tcpSocket: {port: 80}}}]"},
			{gvr.Deployment, "[{op: replace, path: " + container + "/env/0, value: {name: MODE, valueFrom: {fieldRef: {fieldPath: metadata.name}}}}]"},
			{gvr.Deployment, "[{op: replace, path: /spec/strategy/type, value: RollingUpdate}]"},
		} {
			before := b.json(c.kind, "web", "spec")
			b.patch(c.kind, "web", c.edit)
			planned := b.plan(r)
			require.Len(t, planned, 1, c.edit)
			b.apply(r)
			assert.JSONEq(t, before, b.json(c.kind, "web", "spec"), c.edit)
			assert.Equal(t, planned[0].After.Object["spec"], b.Find(c.kind, "web").Object["spec"], c.edit)
			assert.Empty(t, b.plan(r), c.edit)
		}

		b.patch(gvr.Deployment, "web", `[{op: replace, path: `+container+`/livenessProbe, value: {tcpSocket: {port: 80}}},
			{op: replace, path: `+container+`/env/0, value: {name: INJECTED, value: b}}, {op: add, path: `+container+`/workingDir, value: /mine}]`)
		b.apply(r)
		repaired := b.json(gvr.Deployment, "web", "spec")
		for _, kept := range []string{"INJECTED", "/mine", "MODE", "httpGet"} {
			assert.Contains(t, repaired, kept, "only what is in the way may go")
		}
		assert.Equal(t, []string{"1 deployed"}, b.History())
	})
}

func TestDriftIsRepairedInAChartThatOnlyClientSideApplyAccepts(t *testing.T) {
	b := newBench(t)
	r := b.Release(with(deployment("replicas: 1,", "env: [{name: MODE, value: default}, {name: MODE, value: mine}],")), releasetest.ClientSide)
	b.apply(r)
	b.Edit(gvr.Deployment, "web", "spec: {replicas: 2}")
	b.apply(r)
	assert.EqualValues(t, 1, b.Field(gvr.Deployment, "web", "spec.replicas"))
}

func TestAnInjectedCABundleSurvivesRepairsAndUpgrades(t *testing.T) {
	kind := schema.GroupVersionKind{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "ValidatingWebhookConfiguration"}
	eachMethod(t, func(t *testing.T, b bench, policy string) {
		at := func(timeout int) release.Release {
			return b.Release(with(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s},
  webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: %d,
    clientConfig: {caBundle: Cg==, service: {namespace: default, name: none}}}]}`, b.Namespace, timeout)), policy)
		}
		b.apply(at(3))
		b.patch(kind, b.Namespace, "[{op: replace, path: /webhooks/0/clientConfig/caBundle, value: aW5qZWN0ZWQ=}]")
		assert.Empty(t, b.plan(at(3)))
		b.patch(kind, b.Namespace, "[{op: replace, path: /webhooks/0/timeoutSeconds, value: 9}]")
		for _, timeout := range []int{3, 4} {
			b.apply(at(timeout))
			assert.Contains(t, b.json(kind, b.Namespace, "webhooks"), fmt.Sprintf(`"timeoutSeconds":%d`, timeout))
			assert.Contains(t, b.json(kind, b.Namespace, "webhooks"), "aW5qZWN0ZWQ=")
		}
	})
}

func TestAnAutoscalersReplicasSurviveRepairsAndUpgrades(t *testing.T) {
	eachMethod(t, func(t *testing.T, b bench, policy string) {
		expect := func(want int, why string, manifests ...string) {
			t.Helper()
			b.apply(b.Release(with(manifests...), policy))
			assert.EqualValues(t, want, b.Field(gvr.Deployment, "web", "spec.replicas"), why)
		}
		expect(2, "an install", deployment("replicas: 2,", ""))
		expect(2, "the chart turns autoscaling on and drops replicas", deployment("", ""), releasetest.Autoscaler)
		expect(2, "the upgrade after that", deployment("minReadySeconds: 0,", ""), releasetest.Autoscaler)
		expect(1, "the chart turns it off again", deployment("replicas: 1,", ""))

		b.Create(releasetest.Autoscaler)
		b.Edit(gvr.Deployment, "web", "spec: {replicas: 3}")
		assert.Empty(t, b.plan(b.Release(with(deployment("replicas: 1,", "")), policy)))
		b.patch(gvr.Deployment, "web", "[{op: replace, path: /spec/template/spec/containers/0/image, value: 'web:mine'}]")
		expect(3, "a repair of something else", deployment("replicas: 1,", ""))
		expect(3, "an upgrade", deployment("replicas: 2,", "workingDir: /a,"))
		expect(0, "the chart stops it", deployment("replicas: 0,", ""))
		expect(1, "and starts it", deployment("replicas: 1,", ""))
	})
}

func TestIgnoredReplicasSurviveAnUpgrade(t *testing.T) {
	b := newBench(t)
	const ignore = "driftDetection: {ignore: [{paths: [/spec/replicas], target: {kind: Deployment}}]}"
	b.apply(b.Release(nil, ignore))
	b.Edit(gvr.Deployment, "app", "spec: {replicas: 3}")
	b.apply(b.Release(values{"tag": "next"}, ignore))
	assert.EqualValues(t, 3, b.Field(gvr.Deployment, "app", "spec.replicas"))
}

func TestAKeyThatIsDroppedFromStringDataLeavesTheSecret(t *testing.T) {
	eachMethod(t, func(t *testing.T, b bench, policy string) {
		serverSide := fmt.Sprint("--server-side=", policy == "")
		b.Helm("install", "app", "app.tgz", serverSide, "--set-json", fmt.Sprintf("extra=[%q]", releasetest.Secret("{a: x, b: x, c: x}")))
		b.Edit(gvr.Secret, "login", "data: {theirs: eA==}")
		b.apply(b.Release(with(releasetest.Secret("{a: x, b: x}"))), adopt)
		assert.JSONEq(t, `{"a": "eA==", "b": "eA==", "theirs": "eA=="}`, b.json(gvr.Secret, "login", "data"), "the helm CLI's key")
		b.apply(b.Release(with(releasetest.Secret("{a: x}"))))
		assert.JSONEq(t, `{"a": "eA==", "theirs": "eA=="}`, b.json(gvr.Secret, "login", "data"), "Slipway's key")
	})
}

// widgets creates a CRD, and returns its kind in the first version once the server publishes its schema.
func (b bench) widgets(versions ...string) schema.GroupVersionKind {
	kind := schema.GroupVersionKind{Group: b.Namespace + ".example.com", Version: versions[0], Kind: "Widget"}
	b.Create(releasetest.OpenCRD(kind.Group, versions...))
	require.Eventually(b.T, func() bool {
		_, err := b.Client.Discovery().RESTClient().Get().AbsPath("/openapi/v3/apis", kind.Group, kind.Version).DoRaw(b.T.Context())
		_, unmapped := b.Client.Mapper().Find(kind)
		return err == nil && unmapped == nil
	}, releasetest.Timeout, 50*time.Millisecond)
	return kind
}

func TestAVersionThatTheCRDHasDroppedDoesNotBlockAnUpgrade(t *testing.T) {
	b := newBench(t)
	kind := b.widgets("v1", "v1beta1")
	b.apply(b.Release(with(strings.Replace(releasetest.Widget(kind.Group, "{size: 1, limits: {a: b}}"), "/v1", "/v1beta1", 1))))
	b.patch(kind.GroupKind().WithVersion("v1beta1"), "widget", "[{op: add, path: /spec/limits/theirs, value: c}]")
	b.patch(gvr.CRD, "widgets."+kind.Group, "[{op: remove, path: /spec/versions/1}]")
	require.Eventually(t, func() bool {
		_, err := b.Client.Discovery().ServerResourcesForGroupVersion(kind.Group + "/v1beta1")
		return err != nil
	}, releasetest.Timeout, 50*time.Millisecond)

	next := b.Release(with(releasetest.Widget(kind.Group, "{size: 2}")))
	planned := b.plan(next)
	b.apply(next)
	assert.JSONEq(t, `{"size": 2, "limits": {"theirs": "c"}}`, b.json(kind, "widget", "spec"))
	assert.Empty(t, object.DiffObjects(planned[1].After, b.Find(kind, "widget")))
}

func TestAMapCanBecomeEmptyAlsoInsideAList(t *testing.T) {
	b := newBench(t)
	kind := b.widgets("v1")
	b.apply(b.Release(with(releasetest.Widget(kind.Group, "{limits: {a: b}, items: [{name: x, limits: {a: b}}, {name: z, limits: {c: d}}]}"))))
	next := b.Release(with(releasetest.Widget(kind.Group, "{limits: {}, items: [{name: x, limits: {a: b}}, {name: z, limits: {}}]}")))
	planned := b.plan(next)
	b.apply(next)
	assert.JSONEq(t, `{"limits": {}, "items": [{"name": "x", "limits": {"a": "b"}}, {"name": "z", "limits": {}}]}`, b.json(kind, "widget", "spec"))
	assert.Empty(t, object.DiffObjects(planned[1].After, b.Find(kind, "widget")))
}
