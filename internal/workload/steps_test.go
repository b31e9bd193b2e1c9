package workload

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// widgets has a cluster-scoped custom resource before its own CRD.
func widgets(properties, spec string) string {
	return fmt.Sprintf(`
objects:
- name: widgets
  namespace: NS
  manifests:
  - {apiVersion: NS.example.com/v1, kind: Widget, metadata: {name: one}, spec: %s}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.NS.example.com}
    spec:
      group: NS.example.com
      scope: Cluster
      names: {plural: widgets, kind: Widget}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: %s}}}}}]
`, spec, properties)
}

func TestCRDsComeFirstAndAreNeverDowngraded(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	widget, crd := object.Ref{APIVersion: r.ns + ".example.com/v1", Kind: "Widget", Name: "one"}, object.NewRef(gvr.CRD, "", "widgets."+r.ns+".example.com")
	r.publish("1.0.0", widgets("{size: {type: string}}", "{size: small}"))
	first := r.in.Platform
	r.apply()
	uid := r.get(widget).GetUID()

	r.publish("1.1.0", widgets("{size: {type: string}, colour: {type: string}}", "{size: small, colour: red}"))
	r.apply()
	assert.Equal(t, "red", r.field(widget, "spec", "colour"))

	r.use(first)
	r.requireRefused("Downgrade")
	r.spec().Allow = []v1.Consent{v1.AllowDowngrade}
	r.apply()
	r.spec().Allow = nil
	r.requireNoChange()
	assert.EqualValues(t, 2, r.get(crd).GetGeneration())
	assert.Empty(t, r.field(widget, "spec", "colour"))
	assert.Equal(t, uid, r.get(widget).GetUID(), "learning that the kind has no namespace must not prune it")
}

func TestEveryBadObjectIsReportedBeforeAnyWrite(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.createNamespace()
	r.publish("1.0.0", `
objects:
- {name: typo, namespace: NS, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, dta: {}}]}
- {name: homeless, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: homeless}}]}
jobs: [{name: no-image, namespace: NS, spec: {template: {spec: {containers: [{name: main}]}}}}]
`)
	r.requireRefused("dta", "homeless has no namespace", "Job NS/no-image")
}

func TestExistingNamespaceIsUsedAndNotTakenOver(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.createNamespace()
	namespace := object.NewRef(gvr.Namespace, "", r.ns)
	before := r.get(namespace)
	r.publish("1.0.0", "objects: [{name: a, namespace: NS, privileged: true, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}]")
	assert.Contains(t, r.plan()["namespace:"+r.ns][0].Note, "label it yourself")
	r.apply()
	assert.Equal(t, before, r.get(namespace))
	assert.NotNil(t, r.get(r.configMap("a")))

	r.spec().Allow = []v1.Consent{v1.AllowAdopt}
	r.apply()
	assert.Equal(t, privileged, r.get(namespace).GetLabels()[enforceLabel])
}

func TestJobRunsAgainOnlyWhenItsSpecChangesOrItFailed(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", `jobs: [{name: init, namespace: NS, spec: {backoffLimit: 0, ttlSecondsAfterFinished: 3600, template: {spec: {containers: [{name: main, image: {{ .Values.image | quote }}}]}}}}]`)
	r.setValues(`{"image": "example.invalid/init:1"}`)
	r.apply()
	r.await(r.job("init"), "self.status.succeeded == 1 && self.spec.ttlSecondsAfterFinished == 3600")
	r.requireNoChange()

	r.setValues(`{"image": "example.invalid/init:broken"}`)
	assert.Equal(t, "runs again", r.plan()["init"][0].Note)
	require.ErrorContains(t, r.try(), "kubectl logs")
	failed := r.get(r.job("init")).GetUID()
	require.Error(t, r.try())
	assert.NotEqual(t, failed, r.get(r.job("init")).GetUID())

	r.setValues(`{"image": "example.invalid/init:1"}`)
	r.apply()
	r.await(r.job("init"), "self.status.succeeded == 1")
	r.delete(r.job("init"))
	r.requireNoChange()
}

func TestJobIsAdoptedFromNobodyButNeverFromAnotherRecord(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.createNamespace()
	r.create(`{apiVersion: batch/v1, kind: Job, metadata: {name: init, namespace: NS, annotations: {owner.slipway.dev/another-record: any}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "example.invalid/theirs:1"}]}}}}`)
	theirs := r.get(r.job("init")).GetUID()
	r.publish("1.0.0", `jobs: [{name: init, namespace: NS, spec: {template: {spec: {containers: [{name: main, image: "example.invalid/init:1"}]}}}}]`)
	r.spec().Allow = []v1.Consent{v1.AllowAdopt}
	r.requireRefused("Job NS/init belongs to another cluster's record")

	r.patch(r.job("init"), `{"metadata": {"annotations": null}}`)
	r.spec().Allow = nil
	r.requireRefused("Job NS/init", "Adopt")
	r.spec().Allow = []v1.Consent{v1.AllowAdopt}
	r.apply()
	assert.NotEqual(t, theirs, r.get(r.job("init")).GetUID())
}

const keyed = `
secrets:
- {name: master, namespace: NS}
- {name: signing, namespace: NS, type: ed25519}
objects:
- name: config
  namespace: NS
  manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {public: {{ publicKey "signing" | quote }}}}]
`

func TestGeneratedSecretsAreNeverReplaced(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", keyed)
	r.apply()
	r.requireOrder("master", "secrets:stored", "config")
	public := r.secretValue(r.secret("signing"), "public.pem")
	assert.Equal(t, public, r.field(r.configMap("config"), "data", "public"))
	r.requireNoChange()

	r.delete(r.secret("master"))
	r.requireRefused("Secret NS/master", "missing")
	r.create("{apiVersion: v1, kind: Secret, metadata: {name: master, namespace: NS}, stringData: {value: restored}}")
	r.requireNoChange()

	r.publish("1.1.0", "secrets: [{name: theirs, namespace: NS}]")
	r.create("{apiVersion: v1, kind: Secret, metadata: {name: theirs, namespace: NS}, stringData: {value: their-own}}")
	r.requireRefused("Secret NS/theirs", "Adopt")
	r.spec().Allow = []v1.Consent{v1.AllowAdopt}
	r.apply()
	assert.Equal(t, "their-own", r.secretValue(r.secret("theirs"), "value"))
	assert.Equal(t, public, r.secretValue(r.secret("signing"), "public.pem"), "a dropped step leaves its secret")
}

const curious = `
objects:
- name: facts
  namespace: NS
  manifests:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: facts}
    data:
      token: {{ dig "data" "token" "" (lookup "v1" "Secret" "NS" "found") | b64dec | quote }}
      absent: {{ lookup "nothing.example.com/v1" "Nothing" "NS" "x" | len | quote }}
      listed: {{ dig "items" list (lookup "v1" "Secret" "NS" "") | len | quote }}
      jobs: {{ .Capabilities.APIVersions.Has "batch/v1/Job" | quote }}
      password: {{ .Values.db.password | quote }}
      user: {{ .Values.db.user | quote }}
`

func TestLookupAndValuesFromReachTheBundleAndNoPlan(t *testing.T) {
	const password = "pa\"ss $x \\ # {{ y\n---\nz-end"
	r := newRig(t, v1.DeliveryDirect)
	r.createNamespace()
	r.create("{apiVersion: v1, kind: Secret, metadata: {name: found, namespace: NS}, stringData: {token: looked-up-token}}")
	r.sources["db"] = map[string][]byte{"values.yaml": []byte("db: {user: secret-user, password: loses}"), "password": []byte(password)}
	r.spec().Platform.ValuesFrom = []v1.ValuesSource{
		{SecretRef: v1.SecretKeyRef{Name: "db"}},
		{SecretRef: v1.SecretKeyRef{Name: "db", Key: "password"}, TargetPath: "db.password"},
	}
	r.publish("1.0.0", curious)

	diff := r.plan()["facts"][0].Diff
	objects, warnings, err := Render(t.Context(), r.in)
	require.NoError(t, err)
	assert.NotEmpty(t, warnings)
	offline, err := yaml.Marshal(objects)
	require.NoError(t, err)
	assert.Contains(t, diff, "+  token: '***'")
	assert.Contains(t, diff, `+  jobs: "true"`)
	for _, shown := range []string{diff, string(offline)} {
		for _, secret := range []string{"looked-up-token", "secret-user", "z-end"} {
			assert.NotContains(t, shown, secret)
		}
	}

	r.apply()
	data, _, _ := unstructured.NestedStringMap(r.get(r.configMap("facts")).Object, "data")
	assert.Equal(t, map[string]string{"token": "looked-up-token", "absent": "0", "listed": "1", "jobs": "true", "password": password, "user": "secret-user"}, data)

	r.sources["db"] = map[string][]byte{"values.yaml": []byte("db: {user: rotated-user}"), "password": []byte("rotated-password")}
	diff = r.plan()["facts"][0].Diff
	assert.Contains(t, diff, "-  user: '*** (old)'")
	for _, secret := range []string{"secret-user", "z-end", "$x", "rotated"} {
		assert.NotContains(t, diff, secret)
	}
}

func TestNothingIsPrunedWhileAnAPIThatTheBundleAsksAboutIsDown(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.publish("1.0.0", `
objects:
- {name: always, namespace: NS, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: always}}]}
{{- if or .Values.on (.Capabilities.APIVersions.Has "NS.example.com/v1/Metric") }}
- {name: scaler, namespace: NS, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: scaler}}]}
{{- end }}
`)
	r.setValues(`{"on": true}`)
	r.apply()

	api := object.Ref{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Name: "v1." + r.ns + ".example.com"}
	r.create(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.NS.example.com},
  spec: {group: NS.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: NS, name: absent}}}`)
	defer r.delete(api)
	require.Eventually(t, func() bool { _, _, err := r.user.Discovery().ServerGroupsAndResources(); return err != nil }, testTimeout, poll)
	r.setValues(`{}`)
	r.apply()
	assert.Equal(t, graph.Skipped, r.event("prune:steps:postponed").State)
	assert.NotNil(t, r.get(r.configMap("scaler")))
}

func TestAnObjectIsNotTakenForGoneWhenDiscoveryFails(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	var down atomic.Bool
	config := rest.CopyConfig(r.cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if down.Load() && req.URL.Path == "/apis" {
				return nil, errors.New("discovery is down")
			}
			return next.RoundTrip(req)
		})
	})
	client, err := object.NewClient(config)
	require.NoError(t, err)
	defer client.Close()
	entry := stepEntry{Objects: []object.Ref{{APIVersion: r.ns + ".example.com/v1beta1", Kind: "Widget", Name: "one"}}}
	changes, err := remover{client: client}.planObjects(t.Context(), entry)
	require.NoError(t, err)
	assert.Empty(t, changes)

	down.Store(true)
	_, err = remover{client: client}.planObjects(t.Context(), entry)
	assert.ErrorContains(t, err, "discovery is down", "the kind may be served under another version")
}

func TestOfflineRenderListsBothKindsOfStepForFlux(t *testing.T) {
	r := newRig(t, v1.DeliveryFlux)
	r.publish("1.0.0", keyed+"releases: [{name: db, chart: demo-app, namespace: NS, values: {key: {{ secretValue \"master\" | quote }}}}]")
	r.spec().ImagePullSecrets, r.in.ReadSecret = []v1.PullSecret{{Name: "registry"}}, nil
	objects, _, err := Render(t.Context(), r.in)
	require.NoError(t, err)
	var refs []object.Ref
	for _, o := range objects {
		assert.NotContains(t, refs, object.RefOf(o))
		refs = append(refs, object.RefOf(o))
	}
	assert.Subset(t, refs, []object.Ref{
		object.NewRef(gvr.Namespace, "", r.ns), r.secret("registry"), r.secret("master"), r.configMap("config"), r.helmRelease("db"),
		object.NewRef(gvr.Secret, "flux-system", "registry"), object.NewRef(gvr.Deployment, "flux-system", "helm-controller"),
	})
}
