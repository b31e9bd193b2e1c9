package options

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/rancher/connection"
)

type config = map[string]any

// configWith returns the smallest valid config plus some changes, with the types that it has when it is read from Rancher.
func configWith(changes config) (stored config) {
	all := config{"driverName": "slipway", "template": "local", "templateVersion": "1.0.0", "kubernetesVersion": "v1.34.3"}
	maps.Copy(all, changes)
	text, _ := json.Marshal(all)
	_ = utiljson.Unmarshal(text, &stored)
	return stored
}

func requestWith(t *testing.T, changes config) *Request {
	t.Helper()
	r, err := Read(configWith(changes))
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
	record := requestWith(t, everyOption()).NewRecord("team", "shop")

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
}

func TestEveryFieldOfTheSpecHasAnOption(t *testing.T) {
	options := everyOption()
	options["channel"], options["channelNamespace"] = "prod", v1.SystemNamespace
	options["site"] = `{"mirror": "registry.site.example"}`
	spec := requestWith(t, options).NewRecord("team", "shop").Spec
	assert.Equal(t, &v1.Site{Mirror: "registry.site.example"}, spec.Site)
	var unset []string
	for _, part := range []any{spec, *spec.Channel, *spec.ControlPlane, *spec.Platform} {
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
	spec := requestWith(t, config{"platform": "", "values": "", "nodePools": "", "controlPlaneReplicas": 0, "waitSeconds": 0, "suspend": false, "enable": nil, "variables": config{}}).NewRecord("team", "shop").Spec
	assert.Nil(t, spec.Platform)
	assert.Nil(t, spec.ControlPlane)
	assert.Nil(t, spec.NodePools)
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	for want, changes := range map[string]config{
		`kubernetesVersion: must be a string; put it in quotes`:  {"kubernetesVersion": 1.30},
		`bundle: must be a string`:                               {"bundle": true},
		`controlPlaneReplicas: must be a whole number`:           {"controlPlaneReplicas": "3"},
		`controlPlaneReplicas: must be from 1`:                   {"controlPlaneReplicas": 1 << 32},
		`waitSeconds: must be from 1 to 3600`:                    {"waitSeconds": -1},
		`enable: must be a list of strings`:                      {"enable": "monitoring"},
		`did you mean "nodePools"?`:                              {"node-pools": "[]"},
		`variables: must be a string`:                            {"variables": map[string]any{"AWS_REGION": "eu-west-1"}},
		`nodePools: must be a string`:                            {"nodePools": []any{map[string]any{"name": "general"}}},
		`allow: must be a list of strings`:                       {"allow": []any{"Adopt", 1}},
		`template: is required`:                                  {"template": ""},
		`platformVersion: is required`:                           {"platform": "base"},
		`platform: is required; set it, or clear bundle, values`: {"bundle": "full", "values": `{"a": 1}`},
		`Rancher already has this cluster`:                       {"register": []string{"Rancher"}},
		`did you mean "replicas"?`:                               {"nodePools": `[{"name": "a", "replica": 1}]`},
		`nodePools:1`:                                            {"nodePools": `[{"name": "a"`},
		`variables:1`:                                            {"variables": `["a"]`},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Read(configWith(changes))
			require.ErrorContains(t, err, want)
			assert.True(t, problem.Is(err))
		})
	}
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	_, err := Read(configWith(config{"template": "", "kubernetesVersion": "", "variables": "{"}))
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
			if r, err := Read(configWith(config{"variables": bare})); err != nil {
				assert.ErrorContains(t, err, "FIELD")
			} else {
				assert.Equal(t, typed, r.record.Spec.Variables["FIELD"])
			}
			if r, err := Read(configWith(config{"platform": "base", "platformVersion": "1.0.0", "values": bare})); err != nil {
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

func TestRancherPassesEveryOptionOnUnchanged(t *testing.T) {
	declared := Flags().Options
	assert.Len(t, declared, len(all()), "an option is declared twice")
	for name, flag := range declared {
		assert.Regexp(t, `^[a-z][A-Za-z]+$`, name, "Rancher renames other options")
		assert.NotContains(t, []string{"name", "displayName", "driverName", "labels", "type", connection.MetadataKey}, name)
		assert.False(t, flag.Password, name)
	}
}
