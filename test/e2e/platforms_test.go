package e2e

import (
	"context"
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

func TestBaseExampleInstallsRealChartsAndMigratesBothWays(t *testing.T) {
	corpus, f := harness.Corpus(t), fixture.New()
	cluster := harness.NewCluster(t, harness.ClusterOptions{NeedsNetwork: true})
	u, inside := newTeam(t), clientFor(t, cluster.Config)
	for _, name := range []string{"cilium", "cert-manager", "metrics-server"} {
		archive, _, _, err := chart.Pack(os.DirFS(filepath.Join(corpus, "charts", name)))
		require.NoError(t, err)
		_, err = chart.Push(t.Context(), chart.Source{URL: f.Registry(t), PlainHTTP: true}, archive)
		require.NoError(t, err)
	}
	for _, version := range []string{"1.0.0", "1.1.0"} {
		u.publishExample(f, "base/"+version,
			"--mirror", "cilium="+f.Registry(t), "--mirror", "jetstack="+f.Registry(t), "--mirror", "metrics-server="+f.Registry(t))
	}
	// With no container behind it, the APIService would make the API server dial an address that is not ours.
	existing := u.existing(cluster)
	record := func(version, allow string) string {
		return recordYAML("base", "%s, allow: [%s], platform: {name: %s, version: %s, delivery: Flux, overrides: {metrics-server: {values: {apiService: {create: false}}}}}",
			existing, allow, f.Name, version)
	}
	selector := func() string {
		return fetch[appsv1.Deployment](t, inside, object.NewRef(gvr.Deployment, "metrics-server", "metrics-server")).Spec.Selector.MatchLabels["app.kubernetes.io/name"]
	}
	ciliumRef := object.Ref{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: "cilium", Name: "cilium"}

	u.apply(record("1.0.0", ""))
	cilium := fetch[appsv1.DaemonSet](t, inside, ciliumRef)
	assert.EqualValues(t, 1, cilium.Status.NumberReady)
	assert.EqualValues(t, 1, fetch[appsv1.Deployment](t, inside, object.NewRef(gvr.Deployment, "cert-manager", "cert-manager-webhook")).Status.AvailableReplicas)
	fetch[metav1.PartialObjectMetadata](t, inside, object.NewRef(gvr.CRD, "", "certificates.cert-manager.io"))
	assert.Equal(t, "metrics-server", selector())

	plan := u.try(record("1.1.0", ""), "plan", "-f", "-")
	require.Zero(t, plan.code, plan.stderr)
	assert.Contains(t, plan.stdout, "new-metrics-selector")
	u.apply(record("1.1.0", ""))
	assert.Equal(t, "resource-metrics", selector())

	u.apply(record("1.0.0", "Downgrade"))
	assert.Equal(t, "metrics-server", selector())
	assert.Equal(t, cilium.Generation, fetch[appsv1.DaemonSet](t, inside, ciliumRef).Generation, "the network was left alone")

	hosted := u.slipway("platform", "graph", f.Name+"@1.1.0", "--bundle", "hosted").stdout
	assert.Contains(t, hosted, "cert-manager")
	assert.NotContains(t, hosted, "cilium")
}

// The test plays both of Verrazzano's operators.
func TestVerrazzanoExampleWaitsUpgradesAndUninstalls(t *testing.T) {
	corpus, f := harness.Corpus(t), fixture.New()
	cluster := harness.NewCluster(t, harness.ClusterOptions{})
	u, inside := newTeam(t), clientFor(t, cluster.Config)
	u.publishExample(f, "verrazzano")
	u.putPullSecret("registry")
	existing := u.existing(cluster)
	record := func(version string) string {
		return recordYAML("vz", "%s, imagePullSecrets: [{name: registry}], platform: {name: %s, version: 1.0.0, delivery: Direct, "+
			"values: {version: %s, modules: {calico: {namespace: tigera-operator, values: {mtu: 1400}}}}}", existing, f.Name, version)
	}
	module := object.Ref{APIVersion: "platform.verrazzano.io/v1alpha1", Kind: "Module", Namespace: "verrazzano-module-operator", Name: "calico"}
	verrazzano := object.Ref{APIVersion: "install.verrazzano.io/v1beta1", Kind: "Verrazzano", Namespace: "default", Name: "verrazzano"}
	specVersion := func() string {
		return fetch[struct{ Spec struct{ Version string } }](t, inside, verrazzano).Spec.Version
	}

	applied := u.applyMeanwhile(record("v1.7.1"))
	awaitCheck(t, inside, object.NewRef(gvr.Namespace, "", v1.SystemNamespace), object.Exists)
	requireAbsent(t, inside, object.NewRef(gvr.Namespace, "", "verrazzano-install"))
	harness.InstallCRDs(t, cluster.Config, filepath.Join(corpus, "platform", "verrazzano", "crds"))
	for namespace, name := range map[string]string{"verrazzano-install": "verrazzano-platform-operator", module.Namespace: module.Namespace} {
		// These pods become ready only once the pull secret has reached them.
		putManifests(t, inside, `{apiVersion: v1, kind: Namespace, metadata: {name: `+namespace+`}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: `+name+`, namespace: `+namespace+`}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      imagePullSecrets: [{name: registry}]
      containers: [{name: operator, image: `+harness.PrivateRegistry+`/operator:1}]`)
	}
	await(t, inside, module, "self.spec.values.mtu == 1400")
	requireAbsent(t, inside, verrazzano)
	mergePatch(t, inside, module, `{"status":{"lastSuccessfulGeneration":1}}`, "status")
	await(t, inside, verrazzano, "self.spec.profile == 'dev'")
	mergePatch(t, inside, verrazzano, `{"metadata":{"finalizers":["install.verrazzano.io"]}}`)
	mergePatch(t, inside, verrazzano, `{"status":{"state":"Ready","version":"1.7.1"}}`, "status")
	applied.wait(t)

	u.apply(record("v1.7.1"))
	assert.Empty(t, specVersion(), "it runs the version that is wanted")

	applied = u.applyMeanwhile(record("v1.7.2"))
	await(t, inside, verrazzano, "has(self.spec.version) && self.spec.version == 'v1.7.2'")
	applied.requireRunning(t)
	mergePatch(t, inside, verrazzano, `{"status":{"version":"1.7.2"}}`, "status")
	applied.wait(t)
	u.apply(record("v1.7.2"))
	assert.Equal(t, "v1.7.2", specVersion(), "once set, it stays")

	// Deleting an `existing` record touches nothing, so this runs what precedes the removal of a cluster's machines.
	id := u.record("vz").Annotations[v1.IDAnnotation]
	removed := meanwhile(func() error {
		ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
		defer cancel()
		return workload.Teardown(ctx, inside, workload.TeardownOptions{ID: id})
	})
	await(t, inside, verrazzano, "has(self.metadata.deletionTimestamp)")
	removed.requireRunning(t)
	mergePatch(t, inside, verrazzano, `{"metadata":{"finalizers":null}}`)
	removed.wait(t)
}

func TestZitadelExampleKeepsItsKeysAndRunsItsJobsForEachImage(t *testing.T) {
	const password = "\"it's\" $HOME \\ #1 {{ .Values }}\n---\nkind: Namespace"
	f, cluster := fixture.New(), harness.NewCluster(t, harness.ClusterOptions{})
	u, inside := newTeam(t), clientFor(t, cluster.Config)
	u.publishExample(f, "zitadel")
	u.putSecret("database", corev1.SecretTypeOpaque, map[string]string{"user": "owner", "password": password})
	existing := u.existing(cluster)
	record := func(tag string) string {
		return recordYAML("login", "%s, platform: {name: %s, version: 1.0.0, delivery: Direct, "+
			"values: {domain: login.example.com, image: 'example.com/zitadel:%s', database: {host: db.example.com}}, valuesFrom: ["+
			"{secretRef: {name: database, key: user}, targetPath: database.username}, "+
			"{secretRef: {name: database, key: password}, targetPath: database.password}]}", existing, f.Name, tag)
	}
	secret := func(name string) map[string][]byte {
		return fetch[corev1.Secret](t, inside, object.NewRef(gvr.Secret, "zitadel", name)).Data
	}
	job := func(name string) *batchv1.Job {
		return fetch[batchv1.Job](t, inside, object.NewRef(gvr.Job, "zitadel", name))
	}
	server := func() *appsv1.Deployment {
		return fetch[appsv1.Deployment](t, inside, object.NewRef(gvr.Deployment, "zitadel", "zitadel"))
	}

	u.apply(record("1"))
	masterKey, systemKey, firstInit := secret("zitadel-master-key")["value"], secret("zitadel-system-key"), job("init")
	assert.Len(t, masterKey, 32)
	assert.Equal(t, password, string(secret("zitadel-database")["ZITADEL_DATABASE_POSTGRES_USER_PASSWORD"]))
	var config struct {
		ExternalDomain string
		SystemAPIUsers []map[string]struct{ KeyData string }
	}
	require.NoError(t, yaml.Unmarshal([]byte(fetch[corev1.ConfigMap](t, inside, object.NewRef(gvr.ConfigMap, "zitadel", "zitadel")).Data["config.yaml"]), &config))
	assert.Equal(t, "login.example.com", config.ExternalDomain)
	require.Contains(t, string(systemKey["public.pem"]), "PUBLIC KEY")
	assert.Equal(t, base64.StdEncoding.EncodeToString(systemKey["public.pem"]), config.SystemAPIUsers[0]["system"].KeyData)
	assert.EqualValues(t, 2, server().Status.AvailableReplicas)
	fetch[corev1.Service](t, inside, object.NewRef(gvr.Service, "zitadel", "zitadel"))

	before := len(harness.Writes(t, "", cluster.Name))
	u.apply(record("1"))
	assert.Empty(t, harness.Writes(t, "", cluster.Name)[before:])

	failed := u.try(record("broken"), "apply", "-f", "-")
	require.Equal(t, 1, failed.code, failed.stderr)
	assert.NotContains(t, failed.stderr, "$HOME")
	assert.Equal(t, "example.com/zitadel:1", server().Spec.Template.Spec.Containers[0].Image, "a Job that fails holds the Deployment back")

	u.apply(record("2"))
	assert.NotEqual(t, firstInit.UID, job("init").UID)
	for _, pod := range []corev1.PodSpec{job("init").Spec.Template.Spec, job("setup").Spec.Template.Spec, server().Spec.Template.Spec} {
		assert.Equal(t, "example.com/zitadel:2", pod.Containers[0].Image)
	}
	assert.EqualValues(t, 1, job("setup").Status.Succeeded)
	assert.Equal(t, masterKey, secret("zitadel-master-key")["value"])
	assert.Equal(t, systemKey, secret("zitadel-system-key"))
}

// publishExample publishes a copy of an example under the fixture's name, since the admin cluster is shared.
func (u *team) publishExample(f fixture.Platform, example string, args ...string) {
	dir := u.t.TempDir()
	require.NoError(u.t, os.CopyFS(dir, os.DirFS(filepath.Join(harness.Root(u.t), "examples", "platforms", example))))
	u.publishRenamed(f, dir, args...)
}

func (u *team) publishRenamed(f fixture.Platform, dir string, args ...string) {
	renamed := regexp.MustCompile(`(?m)^name: .*$`).ReplaceAllString(fixture.Read(u.t, dir, "platform.yaml"), "name: "+f.Name)
	fixture.Write(u.t, dir, fixture.Files{"platform.yaml": renamed})
	u.slipway(append([]string{"platform", "publish", dir}, args...)...)
}

// background is work that goes on while a test plays the other side.
type background chan error

func meanwhile(work func() error) background {
	done := make(background, 1)
	go func() { done <- work() }()
	return done
}

func (u *team) applyMeanwhile(record string) background {
	ctx, cancel := context.WithTimeout(u.t.Context(), waitTimeout)
	cmd := u.command(ctx, record, "apply", "-f", "-")
	cmd.Stderr = u.t.Output()
	exited := make(chan struct{})
	u.t.Cleanup(func() { cancel(); <-exited })
	return meanwhile(func() error {
		defer close(exited)
		return cmd.Run()
	})
}

func (b background) wait(t *testing.T) {
	t.Helper()
	require.NoError(t, <-b)
}

func (b background) requireRunning(t *testing.T) {
	t.Helper()
	select {
	case err := <-b:
		require.Failf(t, "it did not wait", "it ended with: %v", err)
	case <-time.After(time.Second):
	}
}

func fetch[T any](t *testing.T, client *object.Client, ref object.Ref) *T {
	t.Helper()
	live, err := client.Get(t.Context(), ref)
	require.NoError(t, err)
	data, err := live.MarshalJSON()
	require.NoError(t, err)
	typed := new(T)
	require.NoError(t, yaml.Unmarshal(data, typed))
	return typed
}

func requireAbsent(t *testing.T, client *object.Client, ref object.Ref) {
	t.Helper()
	_, err := client.Get(t.Context(), ref)
	require.True(t, object.IsAbsent(err), "%s: %v", ref, err)
}

func putManifests(t *testing.T, client *object.Client, text string) {
	t.Helper()
	manifests, err := templates.Objects("test", text)
	require.NoError(t, err)
	for _, manifest := range manifests {
		_, err := client.Apply(t.Context(), manifest, object.Owner{ID: "test"})
		require.NoError(t, err)
	}
}

func mergePatch(t *testing.T, client *object.Client, ref object.Ref, patch string, subresources ...string) {
	t.Helper()
	resource, err := client.Resource(ref)
	require.NoError(t, err)
	_, err = resource.Patch(t.Context(), ref.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	require.NoError(t, err)
}
