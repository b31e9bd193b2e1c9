package release_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

var seeds = flag.Int("seeds", 24, "how many random releases TestPlanEqualsApply changes")

type generator struct {
	*rand.Rand
	group string
}

func (g generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

// manifests returns a random chart's objects. Unless valid is set, one in a few has a mistake.
func (g generator) manifests(valid bool) []string {
	mistake := ""
	if !valid && g.IntN(6) == 0 {
		mistake = g.oneOf("imagePulPolicy: Always,", "imagePullPolicy: Sometimes,", "ports: [{containerPort: http}],")
	}
	all := []string{
		deployment(
			g.oneOf("", "replicas: 0,", "replicas: 2,")+g.oneOf("", "strategy: {type: Recreate},", "strategy: {rollingUpdate: {maxSurge: 2}},"),
			mistake+g.oneOf("", "env: [{name: A, value: a}],", "env: [{name: A, value: b}, {name: B, value: b}],", "env: [{name: B, value: b}],")+
				g.oneOf("", "livenessProbe: {httpGet: {port: 80}},", "livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 3},")+
				g.oneOf("", "resources: {},", "resources: {limits: {memory: 1Mi}},")),
		"apiVersion: v1\nkind: Service\nmetadata: {name: web" + g.oneOf("", ", labels: {a: b}", ", annotations: {a: b}") + "}\nspec: {ports: " +
			g.oneOf("[{port: 80}]", "[{name: a, port: 81}]", "[{name: a, port: 80}, {name: b, port: 81, targetPort: 9}]") + "}",
		releasetest.Secret(g.oneOf("{a: x}", "{a: z, b: x}", "{b: x}")),
		releasetest.Widget(g.group, g.oneOf("{size: 1}", "{limits: {a: b}}", "{limits: {}}", "{items: [{name: a, limits: {a: b}}]}", "{items: [{name: a, limits: {}}]}")),
		job(g.oneOf("a:1", "a:1", "a:1", "a:1", "a:2")),
	}
	return slices.DeleteFunc(all, func(string) bool { return g.IntN(5) == 0 })
}

// A release is installed by Slipway or by the helm CLI, with either method, and then changed twice. Each time, the plan must
// refuse exactly what the apply refuses, and otherwise show each object as the apply leaves it.
func TestPlanEqualsApply(t *testing.T) {
	t.Parallel()
	shared := releasetest.New(t, sharedClusterOf(t), repository)
	widget := bench{shared}.widgets("v1")
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			b, g := newBench(t), generator{rand.New(rand.NewPCG(seed, 0)), widget.Group}
			serverSide := g.IntN(2) == 0
			install := fmt.Sprintf("install: {serverSideApply: %t, disableWait: true}", serverSide)
			if first := g.manifests(true); g.IntN(3) == 0 {
				extra, _ := json.Marshal(first)
				b.Helm("install", "app", "app.tgz", fmt.Sprint("--server-side=", serverSide), "--set-json", "extra="+string(extra))
			} else {
				b.apply(b.Release(with(first...), install))
			}
			for range 2 {
				if g.IntN(3) == 0 {
					b.Edit(gvr.ConfigMap, "app", "data: {message: edited, theirs: kept}")
				}
				upgrade := "upgrade: {disableWait: true, " + g.oneOf("", "", "serverSideApply: enabled", "serverSideApply: disabled", "force: true") + "}"
				b.requirePlanEqualsApply(b.Release(with(g.manifests(false)...), install, upgrade), widget)
			}
		})
	}
}

func (b bench) requirePlanEqualsApply(r release.Release, widget schema.GroupVersionKind) {
	read := func() map[string]*unstructured.Unstructured {
		found := map[string]*unstructured.Unstructured{}
		for kind, name := range map[schema.GroupVersionKind]string{
			gvr.ConfigMap: "app", gvr.Deployment: "web", gvr.Service: "web", gvr.Secret: "login", gvr.Job: "migrate", widget: "widget",
		} {
			found[kind.Kind+" "+name] = b.Find(kind, name)
		}
		return found
	}
	expected, input := read(), fmt.Sprintf("%s %+v", r.Spec.Values.Raw, r.Spec.Upgrade)
	planned, planErr := b.engine(adopt).Plan(b.T.Context(), r)
	applyErr := b.engine(adopt).Apply(b.T.Context(), r)
	require.Equal(b.T, planErr == nil, applyErr == nil, "plan: %v\napply: %v\n%s", planErr, applyErr, input)
	require.True(b.T, planErr == nil || problem.Is(planErr) && problem.Is(applyErr), "plan: %v\napply: %v", planErr, applyErr)
	actual := read()
	for _, c := range planned {
		key := c.Ref.Kind + " " + c.Ref.Name
		require.NotEqual(b.T, object.Unchecked, c.Action, "%s: %s", key, c.Note)
		expected[key] = c.After
		if c.Action == object.Create { // A plan shows a new object as its manifest, without the server's defaults.
			require.NotNil(b.T, actual[key], key)
			expected[key] = actual[key]
		}
	}
	for key, o := range actual {
		assert.Empty(b.T, object.DiffObjects(withoutControllerFields(expected[key]), withoutControllerFields(o)), "%s, from planned to applied, for %s", key, input)
	}
}

func withoutControllerFields(o *unstructured.Unstructured) *unstructured.Unstructured {
	if o != nil {
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", "deployment.kubernetes.io/revision")
	}
	return o
}
