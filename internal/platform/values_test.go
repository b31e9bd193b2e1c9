package platform_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/variables"
	"slipway.dev/slipway/test/fixture"
)

// placements puts .Values.v into a release in each way that an author might, and once through setup and lookup.
var placements = fixture.Files{"platform.yaml": `
setup: |
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: settings, namespace: ns}
  data:
    v: {{ quote .Values.v }}
`, "bundles/full.yaml": `
{{- $settings := lookup "v1" "ConfigMap" "ns" "settings" }}
releases:
  - name: app
    chart: c
    version: 1.0.0
    namespace: ns
    values:
      bare: {{ .Values.v }}
      lookedUp: "{{ $settings.data.v }}"
      double: "{{ .Values.v }}"
      single: '{{ .Values.v }}'
      quoted: {{ quote .Values.v }}
      block: |-
        {{ .Values.v }}
      tpl: "{{ tpl "{{ .Values.v }}" . }}"
      whole:
        {{- toYaml .Values | nindent 8 }}
`}

type placed struct {
	Bare                                         json.RawMessage
	LookedUp, Double, Single, Quoted, Block, Tpl string
	Whole                                        struct{ V json.RawMessage }
}

func assertPlacements(t *testing.T, bundle *platform.Bundle, wantJSON, wantText string) {
	t.Helper()
	require.Len(t, bundle.Steps, 2)
	var got placed
	require.NoError(t, json.Unmarshal([]byte(valuesOf(t, bundle, "app")), &got))
	assert.Equal(t, wantJSON, string(got.Bare))
	assert.Equal(t, wantJSON, string(got.Whole.V))
	for _, text := range []string{got.LookedUp, got.Double, got.Single, got.Quoted, got.Block, got.Tpl} {
		assert.Equal(t, wantText, text)
	}
}

func TestValuesArriveAsTypedOrAreRefusedByName(t *testing.T) {
	p := load(t, placements)
	fromFile := func(t *testing.T, typed string) (*platform.Bundle, error) {
		records, err := variables.Read("shop.yaml", []byte(`
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: shop, namespace: shop}
spec:
  existing: {kubeconfigSecret: {name: shop}}
  platform:
    name: test
    version: 2.0.0
    values:
      v: `+typed))
		if err != nil {
			return nil, err
		}
		return p.Render(t.Context(), platform.Input{Selection: *records[0].Spec.Platform})
	}
	for _, text := range []string{"1.30", "yes", "on", "n", "null", "0123", "1e3"} {
		t.Run("the string "+text, func(t *testing.T) {
			bundle, err := fromFile(t, `"`+text+`"`)
			require.NoError(t, err)
			assertPlacements(t, bundle, `"`+text+`"`, text)
		})
	}
	for text, want := range map[string]string{"yes": `"yes"`, "on": `"on"`, "n": `"n"`, "123456789012": "123456789012", "1.5": "1.5", "true": "true"} {
		t.Run("a bare "+text, func(t *testing.T) {
			bundle, err := fromFile(t, text)
			require.NoError(t, err)
			assertPlacements(t, bundle, want, text)
		})
	}
	for _, text := range []string{"1.30", "0123", "1e3", "9007199254740993", "99999999999999999999"} {
		t.Run("a bare "+text+" is refused", func(t *testing.T) {
			_, err := fromFile(t, text)
			requireProblem(t, err, "spec.platform.values.v: ")
		})
	}
	for text, printed := range map[string]string{"0.00001": "1e-05", "1234567.5": "1.2345675e+06"} {
		t.Run("a bare "+text+" survives its exponent", func(t *testing.T) {
			for _, typed := range []string{text, printed} {
				bundle, err := fromFile(t, typed)
				require.NoError(t, err)
				assertPlacements(t, bundle, text, printed)
			}
		})
	}
	t.Run("a large integer in quotes stays whole", func(t *testing.T) {
		bundle := render(t, fixture.Files{"bundles/full.yaml": "releases: [{name: app, chart: c, namespace: ns, values: {v: {{ quote .Values.v }} }}]"},
			platform.Input{Selection: v1.PlatformSelection{Values: raw(`{"v":"9007199254740993"}`)}})
		assert.JSONEq(t, `{"v":"9007199254740993"}`, valuesOf(t, bundle, "app"))
	})
}

func TestAPasswordStaysOneUnchangedValue(t *testing.T) {
	p := load(t, placements)
	for _, password := range []string{
		"a\"b'c$d\\e #f {{ fail \"ran\" }}\n---\nreleases: []",
		"x\n  - {name: intruder, chart: c, namespace: kube-system}",
		"x\"\n---\napiVersion: v1\nkind: Namespace\nmetadata: {name: intruder}\n#",
		"{admin: true}", "*alias", " padded ",
	} {
		for name, in := range map[string]platform.Input{
			"values":     {Selection: v1.PlatformSelection{Values: raw(marshal(t, map[string]string{"v": password}))}},
			"valuesFrom": {SecretValues: map[string]any{"v": password}},
		} {
			t.Run(name, func(t *testing.T) {
				bundle, err := p.Render(t.Context(), in)
				require.NoError(t, err)
				assertPlacements(t, bundle, marshal(t, password), password)
				assert.Len(t, step(t, bundle, platform.SetupStep).Objects.Manifests, 1)
				assert.Equal(t, name == "valuesFrom", step(t, bundle, "app").Release.Sensitive)
			})
		}
	}
}

func TestTplNeverRunsWhatTheRecordOrTheClusterSays(t *testing.T) {
	const code = `{{ add 1 2 }}`
	p := load(t, fixture.Files{"bundles/full.yaml": `
releases:
  - name: app
    chart: c
    version: 1.0.0
    namespace: ns
    values:
      value: {{ tpl .Values.v . }}
      label: {{ tpl .Cluster.Labels.v . }}
      found: {{ tpl (lookup "v1" "ConfigMap" "ns" "x").data.v . }}
`})
	bundle, err := p.Render(t.Context(), platform.Input{
		Selection: v1.PlatformSelection{Values: raw(`{"v":"a` + code + `"}`)},
		Cluster:   platform.Cluster{Labels: map[string]string{"v": "b" + code}},
		Lookup: func(context.Context, string, string, string, string) (map[string]any, error) {
			return map[string]any{"data": map[string]any{"v": "c" + code}}, nil
		},
	})
	require.NoError(t, err)
	assert.JSONEq(t, `{"value":"a`+code+`","label":"b`+code+`","found":"c`+code+`"}`, valuesOf(t, bundle, "app"))
}

var withSchema = fixture.Files{"platform.yaml": `
values: {size: 1, db: {host: db, user: app}}
schema:
  type: object
  additionalProperties: false
  required: [domain]
  properties:
    domain: {type: string}
    size: {type: integer, maximum: 5}
    db:
      type: object
      additionalProperties: false
      required: [password]
      properties: {host: {type: string}, user: {type: string}, password: {type: string, pattern: "^[a-z]+$"}}
`, "bundles/full.yaml": "releases: [{name: app, chart: c, namespace: ns, values: {{ toJson .Values }} }]"}

func TestRecordWinsOverSecretsAndSecretsOverDefaults(t *testing.T) {
	bundle := render(t, withSchema, platform.Input{
		Selection:    v1.PlatformSelection{Values: raw(`{"domain":"record","db":{"user":"record"}}`)},
		SecretValues: map[string]any{"size": 2.0, "db": map[string]any{"user": "secret", "password": "secret"}},
	})
	assert.JSONEq(t, `{"domain":"record","size":2,"db":{"host":"db","user":"record","password":"secret"}}`, valuesOf(t, bundle, "app"))
}

func TestSchemaReportsEveryFaultAndNoSecret(t *testing.T) {
	_, err := load(t, withSchema).Render(t.Context(), platform.Input{
		Selection:    v1.PlatformSelection{Values: raw(`{"size":9,"db":{"hots":"x","user":7}}`)},
		SecretValues: map[string]any{"db": map[string]any{"password": "MARKER"}},
	})
	for _, want := range []string{
		"spec.platform.values.domain: is required",
		"spec.platform.values.size: maximum",
		`spec.platform.values.db.hots: platform test 2.0.0 has no such value; did you mean "host"?`,
		"spec.platform.values.db.user: got number, want string; put it in quotes",
		`spec.platform.values.db.password: the value from the Secret does not meet the schema's "pattern"`,
	} {
		requireProblem(t, err, want)
	}
	assert.NotContains(t, err.Error(), "MARKER")
}

func TestOfflineRenderGoesOnWithoutTheRecordsSecrets(t *testing.T) {
	selection := v1.PlatformSelection{ValuesFrom: []v1.ValuesSource{{TargetPath: "db.password"}, {}}}
	bundle := render(t, withSchema, platform.Input{Selection: selection})
	assert.Contains(t, valuesOf(t, bundle, "app"), `"password":"placeholder`)
	assert.Len(t, bundle.Warnings, 1)

	dotted := render(t, fixture.Files{"bundles/full.yaml": withSchema["bundles/full.yaml"]},
		platform.Input{Selection: v1.PlatformSelection{ValuesFrom: []v1.ValuesSource{{TargetPath: `tls.ca\.crt`}}}})
	assert.Contains(t, valuesOf(t, dotted, "app"), `{"tls":{"ca.crt":"placeholder`)

	selection.Values = raw(`{"domian":"x"}`)
	_, err := load(t, withSchema).Render(t.Context(), platform.Input{Selection: selection})
	requireProblem(t, err, `did you mean "domain"?`)
	assert.NotErrorIs(t, err, platform.ErrNeedsCluster)
}

func TestARenderDoesNotAffectTheNext(t *testing.T) {
	p := load(t, fixture.Files{"platform.yaml": "values: {deep: {count: 0}}", "bundles/full.yaml": `
{{- $_ := set .Values.deep "count" (add1 .Values.deep.count) }}
releases: [{name: app, chart: c, namespace: ns, values: {{ toJson .Values.deep }} }]`})
	for range 2 {
		bundle, err := p.Render(t.Context(), platform.Input{})
		require.NoError(t, err)
		assert.JSONEq(t, `{"count":1}`, valuesOf(t, bundle, "app"))
	}
}
