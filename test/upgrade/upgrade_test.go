// Package upgrade shows that what the latest release made carries on under the working tree's binary. It needs a
// sandbox that only the release has touched, which "make test-upgrade" provides.
package upgrade

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

const waitTimeout = 5 * time.Minute

var clusters = []string{"canary", "flux", "direct"}

// binary is the path of a slipway.
type binary string

func (b binary) command(ctx context.Context, t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(b), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+harness.AdminKubeconfig(t))
	return cmd
}

func (b binary) run(t *testing.T, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := b.command(ctx, t, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s %s:\n%s%s", b, strings.Join(args, " "), out, &stderr)
	return string(out)
}

// startOperator returns a function that stops the operator as Kubernetes would.
func (b binary) startOperator(t *testing.T) (stop func()) {
	var log bytes.Buffer
	cmd := b.command(t.Context(), t, "operator", "--log-format=text")
	cmd.Stderr = &log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // The end of the test's context has killed it, unless stop came first.
		if t.Failed() {
			t.Logf("the log of %s operator:\n%s", b, &log)
		}
	})
	return func() {
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(t, cmd.Wait())
	}
}

func connect(t *testing.T, cfg *rest.Config) *object.Client {
	client, err := object.NewClient(cfg)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func await(t *testing.T, client *object.Client, ref object.Ref, expression string) {
	t.Helper()
	check, err := object.Expression(expression)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	require.NoError(t, client.Wait(ctx, ref, check))
}

// widgets is a chart whose CRD says which version of the chart wrote it.
func widgets(version string) fixture.Files {
	return fixture.Files{
		"charts/widgets/Chart.yaml":        "{apiVersion: v2, name: widgets, version: " + version + "}",
		"charts/widgets/templates/cm.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: widgets}}",
		"charts/widgets/crds/widgets.yaml": `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: "` + version + `"}}}]
`,
	}
}

// identities lists the name and UID of each object of a kind, in order.
func identities(t *testing.T, client *object.Client, kind schema.GroupVersionKind, selector string) (found []string) {
	t.Helper()
	objects, err := client.List(t.Context(), kind, "", selector)
	require.NoError(t, err)
	for _, o := range objects {
		found = append(found, fmt.Sprintf("%s/%s %s", o.GetNamespace(), o.GetName(), o.GetUID()))
	}
	require.NotEmpty(t, found, "there is no %s", kind.Kind)
	slices.Sort(found)
	return found
}

func TestWhatTheLatestReleaseMadeCarriesOn(t *testing.T) {
	release := binary(os.Getenv("SLIPWAY_RELEASE_BIN"))
	if release == "" {
		t.Skip(`run "make test-upgrade", which builds the latest release`)
	}
	current, admin := binary(harness.Slipway(t)), connect(t, harness.Admin(t))
	rollout := object.NewRef(gvr.Rollout, "default", "up")
	create := func(text string) {
		objects, err := templates.Objects("test.yaml", text)
		require.NoError(t, err)
		objects[0].SetNamespace("default")
		_, err = admin.Apply(t.Context(), objects[0], object.Owner{ID: "test"})
		require.NoError(t, err)
	}

	t.Log("the release makes three clusters, and moves one of them in a rollout")
	shop := fixture.Platform{Name: "shop"}
	for _, version := range []string{"1.0.0", "1.1.0"} {
		files := widgets(version)
		files["platform.yaml"], files["bundles/full.yaml"] = "values: {password: none}", fixture.Read(t, "testdata", "bundle.yaml")
		release.run(t, "platform", "publish", shop.Dir(t, version, files), "--registry", shop.Registry(t))
	}
	create("{apiVersion: v1, kind: Secret, metadata: {name: shop-values}, stringData: {values.yaml: 'password: correct horse'}}")
	release.run(t, "apply", "-f", "testdata/clusters.yaml")
	stop := release.startOperator(t)
	create(fixture.Read(t, "testdata", "rollout.yaml"))
	await(t, admin, rollout, "self.status.phase == 'AwaitingApproval'")
	stop()

	inside := map[string]*object.Client{}
	for _, name := range clusters {
		cfg, err := clientcmd.RESTConfigFromKubeConfig([]byte(release.run(t, "kubeconfig", name)))
		require.NoError(t, err)
		inside[name] = connect(t, cfg)
	}
	machines := func() []string {
		return identities(t, admin, schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Machine"}, "")
	}
	contents := func() map[string][]string {
		all := map[string][]string{"machines": machines()}
		for name, client := range inside {
			all[name+" revisions"] = identities(t, client, gvr.Secret, "owner=helm")
			all[name+" jobs"] = identities(t, client, gvr.Job, "")
			all[name+" pods"] = identities(t, client, gvr.Pod, "")
		}
		return all
	}
	before := contents()

	t.Log("the new binary changes nothing, from the command line or as the operator")
	current.run(t, "init")
	current.run(t, "plan", "-f", "testdata/clusters.yaml", "--exit-code")
	current.run(t, "apply", "-f", "testdata/clusters.yaml")
	assert.Equal(t, before, contents())
	stop = current.startOperator(t)

	t.Log("the rollout goes on, and upgrades only the two releases that differ")
	current.run(t, "rollout", "approve", "up")
	await(t, admin, rollout, "self.status.phase == 'Succeeded'")
	after, upgraded := contents(), []string{"storefront.v2", "widgets.v2"}
	assert.Equal(t, before["machines"], after["machines"])
	for name, client := range inside {
		await(t, admin, object.NewRef(gvr.WorkloadCluster, "default", name), "self.status.running.platform.version == '1.1.0'")
		await(t, client, object.NewRef(gvr.CRD, "", "widgets.example.com"), "self.spec.versions[0].schema.openAPIV3Schema.description == '1.1.0'")
		assert.Equal(t, before[name+" jobs"], after[name+" jobs"], name)
		var added []string
		for _, secret := range after[name+" revisions"] {
			if !slices.Contains(before[name+" revisions"], secret) {
				_, revision, _ := strings.Cut(strings.Fields(secret)[0], "/sh.helm.release.v1.")
				added = append(added, revision)
			}
		}
		// The release had moved the canary already.
		assert.ElementsMatch(t, map[string][]string{"flux": upgraded, "direct": upgraded}[name], added, name)
		assert.Equal(t, name != "direct", len(helmReleases(t, client)) > 0, "%s keeps its delivery", name)
	}

	t.Log("the new binary removes what the release made")
	stop()
	for _, name := range clusters {
		current.run(t, "delete", name, "--yes")
	}
	left, err := admin.List(t.Context(), schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Cluster"}, "", "")
	require.NoError(t, err)
	assert.Empty(t, left)
}

func helmReleases(t *testing.T, client *object.Client) []*unstructured.Unstructured {
	found, err := client.List(t.Context(), schema.GroupVersionKind{Group: "helm.toolkit.fluxcd.io", Version: "v2", Kind: "HelmRelease"}, "", "")
	if !object.IsAbsent(err) {
		require.NoError(t, err)
	}
	return found
}
