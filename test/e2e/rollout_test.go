package e2e

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
)

func TestStaleHealthAtTheOldVersionAdvancesNothing(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1()
	// No operator serves this shard, so the canary's status stays as it is.
	f.label(0, v1.ShardLabel, f.shard+"-frozen")
	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: canary, upTo: 1}, {name: rest}], onFailure: Halt"))
	f.awaitRollout("up", `it.clusters[0].message == 'no Slipway has acted on its latest spec yet'`)

	// Even a status that claims to be current counts for nothing while it shows the old version.
	records, err := f.admin.Resource(f.memberRef(0))
	require.NoError(t, err)
	_, err = records.Patch(t.Context(), member(0), types.MergePatchType, []byte(`{"status":{"observedGeneration":2}}`), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
	require.True(t, f.record(member(0)).IsReady())
	f.awaitRollout("up", `it.clusters[0].message.startsWith('it still runs')`)

	f.merge(f.admin, f.rolloutRef("up"), map[string]any{"spec": map[string]any{"timeout": "2s"}})
	halted := f.awaitPhase("up", v1.RolloutHalted)
	require.Equal(t, "not ready after 2s: it still runs platform "+f.platform.Name+" 1.0.0", halted.Status.Clusters[0].Message)
	require.Equal(t, "1 1", f.installed())
	f.requireUntouched(1)
}

func TestNoClusterStartsPastTheBudget(t *testing.T) {
	size := fleetSize(5, 10)
	f := newFleet(t, size)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1(1, 3)

	out := f.try(f.rolloutYAML("up", "2.0.0", "stages: [{name: canary, upTo: 1}, {name: rest, maxConcurrent: 1}], maxFailures: 1"), "rollout", "start", "-f", "-")
	require.Equal(t, 1, out.code, out.stderr)
	require.Contains(t, out.stdout, "RolledBack: 2 clusters failed, and maxFailures is 1; 3 clusters rolled back")
	require.Regexp(t, `c03 RolledBack: .*app-2.0.0`, out.stdout, "it must say why a cluster failed")
	require.Equal(t, "2 "+repeated("1", size-1), f.installed())
	f.requireUntouched(4)
}

func TestKillingTheOperatorInASoakLosesNothing(t *testing.T) {
	f := newFleet(t, 3)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1().stop()
	first := f.startOperator("--lease-duration=8s")
	f.push(f.rolloutYAML("long", "2.0.0", "stages: [{name: canary, upTo: 1, soak: 24h}, {name: rest}]"))
	before := f.awaitPhase("long", v1.RolloutSoaking).Status.Message
	require.Contains(t, before, "stage canary soaks until ")

	first.kill()
	second := f.startOperator("--lease-duration=8s")
	// Only the second can answer an edit, and its answer shows the soak's end as it has it.
	f.merge(f.admin, f.rolloutRef("long"), map[string]any{"spec": map[string]any{"maxFailures": 1}})
	require.Equal(t, before, f.awaitPhase("long", v1.RolloutSoaking).Status.Message, "the soak must neither start again nor be cut short")
	f.requireUntouched(1)
	f.slipway("rollout", "abort", "long", "--rollback")
	f.awaitPhase("long", v1.RolloutAborted)

	// This time it dies with a move under way, which cannot end while no operator serves that cluster.
	f.label(1, v1.ShardLabel, f.shard+"-frozen")
	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: canary, upTo: 1, soak: 1s}, {name: rest}]"))
	await(t, f.admin, f.memberRef(1), "has(self.spec.assigned)")
	second.kill()
	f.label(1, v1.ShardLabel, f.shard)
	f.startOperator()
	require.Equal(t, v1.RolloutCounts{Total: 3, Done: 3}, f.awaitPhase("up", v1.RolloutSucceeded).Status.Counts)
	require.Equal(t, "2 2 2", f.installed())
}

func TestAStageThatFailsInItsSoakRollsBackAtItsPace(t *testing.T) {
	f := newFleet(t, 4)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1()
	f.label(0, "may-break", "yes")
	f.startAndPauseAt(2, f.rolloutYAML("up", "2.0.0", "stages: [{name: canary, upTo: 3, maxConcurrent: 1, soak: 8s}, {name: rest}]"))
	f.awaitRollout("up", "it.counts.updated == 3")
	f.merge(f.clients[0], appRef("2.0.0"), map[string]any{"data": map[string]any{"broken": "yes"}})
	f.awaitRollout("up", "it.counts.failed == 1 && it.phase == 'Paused'")

	records, err := f.admin.Resource(f.memberRef(0))
	require.NoError(t, err)
	changes, err := records.Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer changes.Stop()
	f.slipway("rollout", "resume", "up")
	back := f.awaitPhase("up", v1.RolloutRolledBack)

	var history []string
	seen := map[string]bool{}
	for len(history) < 6 {
		record := &v1.WorkloadCluster{}
		require.NoError(t, object.Into((<-changes.ResultChan()).Object.(*unstructured.Unstructured), record))
		entry := record.Name + map[bool]string{false: " turns", true: " is back"}[record.IsReady()]
		if record.Spec.Assigned != nil && record.Spec.Assigned.Rollback && !seen[entry] {
			history, seen[entry] = append(history, entry), true
		}
	}
	require.Equal(t, []string{"c02 turns", "c02 is back", "c01 turns", "c01 is back", "c00 turns", "c00 is back"}, history)
	require.Contains(t, back.Status.Clusters[0].Message, "unhealthy during the soak")
	require.Equal(t, "1 1 1 1", f.installed())
	f.requireUntouched(3)
}

func TestAMigrationWithNoDownStepHaltsTheRollback(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0")
	f.publishFiles("2.0.0", fixture.Files{"migrations/0001-one-way.yaml": "version: 2.0.0\nup: [{delete: {apiVersion: v1, kind: ConfigMap, namespace: default, name: old}}]\n"})
	f.startAtV1()
	rollout := f.rolloutYAML("up", "2.0.0", `stages: [{name: canary, upTo: 1, soak: 8s}, {name: rest, approval: true}],
  checks: [{name: no-alarm, object: {apiVersion: v1, kind: ConfigMap, namespace: default, name: app-2.0.0}, expression: "!has(self.data.alarm)"}]`)
	require.Regexp(t, "no rollback: .*one-way", f.try(rollout, "rollout", "plan", "-f", "-").stdout)

	f.startAndPauseAt(0, rollout)
	f.awaitRollout("up", "it.counts.updated == 1")
	f.merge(f.clients[0], appRef("2.0.0"), map[string]any{"data": map[string]any{"alarm": "on"}})
	f.awaitRollout("up", "it.counts.failed == 1")
	f.slipway("rollout", "resume", "up")
	halted := f.awaitRollout("up", "it.phase != 'Paused'").Status
	require.Equal(t, v1.RolloutHalted, halted.Phase)
	require.Regexp(t, "cannot go back: .*one-way", halted.Message)
	require.Contains(t, halted.Clusters[0].Message, "check no-alarm")
	require.Equal(t, "2 1", f.installed())
}

func TestOfflineClustersAreCountedApartAndCatchUp(t *testing.T) {
	size := fleetSize(5, 20)
	f := newFleet(t, size)
	f.publish("1.0.0", "2.0.0", "3.0.0")
	f.startAtV1()
	restarts := []func(){f.stopAPI(0), f.stopAPI(1)}
	for i := range restarts {
		await(t, f.admin, f.memberRef(i), hasReason(v1.ConditionReachable, v1.ReasonUnreachable))
	}

	f.label(0, "ring", "canary")
	f.push(f.rolloutYAML("unproved", "3.0.0", "stages: [{name: canary, selector: {matchLabels: {ring: canary}}}, {name: rest}]"))
	require.Contains(t, f.awaitPhase("unproved", v1.RolloutWaiting).Status.Message, "stage canary cannot pass")

	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: canary, upTo: 1}, {name: rest, maxConcurrent: 3}]"))
	require.Contains(t, f.awaitPhase("up", v1.RolloutPending).Status.Message, "rollout "+f.namespace+"/unproved holds")
	f.requireUntouched(0)
	f.slipway("rollout", "abort", "unproved")

	done := f.awaitPhase("up", v1.RolloutSucceeded).Status
	require.Equal(t, v1.RolloutCounts{Total: int32(size), Done: int32(size - 2), Deferred: 2}, done.Counts)
	require.Contains(t, done.Clusters[0].Message, "offline")

	for _, restart := range restarts {
		restart()
	}
	f.awaitRollout("up", "it.counts.done == it.counts.total")
	require.Equal(t, repeated("2", size), f.installed(), "the aborted rollout must not catch up")
}

func TestForceApplyingOldRecordsUndoesNothing(t *testing.T) {
	f := newFleet(t, 3)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1()
	manifests := []*unstructured.Unstructured{f.parse(f.rolloutYAML("up", "2.0.0", "stages: [{name: canary, upTo: 1, soak: 1s}, {name: rest, approval: true}]"))}
	for i := range f.servers {
		manifests = append(manifests, f.parse(f.memberYAML(i, "", "")))
	}
	applyAll := func() {
		for _, o := range manifests {
			assert.NoError(t, forceApply(t.Context(), f.admin, o))
		}
	}
	applyAll()
	ctx, stop := context.WithCancel(t.Context())
	var gitops sync.WaitGroup
	defer gitops.Wait()
	defer stop()
	gitops.Go(func() {
		for ticks := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-ticks {
			applyAll()
		}
	})

	f.awaitPhase("up", v1.RolloutAwaitingApproval)
	f.slipway("rollout", "approve", "up")
	require.Contains(t, f.slipway("rollout", "status", "up", "--watch").stdout, "rest    [####################]  2 done")

	applyAll()
	f.apply(f.memberYAML(0, "", ""))
	require.Equal(t, "2 2 2", f.installed())
	for i := range f.servers {
		require.EqualValues(t, 2, f.record(member(i)).Generation, "the rollout's write must be the only change")
	}
	require.Regexp(t, `c02 .*2\.0\.0`, f.slipway("list").stdout)

	// An edit of the version is meant, and wins.
	f.publish("3.0.0")
	stop()
	gitops.Wait()
	f.merge(f.admin, f.memberRef(0), map[string]any{"spec": map[string]any{"platform": map[string]any{"version": "3.0.0"}}})
	f.awaitRunning(0, "3.0.0")
}

func TestARolloutSurvivesARestoreAndStallsWithoutItsState(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0", "2.0.0")
	operator := f.startAtV1()
	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: canary, upTo: 1}, {name: rest, approval: true}]"))
	backup := f.awaitPhase("up", v1.RolloutAwaitingApproval)
	operator.stop()

	restore := func(name string) {
		restored := &v1.Rollout{TypeMeta: backup.TypeMeta, Spec: backup.Spec}
		restored.Namespace, restored.Name, restored.Labels, restored.Annotations = f.namespace, name, backup.Labels, backup.Annotations
		o, err := object.From(restored)
		require.NoError(t, err)
		require.NoError(t, forceApply(t.Context(), f.admin, o))
	}
	rollouts, err := f.admin.Resource(f.rolloutRef(""))
	require.NoError(t, err)
	require.NoError(t, rollouts.Delete(t.Context(), "up", metav1.DeleteOptions{}))
	restore("up")
	restore("stateless")
	f.startOperator()

	require.Contains(t, f.awaitPhase("stateless", v1.RolloutBlocked).Status.Message, "is missing")
	require.EqualValues(t, 1, f.awaitPhase("up", v1.RolloutAwaitingApproval).Status.Counts.Done)
	f.slipway("rollout", "abort", "up", "--rollback")
	f.awaitPhase("up", v1.RolloutAborted)
	require.Equal(t, "1 1", f.installed(), "the former versions must have survived")

	require.NoError(t, rollouts.Delete(t.Context(), "up", metav1.DeleteOptions{}))
	awaitCheck(t, f.admin, object.NewRef(gvr.ConfigMap, v1.SystemNamespace, "rollout."+f.namespace+".up"), object.Gone)
}
