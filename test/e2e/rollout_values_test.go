package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func TestValuesGoThroughStagesAndComeBackAndARolloutCanBeRetried(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0")
	files := f.memberYAML(0, "", "values: {greeting: old}") + "---" + f.memberYAML(1, "", "")
	f.apply(files)

	f.slipway("rollout", "start", "first", "--set", "greeting=new", "--soak", "0s")
	require.Equal(t, "new new", f.greetingsAt("1.0.0", 0, 1))
	require.Contains(t, f.try(files, "plan", "-f", "-").stderr, "has set values for greeting over the record's own")
	require.Contains(t, f.slipway("list").stderr, "c00, c01: rollout "+f.namespace+"/first has set values for greeting")
	f.apply(files)
	require.Equal(t, "new new", f.greetingsAt("1.0.0", 0, 1), "the old files undo nothing")

	const gated = `
apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata: {name: second}
spec:
  selector: {}
  to: {values: {greeting: newer}}
  stages: [{name: canary, upTo: 1}, {name: rest}]
  timeout: 15s
  checks: [{name: allowed, object: {apiVersion: v1, kind: ConfigMap, namespace: default, name: allowed}, expression: "true"}]
`
	const allowed = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: allowed}}"
	require.NoError(t, forceApply(t.Context(), f.clients[0], f.parse(allowed)))
	f.push(gated)
	require.Contains(t, f.try("", "rollout", "resume", "second").stdout, "RolledBack")
	require.Equal(t, "newer new", f.greetingsAt("1.0.0", 0, 1))

	require.NoError(t, forceApply(t.Context(), f.clients[1], f.parse(allowed)))
	f.slipway("rollout", "retry", "second")
	require.Equal(t, v1.RolloutCounts{Total: 2, Done: 2}, f.awaitPhase("second", v1.RolloutSucceeded).Status.Counts)
	require.Equal(t, "newer newer", f.greetingsAt("1.0.0", 0, 1))
	f.slipway("rollout", "abort", "second", "--rollback")
	require.Equal(t, "new new", f.greetingsAt("1.0.0", 0, 1), "the first attempt's cluster goes back too")

	f.apply(f.memberYAML(0, "", "values: {greeting: edited}"))
	f.apply(files)
	require.Equal(t, "old new", f.greetingsAt("1.0.0", 0, 1), "an edit of the value wins, and for good")
}

func TestAnOfflineClusterKeepsNoOtherFromTheNextRollout(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0", "2.0.0", "3.0.0")
	f.startAtV1()
	restart := f.stopAPI(1)
	f.push(f.rolloutYAML("second", "2.0.0", canaryFirst))
	require.Equal(t, v1.RolloutCounts{Total: 2, Done: 1, Deferred: 1}, f.awaitPhase("second", v1.RolloutSucceeded).Status.Counts)
	f.push(f.rolloutYAML("third", "3.0.0", canaryFirst))
	f.awaitPhase("third", v1.RolloutSucceeded)

	restart()
	f.awaitRollout("third", "it.counts.done == 2")
	f.awaitRollout("second", "it.phase == 'Succeeded' && it.counts.skipped == 1")
	require.Equal(t, "3 3", f.installed())
}
