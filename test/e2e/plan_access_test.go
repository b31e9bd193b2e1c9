package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
)

// bind gives a service account of the fleet's namespace a ClusterRole there.
func (f *fleet) bind(account, role string) {
	f.push(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %s-%s},
  roleRef: {kind: ClusterRole, name: %[2]s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[3]s}]}`, account, role, f.namespace))
}

// asPlanner returns the team as a service account with the role slipway-planner and the given ones, in its own namespace only.
func (f *fleet) asPlanner(account string, roles ...string) *team {
	f.push(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: ` + account + `}}`)
	for _, role := range append(roles, "slipway-planner") {
		f.bind(account, role)
	}
	config, kubeconfig := f.signIn(f.namespace, account)
	return &team{t: f.t, namespace: f.namespace, kubeconfig: kubeconfig, admin: clientFor(f.t, config)}
}

func TestATeamPlansAndAppliesThroughTheOperator(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1(0)
	member := f.asTeamMember()
	edited := f.memberYAML(0, "breaks: 2.0.0", "values: {greeting: ours}")

	out := member.try(edited, "plan", "-f", "-", "--exit-code")
	require.Equal(t, 3, out.code, out.stderr)
	assert.Regexp(t, `(?s)~ ConfigMap default/app-1.0.0.*\+ +greeting: ours`, out.stdout)
	assert.NotContains(t, out.stderr, "rendering the platform before and after", "someone who may store the edit gets a dry run")

	assert.Contains(t, member.apply(edited).stdout, "is ready")
	assert.Equal(t, "ours", f.greetingsAt("1.0.0", 0))

	out = member.try(strings.Replace(edited, "1.0.0", "7.0.0", 1), "apply", "-f", "-")
	assert.Equal(t, 2, out.code)
	assert.Regexp(t, `(?s)<stdin>:\d+: spec.platform: .*7.0.0 is not published.*nothing was stored`, out.stderr)

	out = member.try(strings.Replace(edited, "version: 1.0.0", "version: 2.0.0", 1), "apply", "-f", "-")
	assert.Equal(t, 1, out.code)
	assert.Contains(t, out.stderr, "the operator will try again")
}

func TestAPlanShowsItsCallerNothingThatTheCallerMayNotRead(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0")
	f.putSecret("own", corev1.SecretTypeOpaque, map[string]string{"values.yaml": "greeting: private-value"})
	f.putSecret("other", corev1.SecretTypeOpaque, map[string]string{"values.yaml": "greeting: private-other"})
	for _, text := range []string{
		`{apiVersion: v1, kind: Secret, metadata: {name: site, namespace: default}, stringData: {key: private-secret}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: site, namespace: default}, data: {key: private-until-listed}}`,
	} {
		require.NoError(t, forceApply(t.Context(), f.clients[0], f.parse(text)))
	}
	record := f.memberYAML(0, "", "valuesFrom: [{secretRef: {name: own}}]")
	f.apply(record)
	f.startOperator()
	reader, previewer := f.asPlanner("reader"), f.asPlanner("previewer", "slipway-unpublished-planner")
	var requests atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer elsewhere.Close()

	// Each of these would show what it reads: in a step's name, in a value, or in the diff of a live object.
	folder := writeFiles(t, fixture.Files{
		"platform.yaml": fmt.Sprintf("{name: %s, version: 2.0.0}", f.platform.Name),
		"bundles/full.yaml": `
secrets: [{name: site, namespace: default, key: key}]
releases: [{name: probe, chart: probe, namespace: default}]
objects:
  - name: app-{{ get .Values "greeting" | default "unread" }}
    namespace: default
    manifests:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: site}
        data:
          generated: {{ secretValue "site" | quote }}
          secret: {{ lookup "v1" "Secret" "default" "site" | dig "data" "key" "" | b64dec | quote }}
          spelt: {{ lookup "v1" "secret" "default" "site" | dig "data" "key" "" | b64dec | quote }}
          config: {{ lookup "v1" "ConfigMap" "default" "site" | dig "data" "key" "" | quote }}
`,
		"charts/probe/Chart.yaml":       "{apiVersion: v2, name: probe, version: 1.0.0}",
		"charts/probe/templates/a.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}, data: {all: {{ lookup "v1" "Secret" "" "" | toJson | quote }}}}`,
	})
	preview := func(u *team, flags ...string) outcome {
		return u.try(record, append([]string{"plan", "-f", "-", "--platform", folder, "--registry", f.platform.Registry(t), "--show-sensitive"}, flags...)...)
	}
	mustNotLeak := func(out outcome) {
		t.Helper()
		assert.NotContains(t, out.stdout+out.stderr, "private-")
		assert.NotContains(t, out.stdout+out.stderr, "cHJpdmF0ZS")
	}

	t.Log("an unpublished platform takes a right of its own")
	out := preview(reader)
	assert.Equal(t, 1, out.code)
	assert.Contains(t, out.stderr, "takes the role slipway-unpublished-planner")

	t.Log("with it, lookup reads only the kinds that are listed, and never a Secret")
	out = preview(previewer, "-o", "json")
	require.Zero(t, out.code, out.stderr)
	mustNotLeak(out)
	assert.True(t, decodePlan(t, out).Clusters[0].Compared)
	assert.Contains(t, decodePlan(t, out).Clusters[0].Unchecked, "lookup may not read configmaps")
	assert.Contains(t, out.stdout, "app-unread")
	f.push(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ` + f.shard + `},
  rules: [{apiGroups: [slipway.dev], resources: [lookups], resourceNames: [configmaps, secrets], verbs: [plan]}]}`)
	f.bind("previewer", f.shard)
	out = preview(previewer, "-o", "json")
	assert.Contains(t, out.stdout, "config: private-until-listed")
	out.stdout = strings.ReplaceAll(out.stdout, "private-until-listed", "")
	mustNotLeak(out)
	assert.Contains(t, out.stdout, "lookup may not read secrets")

	t.Log("the operator fetches no chart from an address that only the caller names")
	fixture.Write(t, folder, fixture.Files{
		"platform.yaml":     fmt.Sprintf("{name: %s, version: 2.0.0, sources: [{name: theirs, url: %q, secretRef: {name: other}}]}", f.platform.Name, elsewhere.URL),
		"bundles/full.yaml": `releases: [{{ if ne .Cluster.Name "sample" }}{name: probe, chart: c, source: theirs, version: 1.0.0, namespace: default}{{ end }}]`,
	})
	out = preview(previewer)
	require.Zero(t, out.code, out.stderr)
	assert.Contains(t, out.stdout, "unchecked: step probe is not compared: its chart was not fetched")
	assert.Zero(t, requests.Load())

	t.Log("someone who may not edit a record gets no dry run of new values, and no Secret that the record lacks")
	out = reader.try(f.memberYAML(0, "", "valuesFrom: [{secretRef: {name: own}}], values: {greeting: guess}"), "plan", "-f", "-", "-o", "json")
	mustNotLeak(out)
	assert.True(t, decodePlan(t, out).Clusters[0].Compared)
	out = reader.try(f.memberYAML(0, "", "valuesFrom: [{secretRef: {name: other}}]"), "plan", "-f", "-")
	assert.Contains(t, out.stdout, "unchecked: it newly uses Secret other, which you may not read")
	out = reader.try(record+"---\n"+valuesSecret("own", "greeting: private-value"), "plan", "-f", "-", "--exit-code")
	assert.Zero(t, out.code, out.stderr)
	assert.Contains(t, out.stdout, "/own: unchecked: you may not both read and write it")

	t.Log("other namespaces stay closed")
	reader.namespace = ""
	inNamespace := func(namespace, text string) string {
		return strings.Replace(text, "metadata: {", "metadata: {namespace: "+namespace+", ", 1)
	}
	out = reader.try(inNamespace(f.namespace, record)+"---"+inNamespace("default", record)+"---"+
		inNamespace(v1.SystemNamespace, f.rolloutYAML("all", "1.0.0", "")), "plan", "-f", "-")
	assert.Equal(t, 1, out.code)
	assert.Regexp(t, `(?s)you may not plan in all namespaces.*you may not plan in namespace default`, out.stderr)

	t.Log("nobody may ask as another, or list requests, and the operator may create a record only in a dry run")
	create := func(client *object.Client, text string) error {
		o := f.parse(text)
		return client.Do(t.Context(), object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
			_, err := r.Create(ctx, o, metav1.CreateOptions{})
			return err
		})
	}
	for _, user := range []string{"{username: admin}", fmt.Sprintf("{username: 'system:serviceaccount:%s:reader', groups: ['system:masters']}", f.namespace)} {
		assert.ErrorContains(t, create(reader.admin, `{apiVersion: slipway.dev/v1alpha1, kind: PlanRequest, metadata: {name: a}, spec: {input: "", user: `+user+`}}`),
			"spec.user must be you")
	}
	_, err := reader.admin.List(t.Context(), gvr.PlanRequest, f.namespace, "")
	assert.ErrorContains(t, err, "forbidden")
	operator, _ := f.signIn(v1.SystemNamespace, "slipway-operator")
	assert.ErrorContains(t, create(clientFor(t, operator), strings.Replace(record, member(0), "made", 1)), "only in a dry run")
}
