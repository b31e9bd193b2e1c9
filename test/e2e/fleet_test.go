package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// fleetBundle makes one ConfigMap, named after the platform's version. It never gets ready on a cluster whose label
// "breaks" names that version, and stops being ready when someone adds the key "broken". Its timeout is short only where
// the step is bound to fail, so a slow machine fails no other.
const fleetBundle = `
{{- $breaks := eq (index .Cluster.Labels "breaks" | default "") .Platform.Version }}
{{- $broken := false }}
{{- if index .Cluster.Labels "may-break" }}
{{- $broken = lookup "v1" "ConfigMap" "default" (print "app-" .Platform.Version) | dig "data" "broken" "" }}
{{- end }}
objects:
  - name: app
    namespace: default
    timeout: {{ if or $breaks $broken }}2s{{ else }}5m{{ end }}
    ready: self.data.works == 'true' && !has(self.data.broken)
    manifests:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: app-{{ .Platform.Version }}}
        data:
          works: {{ not $breaks | quote }}
          host: {{ required "a rollout's checks must know the host too" .Cluster.APIHost | quote }}
          {{- if index .Cluster.Labels "needs-network" }}
          pods: {{ index .Cluster.PodCIDRs 0 | quote }}
          {{- end }}
          greeting: {{ get .Values "greeting" | quote }}
`

// apiServers are shared by the fleet's tests, which therefore do not run in parallel. The sandbox deletes them when
// the process ends.
var apiServers []*harness.Cluster

// fleetSize is the smallest fleet that shows a case, unless $SLIPWAY_FULL_FLEET asks for the size that users reported.
func fleetSize(smallest, reported int) int {
	if full, _ := strconv.ParseBool(os.Getenv("SLIPWAY_FULL_FLEET")); full {
		return reported
	}
	return smallest
}

// fleet is a team with a shard and a platform of its own, and records c00, c01... of API servers that hold nothing.
type fleet struct {
	*team
	shard    string
	platform fixture.Platform
	servers  []*harness.Cluster
	clients  []*object.Client
}

func newFleet(t *testing.T, size int) *fleet {
	f := &fleet{team: newTeam(t), shard: harness.Name("shard"), platform: fixture.New()}
	started := make([]*harness.Cluster, max(0, size-len(apiServers)))
	var starting errgroup.Group
	starting.SetLimit(3)
	for i := range started {
		starting.Go(func() (err error) {
			started[i], err = harness.StartCluster(harness.ClusterOptions{APIOnly: true})
			return err
		})
	}
	require.NoError(t, starting.Wait())
	apiServers = append(apiServers, started...)
	f.servers = apiServers[:size]
	for _, server := range f.servers {
		client := clientFor(t, server.Config)
		f.clients = append(f.clients, client)
		for _, namespace := range []string{"default", v1.SystemNamespace} {
			require.NoError(t, client.Do(t.Context(), object.NewRef(gvr.ConfigMap, namespace, ""), func(ctx context.Context, r dynamic.ResourceInterface) error {
				return r.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
			}))
		}
		f.existing(server)
	}
	return f
}

func member(i int) string { return fmt.Sprintf("c%02d", i) }

func (f *fleet) memberRef(i int) object.Ref {
	return object.NewRef(gvr.WorkloadCluster, f.namespace, member(i))
}

func (f *fleet) rolloutRef(name string) object.Ref {
	return object.NewRef(gvr.Rollout, f.namespace, name)
}

func appRef(version string) object.Ref {
	return object.NewRef(gvr.ConfigMap, "default", "app-"+version)
}

func (f *fleet) publish(versions ...string) {
	for _, version := range versions {
		f.publishFiles(version, fixture.Files{})
	}
}

func (f *fleet) publishFiles(version string, files fixture.Files) {
	files["bundles/full.yaml"] = fleetBundle
	platform, err := object.From(f.platform.Publish(f.t, version, files))
	require.NoError(f.t, err)
	require.NoError(f.t, forceApply(f.t.Context(), f.admin, platform))
}

// publishRelease publishes a platform with a chart named site, whose releases are forgotten when the test ends.
func (f *fleet) publishRelease(version string, files fixture.Files) {
	files["charts/site/Chart.yaml"] = "{apiVersion: v2, name: site, version: " + version + "}"
	platform, err := object.From(f.platform.Publish(f.t, version, files))
	require.NoError(f.t, err)
	require.NoError(f.t, forceApply(f.t.Context(), f.admin, platform))
	f.t.Cleanup(func() {
		for _, client := range f.clients {
			require.NoError(f.t, client.Do(context.Background(), object.NewRef(gvr.Secret, "default", ""), func(ctx context.Context, r dynamic.ResourceInterface) error {
				return r.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "owner=helm"})
			}))
		}
	})
}

// forceApply applies an object as a GitOps controller does.
func forceApply(ctx context.Context, client *object.Client, o *unstructured.Unstructured) error {
	return client.Do(ctx, object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
		_, err := r.Apply(ctx, o.GetName(), o, metav1.ApplyOptions{FieldManager: "gitops", Force: true})
		return err
	})
}

func (f *fleet) parse(text string) *unstructured.Unstructured {
	f.t.Helper()
	objects, err := templates.Objects("test.yaml", text)
	require.NoError(f.t, err)
	if namespaced, _ := f.admin.Namespaced(objects[0].GroupVersionKind()); namespaced {
		objects[0].SetNamespace(cmp.Or(objects[0].GetNamespace(), f.namespace))
	}
	return objects[0]
}

func (f *fleet) push(text string) {
	f.t.Helper()
	require.NoError(f.t, forceApply(f.t.Context(), f.admin, f.parse(text)))
}

// memberYAML is a record at version 1.0.0. labels and platform add to those maps.
func (f *fleet) memberYAML(i int, labels, platform string) string {
	return fmt.Sprintf(`
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: %s, labels: {slipway.dev/shard: %s, %s}}
spec:
  existing: {kubeconfigSecret: {name: %s}}
  deletionPolicy: Delete
  platform: {name: %s, version: 1.0.0, delivery: Direct, %s}
`, member(i), f.shard, labels, f.servers[i].Name, f.platform.Name, platform)
}

// startAtV1 starts an operator, and waits until it has brought every cluster to 1.0.0. The clusters in breaking cannot run 2.0.0.
func (f *fleet) startAtV1(breaking ...int) *operatorProcess {
	labels := map[int]string{}
	for _, i := range breaking {
		labels[i] = "breaks: 2.0.0"
	}
	for i := range f.servers {
		f.push(f.memberYAML(i, labels[i], ""))
	}
	operator := f.startOperator()
	for i := range f.servers {
		f.awaitRunning(i, "1.0.0")
	}
	return operator
}

const isReady = `self.status.observedGeneration == self.metadata.generation && self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')`

func hasReason(kind, reason string) string {
	return fmt.Sprintf(`self.status.observedGeneration == self.metadata.generation && self.status.conditions.exists(c, c.type == %q && c.reason == %q)`, kind, reason)
}

func (f *fleet) awaitRunning(i int, version string) {
	f.t.Helper()
	await(f.t, f.admin, f.memberRef(i), fmt.Sprintf("%s && self.status.running.platform.version == %q", isReady, version))
}

func (f *fleet) rolloutYAML(name, version, spec string) string {
	return fmt.Sprintf(`
apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata: {name: %s, labels: {slipway.dev/shard: %s}}
spec: {selector: {}, to: {platform: {name: %s, version: %s}}, %s}
`, name, f.shard, f.platform.Name, version, spec)
}

// awaitRollout waits for a CEL expression over the status, as "it". It fails at once if the rollout ends otherwise.
func (f *fleet) awaitRollout(name, expression string) *v1.Rollout {
	f.t.Helper()
	check, err := object.Expression("self.status.observedGeneration == self.metadata.generation && [self.status].exists(it, " + expression + ")")
	require.NoError(f.t, err)
	rollout := &v1.Rollout{}
	awaitCheck(f.t, f.admin, f.rolloutRef(name), func(o *unstructured.Unstructured) (bool, string, error) {
		*rollout = v1.Rollout{}
		require.NoError(f.t, object.Into(o, rollout))
		done, _, err := check(o)
		state, status := fmt.Sprintf("%+v", rollout.Status), rollout.Status
		if !done && status.ObservedGeneration == rollout.Generation && status.Phase.Finished() && status.Counts.Deferred+status.Counts.Moving == 0 &&
			(status.Phase != v1.RolloutSucceeded || status.Counts.Pending+status.Counts.Updated == 0) {
			return false, "", fmt.Errorf("it ended without %s: %s", expression, state)
		}
		return done, state, err
	})
	return rollout
}

func (f *fleet) awaitPhase(name string, phase v1.RolloutPhase) *v1.Rollout {
	f.t.Helper()
	return f.awaitRollout(name, fmt.Sprintf("it.phase == %q", phase))
}

// installed gives the major version that is really in each cluster, such as "2 1 1".
func (f *fleet) installed() string {
	f.t.Helper()
	var all []string
	for _, client := range f.clients {
		found, err := client.List(f.t.Context(), gvr.ConfigMap, "default", "")
		require.NoError(f.t, err)
		versions := ""
		for _, o := range found {
			if version, ours := strings.CutPrefix(o.GetName(), "app-"); ours {
				versions += version[:1]
			}
		}
		all = append(all, versions)
	}
	return strings.Join(all, " ")
}

func repeated(version string, n int) string { return strings.TrimSpace(strings.Repeat(version+" ", n)) }

// requireUntouched shows that the records from the given one on were never written to.
func (f *fleet) requireUntouched(from int) {
	f.t.Helper()
	for i := from; i < len(f.servers); i++ {
		require.EqualValues(f.t, 1, f.record(member(i)).Generation, member(i))
	}
}

func (f *fleet) merge(client *object.Client, ref object.Ref, patch map[string]any) {
	f.t.Helper()
	_, err := client.Merge(f.t.Context(), ref, patch)
	require.NoError(f.t, err)
}

func (f *fleet) label(i int, key, value string) {
	f.t.Helper()
	f.merge(f.admin, f.memberRef(i), map[string]any{"metadata": map[string]any{"labels": map[string]any{key: value}}})
}

// startAndPauseAt starts the rollout "up", and pauses it once it has moved a cluster. Until then no operator serves that
// cluster, so its stage cannot pass however slow the test is. A paused rollout still watches its clusters.
func (f *fleet) startAndPauseAt(i int, rollout string) {
	f.t.Helper()
	f.label(i, v1.ShardLabel, f.shard+"-frozen")
	f.push(rollout)
	await(f.t, f.admin, f.memberRef(i), "has(self.spec.assigned)")
	f.slipway("rollout", "pause", "up")
	f.awaitPhase("up", v1.RolloutPaused)
	f.label(i, v1.ShardLabel, f.shard)
}

func (f *fleet) stopAPI(i int) (restart func()) {
	harness.StopAPI(f.t, "", f.servers[i].Name)
	restart = sync.OnceFunc(func() { harness.StartAPI(f.t, "", f.servers[i].Name) })
	f.t.Cleanup(restart)
	return restart
}
