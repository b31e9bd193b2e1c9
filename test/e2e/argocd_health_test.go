package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// newArgoHealth returns a function that runs the shipped health check of an object's kind. It uses Argo CD's interpreter, and
// no library that Argo CD withholds.
func newArgoHealth(t *testing.T) func(*unstructured.Unstructured) string {
	objects, err := templates.Objects("health.yaml", fixture.Read(t, harness.Root(t), filepath.FromSlash("examples/argocd/health.yaml")))
	require.NoError(t, err)
	return func(o *unstructured.Unstructured) string {
		script, found, _ := unstructured.NestedString(objects[0].Object, "data", "resource.customizations.health.slipway.dev_"+o.GetKind())
		require.True(t, found, o.GetKind())
		state := lua.NewState(lua.Options{SkipOpenLibs: true})
		defer state.Close()
		lua.OpenBase(state)
		state.SetGlobal("obj", toLua(state, o.Object))
		require.NoError(t, state.DoString(script))
		return state.GetField(state.Get(-1), "status").String()
	}
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			table.RawSetString(key, toLua(state, field))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LNil
	}
	return table
}

func TestArgoCDsHealthChecksFollowRealStatuses(t *testing.T) {
	f, health := newFleet(t, 1), newArgoHealth(t)
	is := func(want string, ref object.Ref) {
		t.Helper()
		assert.Equal(t, want, health(mustGet(t, f.admin, ref)), ref.String())
	}
	f.push(f.memberYAML(0, "breaks: 2.0.0", ""))
	f.push(f.channelYAML("main", "platform: {name: %s, version: 9.0.0}", f.platform.Name))
	is("Progressing", f.memberRef(0))
	is("Progressing", f.channelRef("main"))

	f.startOperator()
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionReady, v1.ReasonInvalid))
	f.awaitChannel("main", "it.phase == 'Blocked'")
	is("Degraded", f.memberRef(0))
	is("Degraded", f.channelRef("main"))

	f.publish("1.0.0", "2.0.0")
	f.awaitRunning(0, "1.0.0")
	is("Healthy", f.memberRef(0))

	f.push(f.rolloutYAML("bad", "2.0.0", "stages: [{name: all, approval: true}]"))
	f.awaitPhase("bad", v1.RolloutAwaitingApproval)
	is("Suspended", f.rolloutRef("bad"))
	f.slipway("rollout", "approve", "bad", "all", "--no-wait")
	f.awaitPhase("bad", v1.RolloutRolledBack)
	is("Degraded", f.rolloutRef("bad"))
}
