package rancher

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/test/rancherhost"
)

type config = rancherhost.Config

// optionsWith returns what Rancher sends for the smallest valid config plus some changes.
func optionsWith(changes config) *types.DriverOptions {
	all := config{"driverName": "kd-abcde", "template": "local", "templateVersion": "1.0.0", "kubernetesVersion": "v1.34.3"}
	maps.Copy(all, changes)
	return rancherhost.Options("c-abcde", "shop", all)
}

func requestWith(t *testing.T, changes config) *request {
	t.Helper()
	r, err := readRequest(optionsWith(changes))
	require.NoError(t, err)
	return r
}

func everyOption() config {
	return config{
		"recordLabels": `{"ring": "canary"}`, "variables": `{"A": "b"}`, "variablesFrom": `[{"secretRef": {"name": "cloud"}}]`,
		"controlPlaneReplicas": 3, "controlPlaneVariables": `{"SIZE": "large"}`,
		"nodePools": `[{"name": "general", "replicas": 0}, {"name": "batch", "autoscaling": {"min": 0, "max": 9}}]`,
		"platform":  "base", "platformVersion": "1.2.0", "bundle": "full", "delivery": "Direct",
		"enable": []string{"monitoring"}, "disable": []string{"ingress"}, "values": `{"domain": "example.com"}`,
		"valuesFrom": `[{"secretRef": {"name": "db"}}]`, "overrides": `{"app": {"version": "2.0.0"}}`, "adoptedVersion": "1.1.0",
		"imagePullSecrets": `[{"name": "registry"}]`, "register": []string{"ArgoCD"}, "allow": []string{"Downgrade"}, "suspend": true,
	}
}

func TestOptionsBecomeARecord(t *testing.T) {
	record := requestWith(t, everyOption()).newRecord("team", "shop")

	var want v1.WorkloadClusterSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
template: {name: local, version: 1.0.0}
kubernetesVersion: v1.34.3
variables: {A: b}
variablesFrom: [{secretRef: {name: cloud}}]
controlPlane: {replicas: 3, variables: {SIZE: large}}
nodePools: [{name: general, replicas: 0}, {name: batch, autoscaling: {min: 0, max: 9}}]
platform:
  name: base
  version: 1.2.0
  bundle: full
  delivery: Direct
  enable: [monitoring]
  disable: [ingress]
  values: {domain: example.com}
  valuesFrom: [{secretRef: {name: db}}]
  overrides: {app: {version: 2.0.0}}
  adoptedVersion: 1.1.0
imagePullSecrets: [{name: registry}]
register: [ArgoCD]
allow: [Downgrade]
suspend: true
deletionPolicy: Delete
`), &want))
	assert.Equal(t, want, record.Spec)
	assert.Equal(t, map[string]string{"ring": "canary"}, record.Labels)
	assert.Equal(t, "c-abcde", record.Annotations["slipway.dev/rancher-cluster"])
}

func TestEveryFieldOfTheSpecHasAnOption(t *testing.T) {
	spec := requestWith(t, everyOption()).newRecord("team", "shop").Spec
	var unset []string
	for _, part := range []any{spec, *spec.ControlPlane, *spec.Platform} {
		for field, value := range reflect.ValueOf(part).Fields() {
			if value.IsZero() {
				unset = append(unset, field.Name)
			}
		}
	}
	// Rancher imports existing clusters itself, and the other two have writers of their own.
	assert.Equal(t, []string{"Existing", "SharedSecrets", "Assigned", "Holds"}, unset)
}

func TestRanchersEmptyDefaultsMeanUnset(t *testing.T) {
	spec := requestWith(t, config{"platform": "", "values": "", "nodePools": "", "controlPlaneReplicas": 0, "waitSeconds": 0, "suspend": false}).newRecord("team", "shop").Spec
	assert.Nil(t, spec.Platform)
	assert.Nil(t, spec.ControlPlane)
	assert.Nil(t, spec.NodePools)
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	for want, changes := range map[string]config{
		`kubernetesVersion: must be a string, but arrived as a number`: {"kubernetesVersion": 1.30},
		`bundle: must be a string, but arrived as a boolean`:           {"bundle": true},
		`controlPlaneReplicas: must be a number`:                       {"controlPlaneReplicas": "3"},
		`controlPlaneReplicas: must be from 1`:                         {"controlPlaneReplicas": 1 << 32},
		`waitSeconds: must be from 1 to 3600`:                          {"waitSeconds": -1},
		`enable: must be a list of strings`:                            {"enable": "monitoring"},
		`did you mean "nodePools"?`:                                    {"node-pools": "[]"},
		`AWS_REGION: there is no such option; if it is a key`:          {"variables": map[string]any{"AWS_REGION": "eu-west-1"}},
		`template: is required`:                                        {"template": ""},
		`platformVersion: is required`:                                 {"platform": "base"},
		`platform: is required; set it, or clear bundle, values`:       {"bundle": "full", "values": `{"a": 1}`},
		`Rancher already has this cluster`:                             {"register": []string{"Rancher"}},
		`did you mean "replicas"?`:                                     {"nodePools": `[{"name": "a", "replica": 1}]`},
		`nodePools:1`:                                                  {"nodePools": `[{"name": "a"`},
		`variables:1`:                                                  {"variables": `["a"]`},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := readRequest(optionsWith(changes))
			require.ErrorContains(t, err, want)
			assert.True(t, problem.Is(err))
		})
	}
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	_, err := readRequest(optionsWith(config{"template": "", "kubernetesVersion": "", "variables": "{"}))
	for _, option := range []string{"template:", "kubernetesVersion:", "variables:"} {
		assert.ErrorContains(t, err, option)
	}
}

func TestOptionsArriveAsTypedOrAreRefusedByName(t *testing.T) {
	for _, typed := range []string{"1.30", "yes", "on", "n", "null", "0123", "1e3", "123456789012", "9007199254740993"} {
		t.Run(typed, func(t *testing.T) {
			quoted := fmt.Sprintf(`{"FIELD": %q}`, typed)
			spec := requestWith(t, config{"variables": quoted, "platform": "base", "platformVersion": "1.0.0", "values": quoted}).record.Spec
			assert.Equal(t, typed, spec.Variables["FIELD"])
			assert.JSONEq(t, quoted, string(spec.Platform.Values.Raw))

			bare := fmt.Sprintf(`{"FIELD": %s}`, typed)
			if r, err := readRequest(optionsWith(config{"variables": bare})); err != nil {
				assert.ErrorContains(t, err, "FIELD")
			} else {
				assert.Equal(t, typed, r.record.Spec.Variables["FIELD"])
			}
			if r, err := readRequest(optionsWith(config{"platform": "base", "platformVersion": "1.0.0", "values": bare})); err != nil {
				assert.ErrorContains(t, err, "FIELD")
			} else {
				var values map[string]json.RawMessage
				require.NoError(t, json.Unmarshal(r.record.Spec.Platform.Values.Raw, &values))
				assert.Equal(t, typed, strings.Trim(string(values["FIELD"]), `"`))
			}
		})
	}
}

func TestAPasswordArrivesWholeThroughAnOption(t *testing.T) {
	const password = " a\"b'$c\\d#{{e}}\n---\n\t😀 "
	text, err := json.Marshal(map[string]string{"PASSWORD": password})
	require.NoError(t, err)
	assert.Equal(t, password, requestWith(t, config{"variables": string(text)}).record.Spec.Variables["PASSWORD"])
}
