package flux

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/templates"
)

func TestReleaseReadyConsidersOnlyTheCurrentGeneration(t *testing.T) {
	condition := func(kind, status, reason string, generation int) string {
		return fmt.Sprintf("{type: %s, status: %q, reason: %s, message: %[3]s, observedGeneration: %d},", kind, status, reason, generation)
	}
	ready, failed := condition("Ready", "True", "UpgradeSucceeded", 2), condition("Released", "False", "UpgradeFailed", 2)
	for name, c := range map[string]struct {
		observed, attempted int
		conditions, request string
		suspended           bool
		want                string // "ready", "waiting", or a part of the error
	}{
		"ready":                        {observed: 2, conditions: ready, want: "ready"},
		"ready at the old version":     {observed: 1, conditions: condition("Ready", "True", "InstallSucceeded", 1), want: "waiting"},
		"ready but still testing":      {observed: 2, conditions: ready + condition("Reconciling", "True", "Progressing", 2), want: "waiting"},
		"ready before our request":     {observed: 2, conditions: ready, request: "now", want: "waiting"},
		"suspended with old health":    {observed: 2, conditions: ready, suspended: true, want: "suspended"},
		"failed at the old version":    {observed: 1, conditions: condition("Ready", "False", "UpgradeFailed", 1), want: "waiting"},
		"failed with retries left":     {observed: 1, conditions: condition("Ready", "False", "UpgradeFailed", 2) + failed, want: "failed under Flux: UpgradeFailed"},
		"an old failure stamped anew":  {attempted: 1, conditions: condition("Ready", "False", "UpgradeFailed", 2) + failed, want: "waiting"},
		"cancelled and given up on":    {conditions: condition("Ready", "False", "UpgradeFailed", 2) + strings.Replace(failed, "message: UpgradeFailed", "message: context canceled", 1), want: "interrupted"},
		"failed before our request":    {observed: 2, conditions: condition("Ready", "False", "UpgradeFailed", 2) + failed, request: "now", want: "waiting"},
		"rolled back":                  {conditions: condition("Ready", "False", "RollbackSucceeded", 2) + failed, want: "UpgradeFailed; RollbackSucceeded"},
		"retrying":                     {conditions: condition("Ready", "Unknown", "Progressing", 2) + failed, want: "waiting"},
		"cancelled by a new request":   {conditions: condition("Ready", "False", "HealthCheckCanceled", 2) + failed, want: "waiting"},
		"stalled after a cancellation": {observed: 2, conditions: condition("Ready", "False", "HealthCheckCanceled", 2) + condition("Stalled", "True", "RetriesExceeded", 2), want: "interrupted"},
		"waiting for a dependency":     {conditions: condition("Ready", "False", "DependencyNotReady", 2), want: "waiting"},
		"values are missing":           {conditions: condition("Ready", "False", "ValuesError", 2), want: "ValuesError"},
	} {
		o := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil,
			"{apiVersion: v2, kind: HelmRelease, metadata: {generation: 2}, spec: {suspend: %t}, status: {observedGeneration: %d, lastAttemptedGeneration: %d, conditions: [%s]}}",
			c.suspended, c.observed, cmp.Or(c.attempted, 2), c.conditions), o))
		done, _, err := releaseReady(c.request)(o)
		got := map[bool]string{true: "ready", false: "waiting"}[done]
		if err != nil {
			got = err.Error()
		}
		assert.Contains(t, got, c.want, name)
	}
}

func TestManifestsFollowTheSettings(t *testing.T) {
	text, err := Manifests(Settings{
		Version: "v2.9.0", SourceControllerVersion: "1.9.6", Registry: "mirror.example.com:5000/flux/", ImagePullSecrets: []string{"mirror"},
		Tolerations: []corev1.Toleration{{Key: "a: {b", Operator: corev1.TolerationOpExists}},
	})
	require.NoError(t, err)
	objects, err := templates.Objects("flux.yaml", text)
	require.NoError(t, err)
	var images []any
	for _, o := range objects {
		if pod, found, _ := unstructured.NestedMap(o.Object, "spec", "template", "spec"); found {
			assert.Equal(t, []any{map[string]any{"key": "a: {b", "operator": "Exists"}}, pod["tolerations"])
			assert.Equal(t, []any{map[string]any{"name": "mirror"}}, pod["imagePullSecrets"])
			images = append(images, pod["containers"].([]any)[0].(map[string]any)["image"])
		}
	}
	assert.Equal(t, []any{"mirror.example.com:5000/flux/source-controller:v1.9.6", "mirror.example.com:5000/flux/helm-controller:v1.6.1"}, images)

	for field, settings := range map[string]Settings{
		"flux.version": {Version: "v2.3.0"}, "flux.helmControllerVersion": {HelmControllerVersion: "v1.2.0"},
		"flux.registry": {Registry: "https://mirror.example.com"}, "flux.imagePullSecrets": {ImagePullSecrets: []string{"A B"}},
	} {
		_, err := Manifests(settings)
		assert.ErrorContains(t, err, field)
		assert.True(t, problem.Is(err))
	}
}

func TestTheDefaultImagesAreTheAPIModulesVersions(t *testing.T) {
	module, err := os.ReadFile("../../../go.mod")
	require.NoError(t, err)
	assert.Contains(t, string(module), "fluxcd/helm-controller/api "+fluxReleases[""].helm+"\n")
	assert.Contains(t, string(module), "fluxcd/source-controller/api "+fluxReleases[""].source+"\n")
}
