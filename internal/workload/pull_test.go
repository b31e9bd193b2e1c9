package workload

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

const privateImage = harness.PrivateRegistry + "/app:1"

func (r *rig) addPullSecret(secret v1.PullSecret) {
	r.sources[secret.Name] = map[string][]byte{corev1.DockerConfigJsonKey: harness.PullSecretJSON()}
	r.spec().ImagePullSecrets = append(r.spec().ImagePullSecrets, secret)
}

func (r *rig) pullSecretsOf(account string) (names []string) {
	var live corev1.ServiceAccount
	require.NoError(r.t, r.user.GetInto(r.t.Context(), object.NewRef(gvr.ServiceAccount, r.ns, account), &live))
	for _, ref := range live.ImagePullSecrets {
		names = append(names, ref.Name)
	}
	return names
}

func TestPullSecretsComeFirstAndFollowTheirSource(t *testing.T) {
	inBothDeliveries(t, func(t *testing.T, r *rig) {
		const private = "releases:\n- {name: app, chart: demo-app, namespace: NS, values: {image: " + privateImage + ", imagePullSecrets: [registry]}}\n"
		r.addPullSecret(v1.PullSecret{Name: "registry"})
		r.publish("1.0.0", private)
		r.apply()
		r.requireOrder("pullsecret:NS", "app")
		namespaces := []string{r.ns, r.ns + "-new"}
		if r.underFlux() {
			r.requireOrder("pullsecret:flux-system", "flux:install")
			namespaces = append(namespaces, "flux-system")
		}

		rotated := bytes.Replace(harness.PullSecretJSON(), []byte(`{"auths":{`), []byte(`{"auths":{"other.invalid":{"password":"rotated-password"},`), 1)
		r.sources["registry"][corev1.DockerConfigJsonKey] = rotated
		r.publish("1.1.0", private+"- {name: more, chart: demo-app, namespace: NS-new, values: {image: "+privateImage+", imagePullSecrets: [registry]}}")
		r.apply()
		r.requireOrder("pullsecret:NS-new", "more")
		for _, namespace := range namespaces {
			assert.Equal(t, string(rotated), r.secretValue(object.NewRef(gvr.Secret, namespace, "registry"), corev1.DockerConfigJsonKey))
		}
		r.requireNoChange()

		r.spec().ImagePullSecrets = nil
		r.publish("1.2.0", "namespaces: [{name: NS}]\nwaits: [{name: any, namespace: default}]")
		r.apply()
		for _, namespace := range namespaces {
			assert.Nil(t, r.get(object.NewRef(gvr.Secret, namespace, "registry")))
		}
	})
}

func TestPullSecretThatIsGoneDoesNotKeepTheOthers(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.spec().Platform = nil
	r.createNamespace()
	r.await(object.NewRef(gvr.ServiceAccount, r.ns, "default"), "true")
	r.patch(object.NewRef(gvr.ServiceAccount, r.ns, "default"), `{"imagePullSecrets": [{"name": "theirs"}]}`)
	for _, name := range []string{"first", "second", "third"} {
		r.addPullSecret(v1.PullSecret{Name: name, Namespaces: []string{r.ns}, ServiceAccounts: []string{"default", "never"}})
	}
	r.apply()
	assert.Equal(t, []string{"theirs", "first", "second", "third"}, r.pullSecretsOf("default"))
	assert.Equal(t, graph.Event{Step: accountsStep, State: graph.Skipped, Message: "no step made the service accounts " + r.ns + "/never"}, r.event(accountsStep))
	r.requireNoChange()

	r.delete(r.secret("first"))
	r.spec().ImagePullSecrets = nil
	r.apply()
	assert.Nil(t, r.get(r.secret("second")))
	assert.Nil(t, r.get(r.secret("third")))
	assert.Equal(t, []string{"theirs"}, r.pullSecretsOf("default"))
	assert.Empty(t, r.inventory().PullSecrets)
}

func TestPullSecretThatAChartTookOverIsNotPruned(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.addPullSecret(v1.PullSecret{Name: "registry"})
	r.publish("1.0.0", plain)
	r.apply()
	r.spec().ImagePullSecrets = nil
	r.publish("1.1.0", "releases: [{name: login, chart: login, namespace: NS}]",
		"charts/login/Chart.yaml", "{apiVersion: v2, name: login, version: 1.0.0}",
		"charts/login/templates/all.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: registry}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{}'}}")
	r.apply()
	assert.Equal(t, "{}", r.secretValue(r.secret("registry"), corev1.DockerConfigJsonKey))
}

func TestPullSecretReachesAChartsOwnServiceAccount(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.addPullSecret(v1.PullSecret{Name: "registry", ServiceAccounts: []string{"app"}})
	r.publish("1.0.0", "releases: [{name: app, chart: demo-app, namespace: NS, timeout: 1m, values: {image: "+privateImage+"}}]")
	r.apply()
	assert.Equal(t, []string{"registry"}, r.pullSecretsOf("app"))
	r.requireNoChange()
}

func TestPullSecretReachesANamespaceThatAStepIsStillMaking(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.addPullSecret(v1.PullSecret{Name: "registry", Namespaces: []string{r.ns + "-operator"}})
	r.publish("1.0.0", "releases: [{name: operator, chart: operator, namespace: NS}]\nwaits: [{name: its-namespace, namespace: NS-operator, dependsOn: [operator]}]",
		"charts/operator/Chart.yaml", "{apiVersion: v2, name: operator, version: 1.0.0}",
		"charts/operator/templates/all.yaml", `
{apiVersion: v1, kind: Namespace, metadata: {name: NS-operator}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: NS-operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec: {imagePullSecrets: [{name: registry}], containers: [{name: main, image: "`+privateImage+`"}]}
`)
	r.apply()
	r.await(object.NewRef(gvr.Deployment, r.ns+"-operator", "operator"), "self.status.availableReplicas == 1")
}

func TestWaitForANamespaceEndsWithTheStepThatFailed(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.addPullSecret(v1.PullSecret{Name: "registry"})
	r.publish("1.0.0", "waits: [{name: never, namespace: NS, timeout: 100ms}]")
	require.ErrorContains(t, r.try(), "namespace "+r.ns+" does not exist, and no step that could make it is left")
}
