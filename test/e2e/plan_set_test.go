package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway.dev/slipway/internal/format/kustomize"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

const ciphertext = "ENC[AES256_GCM,data:Tr7oFQ==,iv:1vw7bp0JGVZ8zXAnhDnHkHhXIXkkkUyPR0Ah3zbBgpo=,tag:k1UPdZbRiGfHhOl0V9sQcQ==,type:str]"

func valuesSecret(name, values string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {values.yaml: %q}\n", name, values)
}

// platformFiles returns a version of the fleet's platform as a folder of a repository.
func (f *fleet) platformFiles(version string) fixture.Files {
	return fixture.Files{
		"platform/platform.yaml":     fmt.Sprintf("{name: %s, version: %s}", f.platform.Name, version),
		"platform/bundles/full.yaml": fleetBundle,
	}
}

func TestARepositoryIsPlannedAndAppliedAsAWhole(t *testing.T) {
	f, repo := newFleet(t, 3), t.TempDir()
	const fromSecret = "platform: {valuesFrom: [{secretRef: {name: own}}]}"
	fixture.Write(t, repo, f.platformFiles("1.0.0"))
	fixture.Write(t, repo, fixture.Files{
		"a/clusters.yaml":            f.followerYAML(0, "main", "", fromSecret) + "---" + f.followerYAML(1, "main", "", fromSecret),
		"b/channel.yaml":             f.mainYAML("1.0.0", "shared", canaryFirst),
		"c/secret.yaml":              valuesSecret("own", "greeting: first"),
		"other.yaml":                 "{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: theirs}}\n---\n{replicas: 1}",
		"chart/Chart.yaml":           "name: x",
		"chart/broken.yaml":          "{{ not yaml",
		".github/ci.yaml":            "{{ not yaml",
		"kustomization.yaml":         "resources: []",
		"overlay/kustomization.yaml": "patches: [{path: patch.yaml}]",
		"overlay/patch.yaml":         f.channelYAML("main", "paused: true"),
	})
	plan := func(flags ...string) outcome {
		return f.try("", append([]string{"plan", "-R", "-f", repo}, flags...)...)
	}

	t.Log("a new repository needs no order, and no operator")
	out := plan("--exit-code")
	require.Equal(t, 3, out.code, out.stderr)
	assert.Regexp(t, `(?s)\+ Platform \S+-1.0.0.*\+ Secret \S+/own.*\+ Channel \S+/main.*c00: \d+ to create.*c01: \d+ to create`, out.stdout)
	assert.Regexp(t, `(?s)chart, which is a Helm chart.*overlay, which has a kustomization.*kustomization.yaml: -k builds it.*other.yaml: Rollout, no kind`, out.stderr)
	assert.NotContains(t, out.stdout, "first")
	assert.Contains(t, f.try("", "channel", "list").stderr, "no channels")
	f.slipway("apply", "-R", "-f", repo)
	require.Equal(t, "first first", f.greetingsAt("1.0.0", 0, 1))
	out = plan("--exit-code")
	require.Zero(t, out.code, out.stdout)

	t.Log("a changed Secret is planned for the records that use it")
	out = f.try(valuesSecret("own", "greeting: second"), "plan", "-f", "-")
	assert.Regexp(t, `(?s)~ Secret \S+/own.*The same for 2 clusters.*c00: 0 to create, 1 to update.*c01: 0 to create, 1 to update`, out.stdout)
	assert.NotContains(t, out.stdout, "second")

	t.Log("a key that has left a Secret's stringData is removed")
	f.apply(strings.Replace(valuesSecret("spare", "a"), "stringData: {", "stringData: {old: b, ", 1))
	f.apply(valuesSecret("spare", "a"))
	assert.Equal(t, map[string]any{"values.yaml": "YQ=="}, mustGet(t, f.admin, object.NewRef(gvr.Secret, f.namespace, "spare")).Object["data"])

	t.Log("an encrypted one is present and unchecked, and is never applied")
	fixture.Write(t, repo, fixture.Files{"c/secret.yaml": valuesSecret("own", ciphertext) + "sops: {mac: '" + ciphertext + "'}\n"})
	out = plan("--exit-code")
	require.Zero(t, out.code, out.stderr)
	assert.Contains(t, out.stdout, "/own: unchecked: it is encrypted with SOPS")
	out = f.try("", "apply", "-R", "-f", repo)
	assert.Equal(t, 2, out.code)
	assert.Contains(t, out.stderr, "sops decrypt "+filepath.Join(repo, "c", "secret.yaml")+" | slipway apply -f -")
	needsIt := f.followerYAML(2, "main", "", "platform: {valuesFrom: [{secretRef: {name: new}}]}")
	out = f.try(needsIt+"---\n"+valuesSecret("new", ciphertext), "plan", "-f", "-")
	require.Zero(t, out.code, out.stderr)
	assert.Contains(t, out.stdout, "c02: unchecked: it uses Secret new, which is not stored yet")
	f.push(valuesSecret("new", ciphertext))
	assert.Contains(t, f.try(needsIt, "apply", "-f", "-").stderr, "was stored while encrypted with SOPS")
	require.NoError(t, os.Remove(filepath.Join(repo, "c", "secret.yaml")))

	t.Log("what would be refused stores nothing")
	fixture.Write(t, repo, f.platformFiles("2.0.0"))
	fixture.Write(t, repo, fixture.Files{"b/channel.yaml": f.mainYAML("2.0.1", "shared", canaryFirst)})
	out = f.try("", "apply", "-R", "-f", repo)
	assert.Equal(t, 2, out.code)
	assert.Regexp(t, `(?s)Channel \S+/main: platform \S+ 2.0.1 is not published.*nothing was stored`, out.stderr)
	assert.NotContains(t, f.slipway("platform", "list").stdout, f.platform.Name+" 2.0.0")

	t.Log("a channel's rollout goes by the records in the same change, and its followers are planned too")
	f.slipway("channel", "apply", "-f", filepath.Join(writeFiles(t, fixture.Files{"c.yaml": f.channelYAML("later", "follows: {channel: main, after: 0s}")}), "c.yaml"))
	f.apply(f.followerYAML(2, "later", "", ""))
	pinned := fmt.Sprintf("platform: {name: %s, version: 1.0.0, valuesFrom: [{secretRef: {name: own}}]}", f.platform.Name)
	fixture.Write(t, repo, fixture.Files{
		"a/clusters.yaml": f.followerYAML(0, "main", "", pinned) + "---" + f.followerYAML(1, "main", "", fromSecret),
		"b/channel.yaml":  f.mainYAML("2.0.0", "shared", canaryFirst),
	})
	rollouts := decodePlan(t, plan("-o", "json")).Rollouts
	require.Len(t, rollouts, 2)
	for i, want := range []string{member(1), member(2)} {
		require.Len(t, rollouts[i].Changes, 1)
		assert.Equal(t, want, rollouts[i].Changes[0].Name)
		assert.True(t, rollouts[i].Changes[0].Changed)
	}
	assert.Equal(t, "channel "+f.namespace+"/main has run it well for 0s", rollouts[1].After)
	f.slipway("apply", "-R", "-f", repo)
	assert.Equal(t, "1 2 1", f.installed())
}

func writeFiles(t *testing.T, files fixture.Files) string {
	dir := t.TempDir()
	fixture.Write(t, dir, files)
	return dir
}

func TestARolloutIsPlannedWithThePlatformThatGitRefersTo(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0")
	for i := range 2 {
		f.apply(f.memberYAML(i, "", ""))
	}
	folder := filepath.Join(writeFiles(t, f.platformFiles("2.0.0")), "platform")
	reference := f.slipway("platform", "publish", folder, "--artifact", f.platform.Registry(t)).stdout
	require.Regexp(t, `(?s)kind: OCIRepository.*digest: sha256:.*kind: Kustomization`, reference)
	require.Less(t, len(reference), 1000)
	files := reference + "---" + f.rolloutYAML("next", "2.0.0", canaryFirst)

	harness.StopAPI(t, "", f.servers[1].Name)
	out := f.try(files, "plan", "-f", "-")
	harness.StartAPI(t, "", f.servers[1].Name)
	require.Zero(t, out.code, out.stderr)
	assert.Regexp(t, `(?s)\+ Platform \S+-2.0.0.*Rollout \S+/next rolls out platform.*canary +1.*\+ ConfigMap default/app-2.0.0.*c01: unchecked`, out.stdout)

	out = f.try(strings.Replace(files, "digest: sha256:", "tag: sha256-", 1), "plan", "-f", "-")
	assert.Contains(t, out.stderr, "spec.ref.digest: is required")
	f.apply(files)
	assert.Equal(t, "2 2", f.installed())
	assert.Equal(t, "no changes\n", f.try(files, "plan", "-f", "-").stdout)
}

func TestAPlanFollowsTheToolThatSyncsARecord(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0")
	with, without := f.memberYAML(0, "ring: canary", "values: {greeting: own}")+"  suspend: false\n", f.memberYAML(0, "", "")
	inNamespace := func(text string) string {
		return strings.Replace(text, "metadata: {", "metadata: {namespace: "+f.namespace+", ", 1)
	}
	records, err := f.admin.Resource(f.memberRef(0))
	require.NoError(t, err)
	asArgo := func(annotations map[string]string) {
		o := f.parse(with)
		o.SetAnnotations(map[string]string{})
		last, err := o.MarshalJSON()
		require.NoError(t, err)
		annotations[corev1.LastAppliedConfigAnnotation] = string(last)
		o.SetAnnotations(annotations)
		_, err = records.Create(t.Context(), o, metav1.CreateOptions{FieldManager: "argocd-controller"})
		require.NoError(t, err)
	}
	for tool, store := range map[string]func(){
		"Flux":                       func() { f.sync(inNamespace(with)) },
		"Argo CD":                    func() { asArgo(map[string]string{"argocd.argoproj.io/tracking-id": "fleet"}) },
		"Argo CD, tracking by label": func() { asArgo(map[string]string{"note": "set by hand"}) },
	} {
		store()
		assert.Equal(t, object.Unchanged, decodePlan(t, f.try(with, "plan", "-f", "-", "-o", "json")).Clusters[0].Record.Action, tool)
		out := f.try(without, "plan", "-f", "-")
		require.Zero(t, out.code, "%s: %s", tool, out.stderr)
		assert.Regexp(t, `(?s)- +ring: canary.*- +greeting: own`, out.stdout, tool)
		assert.NotRegexp(t, `- +(kustomize.toolkit|argocd.argoproj)`, out.stdout, tool)
		require.NoError(t, records.Delete(t.Context(), member(0), metav1.DeleteOptions{}))
	}
}

func TestAPlanOfSyncedFilesShowsWhatHasLeftThemAndNothingElse(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0", "2.0.0")
	const stages = "stages: [{name: canary, upTo: 1, soak: 30m, approval: false}, {name: rest}]"
	files := fixture.Files{
		"channel.yaml": f.channelYAML("main", "paused: false, platform: {name: %s, version: 1.0.0}, strategy: {timeout: 1h, %s}", f.platform.Name, stages),
		"rollout.yaml": f.rolloutYAML("next", "2.0.0", stages), "record.yaml": f.memberYAML(0, "", ""),
		"kustomization.yaml": "namespace: " + f.namespace + "\nresources: [channel.yaml, rollout.yaml, record.yaml]",
	}
	repo := writeFiles(t, files)
	built, err := kustomize.BuildFolder(t.Context(), repo)
	require.NoError(t, err)
	f.sync(string(built))
	f.push(f.memberYAML(1, "", ""))

	out := f.try("", "plan", "-k", repo, "-o", "json")
	require.Zero(t, out.code, out.stderr)
	assert.Empty(t, decodePlan(t, out).Objects, "durations and false are as they were written")
	f.slipway("apply", "-f", filepath.Join(repo, "rollout.yaml"), "--no-wait")

	edit(t, filepath.Join(repo, "kustomization.yaml"), ", record.yaml", "")
	out = f.try("", "plan", "-k", repo, "-o", "markdown", "--exit-code")
	assert.Equal(t, 3, out.code, out.stderr)
	assert.Regexp(t, `(?s)1 cluster would change.*Risks\s+- \*\*Deleted\*\*: .WorkloadCluster \S+/c00.: .it is not in the files, and Kustomization \S+/fleet syncs it`, out.stdout)
	assert.NotContains(t, out.stdout, member(1), "no sync has applied it")
	assert.Empty(t, decodePlan(t, f.try(files["channel.yaml"], "plan", "-f", "-", "-o", "json")).Objects, "one file is no repository")
}

func TestARecordInANamespaceThatTheSyncMakesIsUnchecked(t *testing.T) {
	u := &team{t: t, kubeconfig: harness.AdminKubeconfig(t)}
	record := strings.Replace(recordYAML("a", "template: {name: local, version: 1.0.0}, kubernetesVersion: v1.34.3"), "{name: a}", "{name: a, namespace: coming}", 1)
	assert.Equal(t, 2, u.try(record, "plan", "-f", "-").code)
	record += "---\n{apiVersion: v1, kind: Namespace, metadata: {name: coming}}"
	assert.Equal(t, 1, u.try(record, "plan", "-f", "-", "--fail-unchecked").code)
	assert.Regexp(t, `(?s)namespace "coming" does not exist.*nothing was stored`, u.try(record+"\n---\n"+valuesSecret("a", "b"), "apply", "-f", "-").stderr)
	out := u.try(record, "plan", "-f", "-", "-o", "json", "--exit-code")
	assert.Equal(t, object.NewRef(gvr.WorkloadCluster, "coming", "a"), decodePlan(t, out).Unchecked[0].Object)
	assert.Equal(t, 3, out.code, out.stderr)
}
