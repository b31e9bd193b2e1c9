package release_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/discovery"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func TestInstallUpgradeAndRemove(t *testing.T) {
	b := newBench(t)
	first := b.Release(values{"startup": "1s", "extra": []string{releasetest.ConfigMap("old")}}, "maxHistory: 2")
	assert.Equal(t, []string{"Create Release app", "Create ConfigMap app", "Create ConfigMap old", "Create Deployment app"}, releasetest.Summary(b.plan(first)))
	reasons, err := b.reconcile(first)
	require.NoError(t, err)
	assert.EqualValues(t, 1, b.Field(gvr.Deployment, "app", "status.availableReplicas"), "Apply returned before the pod was ready")
	assert.Equal(t, []string{"InstallSucceeded"}, reasons)
	assert.Contains(t, b.events(), `"message":"Helm install succeeded: revision 1, chart app 1.0.0"`)
	assert.Contains(t, b.events(), `"type":"Normal"`)

	second := b.Release(values{"startup": "1s", "data": values{"message": "two"}}, "maxHistory: 2")
	changes := b.plan(second)
	assert.Equal(t, []string{"Update Release app", "Update ConfigMap app", "Delete ConfigMap old"}, releasetest.Summary(changes))
	assert.Contains(t, changes[1].Diff, "+  message: two")
	b.apply(second)
	assert.Equal(t, "two", b.Said())
	assert.Nil(t, b.Find(gvr.ConfigMap, "old"))

	b.Chart = b.Repo.Add(t, "app", "1.1.0", releasetest.App(nil))
	b.apply(b.Release(nil, "maxHistory: 2"))
	assert.Equal(t, []string{"2 superseded", "3 deployed"}, b.History())

	for range 2 {
		require.NoError(t, b.engine().Remove(t.Context(), first.Ref()))
	}
	assert.Nil(t, b.Find(gvr.Deployment, "app"))
	assert.Empty(t, b.History())
}

func TestNoChangeIsAFewReadsAndNeedsNoRegistry(t *testing.T) {
	b := newBench(t)
	r := b.Release(values{"extra": []string{"apiVersion: v1\nkind: Secret\nmetadata: {name: s, labels: null}\nstringData: {a: b}"}})
	b.apply(r)
	b.Repo.Down.Store(true)
	assert.Empty(t, b.plan(r))

	engine := b.engine()
	require.NoError(t, engine.Check(t.Context(), r))
	require.NoError(t, engine.Apply(t.Context(), r))
	assert.Empty(t, b.Writes())
	require.NoError(t, engine.Apply(t.Context(), r))
	core := "GET /api/v1/namespaces/" + b.Namespace
	assert.ElementsMatch(t, []string{
		core + "/secrets", core + "/secrets/s", core + "/configmaps/app", "GET /apis/apps/v1/namespaces/" + b.Namespace + "/deployments/app",
	}, b.Requests())
}

func TestOtherContentUnderTheSameVersionIsAnUpgrade(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	b.Chart = b.Repo.Add(t, "app", "1.0.0", releasetest.App(map[string]string{"prod.yaml": "data: {message: prod}", "templates/new.yaml": releasetest.ConfigMap("new")}))
	b.apply(b.Release(nil))
	assert.NotNil(t, b.Find(gvr.ConfigMap, "new"))

	b.Chart.ValuesFiles = []string{"values.yaml", "prod.yaml"}
	b.apply(b.Release(nil))
	assert.Equal(t, "prod", b.Said())

	b.apply(b.Release(nil, "commonMetadata: {labels: {team: '1'}}", `postRenderers: [{kustomize: {images: [{name: app, newName: mirror/app}],
  patches: [{target: {kind: ConfigMap, name: app}, patch: '[{"op": "replace", "path": "/data/message", "value": "patched"}]'}]}}]`))
	assert.Equal(t, "patched", b.Said())
	assert.Equal(t, "1", b.Field(gvr.Deployment, "app", "metadata.labels.team"))
	assert.Contains(t, fmt.Sprint(b.Field(gvr.Deployment, "app", "spec.template.spec.containers")), "mirror/app:good")
}

func TestPrivateRepositoriesOfBothKinds(t *testing.T) {
	b := newBench(t)
	for _, oci := range []bool{false, true} {
		repo := charttest.NewRepository(t, charttest.Options{OCI: oci, Private: true})
		b.Chart = repo.Add(t, "app", "1.0.0", releasetest.App(nil))
		b.Chart.Version, b.Chart.Digest = "1.x", ""
		b.apply(b.Release(message(repo.Source.URL)))

		b.Chart = repo.Add(t, "app", "1.1.0", releasetest.App(nil))
		refused, down := b.Release(nil), b.Release(nil)
		refused.Chart.Source.Password = "wrong"
		b.Requests()
		assert.ErrorContains(t, b.engine().Check(t.Context(), refused), "the login was refused")
		assert.ErrorContains(t, b.engine().Apply(t.Context(), refused), repo.Source.URL)
		repo.Server.Close()
		assert.ErrorContains(t, b.engine().Apply(t.Context(), down), repo.Source.URL)
		assert.Empty(t, b.Writes())
		assert.Equal(t, repo.Source.URL, b.Said())
	}
}

func TestValuesFromInFluxsOrder(t *testing.T) {
	b := newBench(t)
	const password = "a\"b'$\\#{{,=[0]\n---\né"
	r := b.Release(values{"data": values{"inline": "inline", "single": "inline"}}, `valuesFrom:
- {kind: Secret, name: values, valuesKey: single, targetPath: data.single}
- {kind: ConfigMap, name: values}
- {kind: Secret, name: values}
- {kind: Secret, name: values, valuesKey: password, targetPath: 'data.pass\.word', literal: true}
- {kind: Secret, name: absent, optional: true}`)
	require.NoError(t, b.engine().Check(t.Context(), r), "an earlier step may make them")
	assert.Equal(t, []string{"Unchecked Release app"}, releasetest.Summary(b.plan(r)))
	require.ErrorContains(t, b.engine().Apply(t.Context(), r), "no key single in Secret "+b.Namespace+"/values")

	b.Create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values.yaml: "data: {message: map, later: map, inline: map}"}}`)
	b.Create(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: "data: {later: secret}", single: single, password: %q}}`, password))
	b.apply(r)
	assert.Equal(t, values{"message": "map", "later": "secret", "inline": "inline", "single": "single", "pass.word": password}, b.Field(gvr.ConfigMap, "app", "data"))

	b.Edit(gvr.ConfigMap, "values", `data: {values.yaml: "data: {message: changed}"}`)
	b.apply(r)
	assert.Equal(t, "changed", b.Said())
}

func TestNumbersArriveAsTypedOrAreRefused(t *testing.T) {
	b := newBench(t)
	r := b.Release(message(123456789012))
	b.apply(r)
	assert.Equal(t, "123456789012", b.Said())
	assert.Empty(t, b.plan(r))
	assert.ErrorContains(t, b.engine().Apply(t.Context(), b.Release(message(1<<53+1))), "values.data.message: Helm would round")
}

func TestASecretIsInNoErrorReportOrEvent(t *testing.T) {
	b := newBench(t)
	const marker = "marker password!"
	b.Create(`{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: "startup: ` + marker + `"}}`)
	for _, template := range []string{
		"{{ fail .Values.startup }}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: bad, labels: {a: {{ .Values.startup }}}}}",
	} {
		b.Chart = b.Repo.Add(t, "app", "1.0.0", map[string]string{"templates/a.yaml": template})
		var reports []string
		ctx := object.WithReporter(t.Context(), func(_ context.Context, report string) { reports = append(reports, report) })
		err := redact.Guard(ctx, redact.NewWords(b.Namespace), false, func(ctx context.Context) error {
			return b.engine().Apply(ctx, b.Release(nil, "valuesFrom: [{kind: Secret, name: values}]"))
		})
		require.Contains(t, fmt.Sprint(reports), "Helm install failed")
		require.Contains(t, redact.Details(err), marker)
		require.Regexp(t, `install failed: .*(templates/a.yaml:1|ConfigMap \S+/bad)`, err)
		require.Contains(t, b.events(), "--show-sensitive")
		assert.NotContains(t, fmt.Sprint(err, reports, b.events()), marker)
	}
}

func TestABrokenChartIsRefusedBeforeAnyWrite(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	b.Requests()
	for want, files := range map[string]map[string]string{
		"templates/bad.yaml:2":  {"templates/bad.yaml": "\n{{ nosuch }}"},
		"needs a domain":        {"templates/bad.yaml": `{{ required "needs a domain" .Values.domain }}`},
		"'domain'":              {"values.schema.json": `{"required": ["domain"]}`},
		"apiVersion and a kind": {"templates/bad.yaml": "metadata: {name: kindless}"},
	} {
		b.Chart = b.Repo.Add(t, "app", "2.0.0", releasetest.App(files))
		err := b.engine().Check(t.Context(), b.Release(nil))
		assert.ErrorContains(t, err, want)
		assert.True(t, problem.Is(err), err)
		assert.ErrorContains(t, b.engine().Apply(t.Context(), b.Release(nil, "upgrade: {remediation: {retries: -1}}")), want)
	}
	for _, write := range b.Writes() {
		assert.True(t, strings.HasSuffix(write, "/events"), write)
	}
	assert.Equal(t, []string{"1 deployed"}, b.History())
}

func TestTheServerValidatesFields(t *testing.T) {
	b := newBench(t)
	typo := values{"extra": []string{releasetest.ConfigMap("typo") + "datta: {}"}}
	_, err := b.engine().Plan(t.Context(), b.Release(typo))
	assert.ErrorContains(t, err, "datta")
	assert.True(t, problem.Is(err), err)
	assert.ErrorContains(t, b.engine().Apply(t.Context(), b.Release(typo)), "datta")
	assert.ErrorContains(t, b.engine().Apply(t.Context(), b.Release(typo, "install: {serverSideApply: false}")), "datta")
	b.apply(b.Release(typo, "install: {serverSideApply: false, disableOpenAPIValidation: true}"))
}

func TestClientSideApplyAndPreservedValues(t *testing.T) {
	b := newBench(t)
	policies := "install: {serverSideApply: false}\nupgrade: {preserveValues: true}"
	b.apply(b.Release(values{"data": values{"kept": "yes"}, "extra": []string{releasetest.ConfigMap("old")}}, policies))
	second := b.Release(values{"data": values{"message": "two"}, "extra": []string{releasetest.ConfigMap("new")}}, policies)
	b.apply(second)
	assert.Equal(t, values{"kept": "yes", "message": "two"}, b.Field(gvr.ConfigMap, "app", "data"))
	assert.Nil(t, b.Find(gvr.ConfigMap, "old"))
	assert.NotNil(t, b.Find(gvr.ConfigMap, "new"))
	assert.Empty(t, b.plan(second))

	b.apply(b.Release(message("three"), "upgrade: {force: true}"))
	assert.Equal(t, values{"message": "three"}, b.Field(gvr.ConfigMap, "app", "data"))
}

func TestChartsSeeTheClusterAsItIsNow(t *testing.T) {
	b := newBench(t)
	group := b.Namespace + ".example.com"
	b.Create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: found}, data: {a: looked-up}}`)
	b.Chart = b.Repo.Add(t, "app", "1.0.0", map[string]string{"templates/a.yaml": releasetest.ConfigMap("app") + `data:
  message: {{ .Capabilities.APIVersions.Has "` + group + `/v1/Widget" }} {{ (lookup "v1" "ConfigMap" .Release.Namespace "found").data.a }}`})
	engine := b.engine()
	require.NoError(t, engine.Apply(t.Context(), b.Release(nil)))
	assert.Equal(t, "false looked-up", b.Said())

	b.Create(releasetest.CRD(group))
	require.Eventually(t, func() bool {
		_, lists, _ := b.Client.Discovery().ServerGroupsAndResources()
		return strings.Contains(fmt.Sprint(lists), group)
	}, releasetest.Timeout, 50*time.Millisecond)
	require.NoError(t, engine.Apply(t.Context(), b.Release(message("again"))))
	assert.Equal(t, "true looked-up", b.Said())
}

func TestAnAggregatedAPIThatIsDownStopsNothing(t *testing.T) {
	t.Parallel()
	// It has a cluster of its own, since no namespace can be deleted in it.
	b := bench{releasetest.New(t, harness.NewCluster(t, harness.ClusterOptions{APIOnly: true}), charttest.Options{})}
	b.Create(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com},
  spec: {group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}`)
	require.Eventually(t, func() bool {
		_, _, err := b.Client.Discovery().ServerGroupsAndResources()
		return errors.As(err, new(*discovery.ErrGroupDiscoveryFailed))
	}, releasetest.Timeout, 50*time.Millisecond)

	b.Chart = b.Repo.Add(t, "app", "1.0.0", map[string]string{
		"templates/a.yaml": releasetest.ConfigMap("app") + `data: {message: "{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }} {{ .Capabilities.APIVersions.Has "down.example.com/v1" }}"}`,
	})
	require.NoError(t, b.engine().Check(t.Context(), b.Release(nil)))
	b.apply(b.Release(nil))
	assert.Equal(t, "true true", b.Said())
	require.NoError(t, b.engine().Remove(t.Context(), b.Release(nil).Ref()))
}
