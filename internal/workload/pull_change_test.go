package workload

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/test/harness"
)

func TestAChangedPullSecretMustPullBeforeItReplacesAnyCopy(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.addPullSecret(v1.PullSecret{Name: "registry", ServiceAccounts: []string{"default"}})
	r.publish("1.0.0", `
namespaces: [{name: NS}, {name: NS-idle}]
releases: [{name: app, chart: demo-app, namespace: NS, values: {image: `+privateImage+`, imagePullSecrets: [registry]}}]`)
	r.apply()
	login := func(password string) string {
		content := fmt.Sprintf(`{"auths":{%q:{"username":"sandbox","password":%q}}}`, harness.PrivateRegistry, password)
		r.sources["registry"][corev1.DockerConfigJsonKey] = []byte(content)
		return content
	}
	requireCopies := func(want string) {
		t.Helper()
		for _, namespace := range []string{r.ns, r.ns + "-idle"} {
			secrets, err := r.user.List(t.Context(), gvr.Secret, namespace, "owner!=helm")
			require.NoError(t, err)
			require.Len(t, secrets, 1, "the test must leave no Secret")
			ref := r.secret("registry")
			ref.Namespace = namespace
			require.Equal(t, want, r.secretValue(ref, corev1.DockerConfigJsonKey))
		}
	}

	login("mistyped-password")
	require.ErrorContains(t, r.try(), "could not pull "+privateImage)
	requireCopies(string(harness.PullSecretJSON()))

	// The second write of this run is the test's pod.
	r.killAfter = 2
	require.Error(t, r.try())
	r.killAfter = 0
	r.sources["registry"][corev1.DockerConfigJsonKey] = harness.PullSecretJSON()
	r.apply()
	requireCopies(string(harness.PullSecretJSON()))

	working := login("sandbox-password")
	r.apply()
	assert.Equal(t, 1, r.countWrites("POST /api/v1/namespaces/NS/pods"))
	requireCopies(working)
	r.requireNoChange()

	untested := login("not-yet-valid")
	read := r.in.ReadSecret
	r.in.ReadSecret = func(ctx context.Context, name string) (*corev1.Secret, error) {
		secret, err := read(ctx, name)
		secret.Annotations = map[string]string{v1.SkipPullTestAnnotation: "true"}
		return secret, err
	}
	r.apply()
	requireCopies(untested)
}
