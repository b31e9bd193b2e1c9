package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/base/problem"
)

func stepsIn(state v1.StepState, names ...string) (steps []v1.StepStatus) {
	for _, name := range names {
		steps = append(steps, v1.StepStatus{Name: name, State: state})
	}
	return steps
}

func derive(o observation, from v1.WorkloadClusterStatus) v1.WorkloadClusterStatus {
	status := *from.DeepCopy()
	o.setStatus(&status, &v1.WorkloadCluster{ObjectMeta: metav1.ObjectMeta{Generation: 2}})
	return status
}

func holding(status v1.WorkloadClusterStatus) (kinds []string) {
	for _, c := range status.Conditions {
		if c.Status == metav1.ConditionTrue {
			kinds = append(kinds, c.Type)
		}
	}
	return kinds
}

func finished() observation {
	return observation{outcome: complete, endpoint: "https://a", steps: stepsIn(v1.StepReady, stepApplyMachines, stepAwaitMachines, stepApplyPlatform)}
}

func TestConditionsFollowTheRun(t *testing.T) {
	for reason, c := range map[string]struct {
		seen observation
		want []string
	}{
		v1.ReasonSucceeded:   {finished(), []string{"Ready", "InfrastructureReady", "PlatformReady", "Reachable"}},
		v1.ReasonInvalid:     {observation{failure: problem.New("bad")}, []string{"Stalled"}},
		v1.ReasonFailed:      {observation{failure: errors.New("boom"), steps: stepsIn(v1.StepFailed, stepApplyPlatform)}, []string{"Reconciling"}},
		v1.ReasonUnreachable: {observation{failure: errors.New("timed out"), unreachable: "refused"}, []string{"Reconciling"}},
		v1.ReasonSuspended:   {observation{outcome: complete, suspended: "paused"}, nil},
		// Storing the machines' objects, as a run that does not wait does, says nothing of their readiness.
		v1.ReasonProgressing: {observation{steps: stepsIn(v1.StepReady, stepApplyMachines)}, []string{"Reconciling"}},
	} {
		status := derive(c.seen, v1.WorkloadClusterStatus{})
		assert.Equal(t, reason, meta.FindStatusCondition(status.Conditions, v1.ConditionReady).Reason)
		assert.ElementsMatch(t, c.want, holding(status), reason)
	}
}

func TestCheckingAReadyClusterLeavesItsStatusAlone(t *testing.T) {
	first := finished()
	first.steps = append(first.steps, stepsIn(v1.StepReady, "migration:0001")...)
	ready := derive(first, v1.WorkloadClusterStatus{})
	assert.Equal(t, ready, derive(finished(), ready))
}

func TestUnfinishedStepsAreBoundedAndFailuresComeFirst(t *testing.T) {
	var seen observation
	for i := range 200 {
		seen.steps = append(seen.steps, v1.StepStatus{Name: fmt.Sprint("a", i), State: v1.StepPending})
	}
	seen.steps = append(seen.steps, v1.StepStatus{Name: "z", State: v1.StepFailed, Message: strings.Repeat("é", 5000)})
	status := derive(seen, v1.WorkloadClusterStatus{})
	assert.Len(t, status.Unfinished, 50)
	assert.Equal(t, "z", status.Unfinished[0].Name)
	assert.Less(t, len(status.Unfinished[0].Message), 1100)
}

func TestAProbeRestoresOnlyTheReadinessThatItTook(t *testing.T) {
	status := derive(finished(), v1.WorkloadClusterStatus{})
	setProbeResult(&status, errors.New("refused"))
	assert.NotContains(t, holding(status), "Ready")
	setProbeResult(&status, nil)
	assert.Contains(t, holding(status), "Ready")

	status = derive(observation{failure: errors.New("timed out"), unreachable: "refused", steps: stepsIn(v1.StepFailed, stepConnect)}, status)
	setProbeResult(&status, nil)
	assert.Contains(t, holding(status), "Reachable")
	assert.NotContains(t, holding(status), "Ready")
}

func TestOneStepDoesNotMakeThePlatformReady(t *testing.T) {
	failed := derive(observation{failure: errors.New("boom"), steps: stepsIn(v1.StepFailed, stepApplyPlatform)}, v1.WorkloadClusterStatus{})
	only := observation{partial: true, steps: stepsIn(v1.StepReady, stepCheckPlatform, stepApplyPlatform)}
	assert.NotContains(t, holding(derive(only, failed)), v1.ConditionPlatformReady)
}

func TestACheckThatPanicsEndsTheRun(t *testing.T) {
	withNoClient := &scope{record: &v1.WorkloadCluster{}, stored: &storedRecord{last: &v1.WorkloadCluster{}}}
	_, err := apply(t.Context(), withNoClient, &tracker{})
	assert.ErrorContains(t, err, "panic")
}

func TestProgressIsWrittenWhenStepsStandStillOrHaveLongBeenBusy(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		changed, written time.Duration
		quiet, due       bool
	}{
		"a quick run":                {changed: stillPeriod / 2, written: 3 * time.Second},
		"a wait":                     {changed: stillPeriod, written: stillPeriod, due: true},
		"a long run":                 {written: busyPeriod, due: true},
		"a check of a ready cluster": {changed: stillPeriod, written: busyPeriod, quiet: true},
	} {
		tracked := &tracker{dirty: true, quiet: c.quiet, changed: now.Add(-c.changed), written: now.Add(-c.written), waiting: map[string]time.Time{"web": now.Add(-c.changed)}}
		assert.Equal(t, c.due, tracked.due(now), name)
	}
}

func TestTheRecordsVersionCountsOnlyIfTheTemplatePassesItOn(t *testing.T) {
	for spec, want := range map[string]bool{`{version: "${KUBERNETES_VERSION}"}`: true, "{project: shop}": false} {
		template, err := catalog.Load(t.Context(), "managed.yaml", []byte(`
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c}, spec: {controlPlaneRef: {apiGroup: example.com, kind: ManagedControlPlane, name: c}}}
---
{apiVersion: example.com/v1, kind: ManagedControlPlane, metadata: {name: c}, spec: `+spec+"}"))
		require.NoError(t, err)
		record := &v1.WorkloadCluster{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Spec: v1.WorkloadClusterSpec{Template: &template.Spec.VersionedRef, KubernetesVersion: "v1.34.3"}}
		desired, err := renderMachinesOffline(t.Context(), record, template)
		require.NoError(t, err)
		assert.Equal(t, want, setsVersion(record, desired), spec)
	}
}

func TestOnlyARunThatHasEndedLeavesTheRestToOthers(t *testing.T) {
	seen := observation{steps: stepsIn(v1.StepReady, stepCheck)}
	assert.Equal(t, "1 of 1 steps are done", seen.progress())
	seen.outcome = partlyDone
	assert.Contains(t, seen.progress(), "the next apply does the rest")
}

func reasonOf(status v1.WorkloadClusterStatus) string {
	return meta.FindStatusCondition(status.Conditions, v1.ConditionReady).Reason
}

func TestAFailureStaysUntilARunSucceeds(t *testing.T) {
	failing := observation{failure: errors.New("boom"), steps: stepsIn(v1.StepFailed, stepApplyPlatform)}
	status := derive(failing, derive(failing, v1.WorkloadClusterStatus{}))
	held := finished()
	held.held = heldBack{message: "web is on hold, and not ready", broken: true}
	for _, seen := range []observation{{steps: stepsIn(v1.StepRunning, stepApplyPlatform)}, {outcome: partlyDone}, held} {
		next := derive(seen, status)
		assert.Equal(t, "2 attempts have failed; the last: boom", meta.FindStatusCondition(next.Conditions, v1.ConditionReady).Message)
		assert.Equal(t, v1.ReasonFailed, reasonOf(next))
	}
	assert.Nil(t, derive(finished(), status).Failure)

	// A new spec has not failed yet, which a rollout must be able to tell.
	record := &v1.WorkloadCluster{ObjectMeta: metav1.ObjectMeta{Generation: 3}, Status: status}
	observation{}.setStatus(&record.Status, record)
	assert.Equal(t, v1.ReasonFailed, reasonOf(record.Status))
	assert.False(t, record.HasFailed())
	failing.setStatus(&record.Status, record)
	assert.True(t, record.HasFailed())
}

func TestAnOutageOfTheAPIIsNoFailureOnceItEnds(t *testing.T) {
	status := derive(observation{failure: errors.New("timed out"), unreachable: "refused"}, v1.WorkloadClusterStatus{})
	assert.Equal(t, v1.ReasonUnreachable, reasonOf(derive(observation{}, status)))
	assert.Equal(t, v1.ReasonProgressing, reasonOf(derive(observation{endpoint: "https://a"}, status)))
}

func TestARecoveredWorkloadRestoresTheReasonThatItsOutageReplaced(t *testing.T) {
	held := finished()
	held.held.message = "web is on hold"
	for _, seen := range []observation{finished(), held, {outcome: partlyDone, steps: stepsIn(v1.StepReady, stepCheck)}} {
		status := derive(seen, v1.WorkloadClusterStatus{})
		before := reasonOf(status)
		setHealth(&status, "web is down")
		assert.Equal(t, v1.ReasonDegraded, reasonOf(status))
		assert.Equal(t, v1.ReasonDegraded, reasonOf(derive(seen, status)), "a run alone must not end it")
		setHealth(&status, "")
		assert.Equal(t, before, reasonOf(status))
	}
}

func TestHoldingTheStepThatASecretBrokeKeepsTheChangeHalted(t *testing.T) {
	pending := []v1.SecretStatus{{Name: "values", Applied: "a", Pending: "b"}}
	held := finished()
	held.secrets, held.held = pending, heldBack{message: "web is on hold, and not ready", broken: true}
	status := derive(held, v1.WorkloadClusterStatus{Secrets: pending, Conditions: []metav1.Condition{
		{Type: v1.ConditionSecretsUpToDate, Status: metav1.ConditionFalse, Reason: v1.ReasonSecretChangeFailed},
	}})
	assert.Equal(t, pending, status.Secrets)
	assert.True(t, meta.IsStatusConditionFalse(status.Conditions, v1.ConditionSecretsUpToDate))
}
