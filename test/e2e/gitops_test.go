package e2e

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/format/kustomize"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/harness"
)

// sync applies manifests as Flux's kustomize-controller does: by forced server-side apply, with labels of its own.
func (f *fleet) sync(text string) {
	f.t.Helper()
	objects, err := templates.Objects("sync", text)
	require.NoError(f.t, err)
	for _, first := range []bool{true, false} {
		for _, o := range objects {
			if (o.GetKind() == "Namespace") != first {
				continue
			}
			labels := map[string]string{"kustomize.toolkit.fluxcd.io/name": "fleet", "kustomize.toolkit.fluxcd.io/namespace": f.shard}
			for key, value := range o.GetLabels() {
				labels[key] = value
			}
			o.SetLabels(labels)
			require.NoError(f.t, f.admin.Do(f.t.Context(), object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
				_, err := r.Apply(ctx, o.GetName(), o, metav1.ApplyOptions{FieldManager: "kustomize-controller", Force: true})
				return err
			}))
		}
	}
}

func edit(t *testing.T, file, old, replacement string) {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Contains(t, string(text), old)
	require.NoError(t, os.WriteFile(file, []byte(strings.Replace(string(text), old, replacement, 1)), 0o644))
}

func decodePlan(t *testing.T, out outcome) *driver.SetPlan {
	t.Helper()
	plan := &driver.SetPlan{}
	require.NoError(t, json.Unmarshal([]byte(out.stdout), plan), out.stderr)
	return plan
}

// docs/guides/gitops.md follows this test.
func TestAPullRequestRaisesAChannelToANewPlatform(t *testing.T) {
	t.Parallel()
	f, repo := newFleet(t, 0), t.TempDir()
	require.NoError(t, os.CopyFS(repo, os.DirFS(filepath.Join(harness.Root(t), "examples", "gitops"))))
	folder, environments := filepath.Join(repo, "platforms", "standard"), filepath.Join(repo, "environments")
	edit(t, filepath.Join(environments, "kustomization.yaml"), "resources:", "labels: [{pairs: {slipway.dev/shard: "+f.shard+"}}]\nresources:")
	registry := "--registry=oci://" + harness.Registry(t) + "/gitops"
	admin := &team{t: t, kubeconfig: f.kubeconfig, admin: f.admin}
	merge := func() {
		admin.slipway("platform", "publish", folder, registry)
		built, err := kustomize.BuildFolder(t.Context(), environments)
		require.NoError(t, err)
		f.sync(string(built))
	}
	channel := func(namespace string) object.Ref { return object.NewRef(gvr.Channel, namespace, "main") }
	awaitChannel := func(namespace, version string, ready int) {
		t.Helper()
		(&fleet{team: &team{t: t, namespace: namespace, kubeconfig: f.kubeconfig, admin: f.admin}}).awaitCurrent("main", version, ready)
	}
	health := newArgoHealth(t)

	f.startOperator()
	t.Cleanup(func() {
		for namespace, names := range map[string][]string{"dev": {"dev-eu"}, "staging": {"staging-eu", "staging-us", "staging-edge"}, "prod": {"prod-eu"}} {
			out := admin.try("", append([]string{"delete", "-n", namespace, "--yes", "--no-wait", "--skip-cleanup"}, names...)...)
			assert.Zero(t, out.code, out.stderr)
		}
		assert.NoError(t, f.admin.WaitAll(context.Background(), gvr.WorkloadCluster, "", v1.ShardLabel+"="+f.shard, func(all []*unstructured.Unstructured) (bool, string, error) {
			return len(all) == 0, "", nil
		}))
	})
	merge()
	access, err := os.ReadFile(filepath.Join(repo, "access", "planner.yaml"))
	require.NoError(t, err)
	f.sync(string(access))
	_, kubeconfig := f.signIn("default", "pull-requests")
	ci := &team{t: t, kubeconfig: kubeconfig}
	plan := func(flags ...string) outcome {
		return ci.try("", append([]string{"plan", "-R", "-f", filepath.Join(repo, "platforms"), "-k", environments, registry}, flags...)...)
	}
	awaitChannel("dev", "1.0.0", 1)
	awaitChannel("staging", "1.0.0", 3)
	awaitChannel("prod", "1.0.0", 1)

	t.Log("the pull request has a new platform, and raises staging to it; one cluster is offline")
	edit(t, filepath.Join(folder, "platform.yaml"), "version: 1.0.0", "version: 1.1.0")
	edit(t, filepath.Join(folder, "bundles", "full.yaml"), "example.com/web:1.0", "example.com/web:1.1")
	edit(t, filepath.Join(folder, "files", "policies", "limits.yaml"), "name: defaults", "name: containers")
	edit(t, filepath.Join(environments, "staging", "channel.yaml"), "1.0.0", "1.1.0")
	edge := object.NewRef(gvr.WorkloadCluster, "staging", "staging-edge")
	harness.StopAPI(t, "staging", edge.Name)
	await(t, f.admin, edge, hasReason(v1.ConditionReady, v1.ReasonUnreachable))
	assert.Equal(t, "Degraded", health(mustGet(t, f.admin, edge)))

	written := len(harness.Writes(t, "staging", "staging-eu"))
	out := plan("-o", "markdown")
	require.Zero(t, out.code, out.stderr)
	t.Log(out.stdout)
	assert.Regexp(t, "(?s)3 clusters would change.*### Risks.*\\*\\*Deleted\\*\\* in `staging/staging-eu`, `staging/staging-us`: `LimitRange defaults`"+
		".*### Unchecked\n\n- `staging/staging-edge`.*`Platform standard-1.1.0` is published"+
		".*Stage `canary`: `staging/staging-eu`.*Stage `rest`: .*`staging/staging-edge` is deferred.*<details><summary>2 clusters: ", out.stdout)
	assert.Equal(t, 1, strings.Count(out.stdout, "image: example.com/web:1.1"), "the same diff is shown once")
	assert.NotContains(t, out.stdout, "prod-eu")

	out = plan("-o", "json", "--fail-unchecked")
	require.Equal(t, 1, out.code, out.stderr)
	for _, c := range decodePlan(t, out).Clusters {
		assert.Equal(t, c.Name == edge.Name, c.Unchecked != "", c.Name)
	}
	assert.Len(t, harness.Writes(t, "staging", "staging-eu"), written)
	assert.Contains(t, ci.try("", "apply", "-k", environments, "-R", "-f", filepath.Join(repo, "platforms"), registry).stderr, "forbidden")
	assert.Contains(t, ci.slipway("platform", "diff", "standard@1.0.0", folder).stdout, "+      - image: example.com/web:1.1")

	t.Log("the platform's test upgrades from the published version")
	report := filepath.Join(t.TempDir(), "report.xml")
	out = ci.slipway("platform", "test", folder, "--junit", report)
	t.Log(out.stdout)
	assert.Contains(t, out.stdout, "8 passed, 0 failed, 0 skipped")
	junit, err := os.ReadFile(report)
	require.NoError(t, err)
	assert.Contains(t, string(junit), `<testcase classname="full, from 1.0.0" name="go back"`)

	t.Log("the merge rolls staging out, and the offline cluster catches up")
	merge()
	await(t, f.admin, channel("staging"), "self.status.phase == 'Soaking'")
	assert.Equal(t, "Progressing", health(mustGet(t, f.admin, channel("staging"))))
	awaitChannel("staging", "1.1.0", 2)
	harness.StartAPI(t, "staging", edge.Name)
	awaitChannel("staging", "1.1.0", 3)
	awaitChannel("prod", "1.0.0", 1)
	assert.Equal(t, "Healthy", health(mustGet(t, f.admin, channel("staging"))))
	assert.Equal(t, "Healthy", health(mustGet(t, f.admin, edge)))

	out = plan("--exit-code", "--fail-unchecked")
	require.Zero(t, out.code, out.stdout+out.stderr)
	assert.Equal(t, 5, strings.Count(out.stdout, ": no changes"))
}
