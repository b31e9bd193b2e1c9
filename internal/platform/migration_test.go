package platform_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
)

const everyAction = `version: 2.0.0
up:
  - apply:
      manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Cluster.Name }}, namespace: ns}}]
  - patch: {apiVersion: v1, kind: Service, selector: app=old, json: [{op: remove, path: /spec/selector}]}
    if: {apiVersion: v1, kind: ConfigMap, namespace: ns, name: done, absent: true}
  - delete: {apiVersion: v1, kind: Pod, namespace: ns, name: old, where: "self.status.phase == 'Failed'"}
    timeout: 1m
  - job: {name: move, namespace: ns, spec: {template: {spec: {containers: [{name: c, image: i}]}}}}
  - forget: {name: ingress, namespace: ns}
down: []
`

func TestMigrationsRenderInOrderAndSurviveJSON(t *testing.T) {
	files := fixture.Files{"migrations/10-later.yaml": everyAction, "migrations/9-first.yaml": "version: '1.5.0' # then\nup: []"}
	bundle := render(t, files, platform.Input{Cluster: platform.Cluster{Name: "shop"}})
	require.Len(t, bundle.Migrations, 2)
	first, later := bundle.Migrations[0], bundle.Migrations[1]
	assert.Equal(t, []platform.MigrationInfo{first.MigrationInfo, later.MigrationInfo}, load(t, files).Migrations())
	assert.Equal(t, []any{9, "first", false, 10, true}, []any{first.Number, first.Name, first.HasDown, later.Number, later.HasDown})
	assert.Equal(t, []bool{false, true, true, false}, []bool{first.IncludedIn("1.4.9"), first.IncludedIn("1.5.0"), first.IncludedIn("1.10.0"), later.IncludedIn("1.10.0")})

	require.Len(t, later.Up, 5)
	assert.Equal(t, "shop", later.Up[0].Apply[0].GetName())
	assert.Equal(t, types.JSONPatchType, later.Up[1].Patch.Type)
	assert.True(t, later.Up[1].If.Absent)
	assert.Equal(t, time.Minute, later.Up[2].Timeout)
	assert.Contains(t, marshal(t, later.Up[3].Job), `"restartPolicy":"Never"`)
	assert.Equal(t, &release.Ref{Name: "ingress", ReleaseName: "ingress", Namespace: "ns"}, later.Up[4].Forget)

	var stored platform.Migration
	require.NoError(t, json.Unmarshal([]byte(marshal(t, later)), &stored))
	assert.Equal(t, later, stored)
}

func TestChecksumFollowsTheTextButNotItsLineEnds(t *testing.T) {
	sum := func(text string) string {
		return load(t, fixture.Files{"migrations/1-a.yaml": text}).Migrations()[0].Checksum
	}
	assert.Equal(t, sum(everyAction), sum("\ufeff"+strings.ReplaceAll(everyAction, "\n", "\r\n")))
	assert.NotEqual(t, sum(everyAction), sum(strings.Replace(everyAction, "1m", "2m", 1)))
}

func TestMistakesInAMigrationNameTheirLine(t *testing.T) {
	for action, want := range map[string]string{
		"{}": "up[0]: give exactly one of apply",
		"delete: {apiVersion: v1, kind: Pod, selector: ' {{ .Values.unset }}'}": "up[0].delete: give exactly one of name and selector",
		"delete: {apiVersion: v1, kind: Pod, name: a, selector: a=b}":           "up[0].delete: give exactly one of name and selector",
		"delete: {apiVersion: v1, kind: Pod, selector: 'a in'}":                 "up[0].delete.selector: ",
		"delete: {kind: Pod, name: a}":                                          "up[0].delete: needs an apiVersion",
		"patch: {apiVersion: v1, kind: Pod, name: a}":                           "up[0].patch: give exactly one of merge",
		"patch: {apiVersion: v1, kind: Pod, name: a, json: [{op: explode}]}":    "up[0].patch: is not a valid patch",
		"forget: {name: a}": "up[0].forget.namespace: is required",
	} {
		_, err := load(t, fixture.Files{"migrations/1-a.yaml": "version: 1.0.0\nup:\n- " + action}).Render(t.Context(), platform.Input{})
		requireProblem(t, err, "migrations/1-a.yaml:3: "+want)
	}
}

func TestATypoInAMigrationsVersionNamesItsLine(t *testing.T) {
	for line, want := range map[string]string{
		"Version: 1.0.0":      `migrations/1-a.yaml:1: Version: unknown field; did you mean "version"?`,
		"version:\u00a01.0.0": "migrations/1-a.yaml:2: not valid YAML",
	} {
		_, err := load(t, fixture.Files{"migrations/1-a.yaml": line + "\ndescription: '{{ .Cluster.Name }}'"}).Render(t.Context(), platform.Input{})
		requireProblem(t, err, want)
	}
}
