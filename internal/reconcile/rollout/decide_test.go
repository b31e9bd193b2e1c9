package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func stage(name string, maxConcurrent int, soak time.Duration) Stage {
	return Stage{Name: name, MaxConcurrent: maxConcurrent, Soak: metav1.Duration{Duration: soak}}
}

// canaryAndRest starts a rollout of one cluster that soaks for an hour, and then of three more, two at a time.
func canaryAndRest(t *testing.T, spec v1.RolloutSpec) *simulation {
	sim := simulate(t, spec, []Stage{stage("canary", 1, time.Hour), stage("rest", 2, 0)}, 1, 3)
	sim.runUntilIdle()
	sim.expect(v1.RolloutProgressing, ">...")
	return sim
}

func pastCanary(t *testing.T, spec v1.RolloutSpec) *simulation {
	sim := canaryAndRest(t, spec)
	sim.arrive(0)
	sim.wait(time.Hour)
	sim.expect(v1.RolloutProgressing, "D>>.")
	return sim
}

func TestHealthAtTheOldVersionNeverCounts(t *testing.T) {
	sim := canaryAndRest(t, v1.RolloutSpec{})
	sim.become(ready, 0)
	sim.wait(defaultTimeout - time.Second)
	sim.expect(v1.RolloutProgressing, ">...")
	require.Equal(t, sim.now.Add(time.Second), sim.last.requeueAt)

	sim.wait(time.Second)
	require.Equal(t, "not ready after 30m0s: it still runs platform base 1.0.0", sim.state.Clusters[0].Failure)
}

func TestASoakKeepsItsClockAcrossARestartAndEndsWithACheck(t *testing.T) {
	sim := canaryAndRest(t, v1.RolloutSpec{})
	sim.arrive(0)
	sim.wait(59 * time.Minute)
	sim.restart()
	sim.runUntilIdle()
	sim.expect(v1.RolloutSoaking, "u...")

	sim.now = sim.now.Add(time.Minute)
	sim.decide()
	sim.expect(v1.RolloutSoaking, "u...")
	require.Equal(t, []int{0}, sim.last.check)
	sim.runUntilIdle()
	sim.expect(v1.RolloutProgressing, "D>>.")
}

func TestTimeWithNoRunnerCountsTowardsNoTimeout(t *testing.T) {
	sim := canaryAndRest(t, v1.RolloutSpec{})
	sim.now = sim.now.Add(24 * time.Hour)
	sim.restart()
	sim.runUntilIdle()
	sim.expect(v1.RolloutProgressing, ">...")
}

func TestWhatHappensInASoak(t *testing.T) {
	dip := func(sim *simulation) {
		sim.become(progressing, 0)
		sim.wait(time.Second)
		sim.arrive(0)
	}
	for name, test := range map[string]struct {
		happens func(*simulation)
		states  string
	}{
		"a step fails":               {func(sim *simulation) { sim.become(failed, 0) }, "<..."},
		"a check fails":              {func(sim *simulation) { sim.answerCheck(0, "no"); sim.runUntilIdle() }, "<..."},
		"the cluster goes offline":   {func(sim *simulation) { sim.become(offline, 0); sim.wait(soakGrace) }, "<..."},
		"a repair restarts the soak": {func(sim *simulation) { dip(sim); sim.wait(59 * time.Minute) }, "u..."},
		"it keeps needing repair":    {func(sim *simulation) { dip(sim); dip(sim); sim.become(progressing, 0) }, "<..."},
		"its owner scales it": {func(sim *simulation) {
			sim.seen[0].generation++
			sim.become(progressing, 0)
			sim.wait(10 * time.Minute)
		}, "u..."},
		"its record is deleted": {func(sim *simulation) { sim.seen[0].skipReason = "gone"; sim.runUntilIdle() }, "-..."},
	} {
		t.Run(name, func(t *testing.T) {
			sim := canaryAndRest(t, v1.RolloutSpec{})
			sim.arrive(0)
			sim.wait(30 * time.Minute)
			test.happens(sim)
			sim.expect(map[byte]v1.RolloutPhase{'<': v1.RolloutRollingBack, 'u': v1.RolloutSoaking, '-': v1.RolloutHalted}[test.states[0]], test.states)
		})
	}
}

func TestAClusterThatSoakedLongAgoGetsTheTimeoutToConfirmItsHealth(t *testing.T) {
	inconclusive := func(f *clusterCache, now time.Time) {
		done := &task{taskID: taskID{checking, 0}, result: checkResult{began: now, ended: now}}
		(&tasks{running: map[taskID]*task{done.taskID: done}}).collect(done, f)
	}
	for name, unconfirm := range map[string]func(*clusterCache, time.Time){
		"a check is inconclusive": inconclusive,
		"the checks are edited":   (*clusterCache).resetHealth,
	} {
		t.Run(name, func(t *testing.T) {
			sim := canaryAndRest(t, v1.RolloutSpec{})
			sim.spec.Paused = true
			sim.arrive(0)
			sim.wait(time.Hour)
			sim.wait(2 * defaultTimeout)
			known := &clusterCache{clusters: []cachedCluster{{health: sim.seen[0].health}}}
			after := func(d time.Duration, happens func(*clusterCache, time.Time)) {
				sim.now = sim.now.Add(d)
				happens(known, sim.now)
				sim.seen[0].health = known.clusters[0].health
				sim.decide()
			}
			after(0, unconfirm)
			sim.expect(v1.RolloutPaused, "u...")
			after(defaultTimeout-time.Second, inconclusive)
			sim.expect(v1.RolloutPaused, "u...")
			after(time.Second, inconclusive)
			sim.expect(v1.RolloutPaused, "F...")
		})
	}
}

func TestOnFailureSaysWhatGoesBack(t *testing.T) {
	sim := pastCanary(t, v1.RolloutSpec{OnFailure: v1.RollbackStage})
	sim.become(failed, 1)
	sim.expect(v1.RolloutRollingBack, "D<<.")
	sim.arrive(1, 2)
	sim.expect(v1.RolloutRolledBack, "Dbb.")

	sim = pastCanary(t, v1.RolloutSpec{OnFailure: v1.RollbackAll})
	sim.become(failed, 1)
	sim.arrive(2)
	sim.expect(v1.RolloutRollingBack, "D<b.")
	sim.arrive(1)
	sim.arrive(0)
	sim.expect(v1.RolloutRolledBack, "bbb.")

	sim = pastCanary(t, v1.RolloutSpec{OnFailure: v1.Halt})
	sim.become(failed, 1)
	sim.arrive(2)
	sim.expect(v1.RolloutHalted, "DFu.")
	require.False(t, sim.last.working)
}

func TestAClusterThatCannotGoBackHaltsTheRollout(t *testing.T) {
	sim := pastCanary(t, v1.RolloutSpec{})
	sim.state.Clusters[1].NoRollback = "migration 0002 has no down"
	sim.become(failed, 1)
	sim.arrive(2)
	sim.expect(v1.RolloutHalted, "D!b.")
	require.Contains(t, sim.last.message, "fleet/c1: cannot go back: migration 0002 has no down")
}

func TestAnOfflineClusterDoesNotHoldUpARollback(t *testing.T) {
	sim := simulate(t, v1.RolloutSpec{}, []Stage{stage("all", 1, 0)}, 2)
	sim.runUntilIdle()
	sim.arrive(0)
	sim.arrive(1)
	sim.become(offline, 1)
	sim.spec.Abort = v1.AbortRollback
	sim.runUntilIdle()
	sim.expect(v1.RolloutRollingBack, "D<")
	sim.wait(soakGrace)
	sim.expect(v1.RolloutRollingBack, "<!")
	require.Equal(t, platformAt("1.0.0"), sim.seen[1].target)
}

func TestDeferredClusters(t *testing.T) {
	succeeded := func(t *testing.T, spec v1.RolloutSpec) *simulation {
		sim := simulate(t, spec, []Stage{stage("all", 5, 0)}, 4)
		sim.seen[1].condition, sim.seen[2].condition, sim.seen[3].condition = offline, suspended, failed
		sim.runUntilIdle()
		sim.arrive(0)
		sim.expect(v1.RolloutSucceeded, "Dzzz")
		require.True(t, sim.last.catchUpLeft)
		return sim
	}
	t.Run("catch up", func(t *testing.T) {
		sim := succeeded(t, v1.RolloutSpec{})
		sim.become(ready, 1, 2, 3)
		sim.wait(probeTTL)
		sim.arrive(1, 2, 3)
		sim.expect(v1.RolloutSucceeded, "DDDD")
		require.False(t, sim.last.working || sim.last.catchUpLeft)
	})
	t.Run("are waited for between their answer and their status", func(t *testing.T) {
		sim := succeeded(t, v1.RolloutSpec{})
		require.False(t, sim.last.working)
		sim.seen[1].probe = checkResult{began: sim.now, ended: sim.now, passed: true}
		sim.decide()
		require.True(t, sim.last.working)
	})
	t.Run("stay behind after an abort", func(t *testing.T) {
		sim := succeeded(t, v1.RolloutSpec{})
		sim.spec.Abort = v1.AbortHalt
		sim.runUntilIdle()
		sim.spec.Abort = ""
		sim.become(ready, 2)
		sim.expect(v1.RolloutAborted, "Dzzz")
	})
	t.Run("take nobody else back when they fail late", func(t *testing.T) {
		sim := succeeded(t, v1.RolloutSpec{OnFailure: v1.RollbackAll})
		sim.become(ready, 2)
		sim.become(failed, 2)
		sim.arrive(2)
		sim.expect(v1.RolloutHalted, "Dzbz")
	})
	t.Run("include the unhealthy only on request", func(t *testing.T) {
		sim := succeeded(t, v1.RolloutSpec{})
		sim.spec.IncludeUnhealthy = true
		sim.runUntilIdle()
		sim.expect(v1.RolloutSucceeded, "Dzz>")
	})
}

func TestAStageThatProvedNothingDoesNotPass(t *testing.T) {
	sim := simulate(t, v1.RolloutSpec{}, []Stage{stage("canary", 1, 0), stage("rest", 1, 0)}, 1, 1)
	sim.become(offline, 0)
	sim.wait(100 * time.Hour)
	sim.expect(v1.RolloutWaiting, "z.")

	sim = canaryAndRest(t, v1.RolloutSpec{MaxFailures: 3})
	sim.become(failed, 0)
	sim.expect(v1.RolloutRollingBack, "<...")
}

func TestPauseApprovalAndWindowsEachDelayAStart(t *testing.T) {
	sim := simulate(t, v1.RolloutSpec{Paused: true}, []Stage{{Name: "all", MaxConcurrent: 1, Approval: true}}, 1)
	sim.opens = sim.now.Add(time.Hour)
	sim.runUntilIdle()
	sim.expect(v1.RolloutPaused, ".")
	sim.spec.Paused = false
	sim.runUntilIdle()
	sim.expect(v1.RolloutAwaitingApproval, ".")
	sim.spec.Approved = []string{"all"}
	sim.runUntilIdle()
	sim.expect(v1.RolloutWaiting, ".")
	require.Equal(t, sim.opens, sim.last.requeueAt)
	sim.wait(time.Hour)
	sim.expect(v1.RolloutProgressing, ">")
}

func TestAVersionThatTheOwnerSetIsNotTakenBack(t *testing.T) {
	sim := canaryAndRest(t, v1.RolloutSpec{})
	sim.seen[1].target = platformAt("2.0.0")
	sim.arrive(0, 1)
	sim.wait(time.Hour)
	sim.become(failed, 2)
	sim.arrive(2, 3)
	require.Equal(t, v1.RolloutRolledBack, sim.last.phase)
	require.Equal(t, platformAt("2.0.0"), sim.seen[1].target)
}

func TestAFailingRollbackStopsBeforeItReachesTheWholeFleet(t *testing.T) {
	goingBack := func(t *testing.T) *simulation {
		sim := simulate(t, v1.RolloutSpec{}, []Stage{stage("all", 1, 0)}, 4)
		sim.runUntilIdle()
		for i := range 4 {
			sim.arrive(i)
		}
		sim.spec.Abort = v1.AbortRollback
		sim.runUntilIdle()
		sim.expect(v1.RolloutRollingBack, "DDD<")
		return sim
	}
	t.Run("until the budget is raised", func(t *testing.T) {
		sim := goingBack(t)
		sim.become(failed, 3)
		sim.restart()
		sim.wait(defaultTimeout)
		sim.expect(v1.RolloutAborted, "DDD!")
		require.Contains(t, sim.last.message, "leaves 3 clusters at the target until maxFailures is raised")

		sim.spec.MaxFailures = 1
		sim.runUntilIdle()
		sim.expect(v1.RolloutRollingBack, "DD<!")
	})
	t.Run("unless as many have come back", func(t *testing.T) {
		sim := goingBack(t)
		sim.arrive(3)
		sim.become(invalid, 2)
		sim.expect(v1.RolloutRollingBack, "D<!b")
	})
	t.Run("and a record that cannot be written is not counted", func(t *testing.T) {
		sim := goingBack(t)
		sim.seen[3].writeError = "its record could not be written"
		sim.runUntilIdle()
		sim.expect(v1.RolloutRollingBack, "DD<!")
	})
	t.Run("and a cluster that was broken already is not counted", func(t *testing.T) {
		sim := pastCanary(t, v1.RolloutSpec{OnFailure: v1.RollbackAll})
		sim.become(failed, 1, 2)
		sim.wait(defaultTimeout)
		sim.expect(v1.RolloutRollingBack, "<!!.")
	})
}

func TestAMoveThatWasNeverWrittenIsNotMadeAfterAnAbort(t *testing.T) {
	for _, abort := range []v1.AbortMode{v1.AbortHalt, v1.AbortRollback} {
		sim := simulate(t, v1.RolloutSpec{}, []Stage{stage("all", 1, 0)}, 1)
		sim.state.Clusters[0].NoRollback = "Kubernetes cannot be downgraded"
		sim.answerProbe(0)
		sim.decide()
		sim.expect(v1.RolloutProgressing, ">")

		sim.restart()
		sim.spec.Abort = abort
		sim.runUntilIdle()
		sim.expect(v1.RolloutAborted, ".")
		require.Equal(t, platformAt("1.0.0"), sim.seen[0].target)
	}
}

// awaitingApproval returns a rollout whose canary has passed, and whose second stage needs approval.
func awaitingApproval(t *testing.T, spec v1.RolloutSpec) *simulation {
	rest := stage("rest", 1, 0)
	rest.Approval = true
	sim := simulate(t, spec, []Stage{stage("canary", 1, 0), rest}, 1, 1)
	sim.runUntilIdle()
	sim.arrive(0)
	sim.expect(v1.RolloutAwaitingApproval, "D.")
	return sim
}

func TestACanaryThatFailsAfterItsStageStopsTheRollout(t *testing.T) {
	for _, budget := range []int32{0, 1} {
		sim := awaitingApproval(t, v1.RolloutSpec{MaxFailures: budget})
		sim.spec.Approved = []string{"rest"}
		sim.become(failed, 0)
		sim.expect(v1.RolloutRollingBack, "<.")
	}

	sim := awaitingApproval(t, v1.RolloutSpec{Checks: make([]v1.Check, 1)})
	sim.seen[0].health.failure, sim.seen[0].health.began = "it is false", time.Time{}
	sim.wait(maxCheckInterval)
	sim.expect(v1.RolloutRollingBack, "<.")
}

func TestACanaryThatIsOnlyOfflineHoldsNothingUp(t *testing.T) {
	sim := awaitingApproval(t, v1.RolloutSpec{})
	sim.spec.Approved = []string{"rest"}
	sim.become(offline, 0)
	sim.arrive(1)
	sim.expect(v1.RolloutSucceeded, "DD")
}

func TestARecordThatLosesItsAssignmentGetsItAgain(t *testing.T) {
	replace := func(sim *simulation) {
		o := &sim.seen[0]
		o.target, o.unassigned, o.condition, o.generation = platformAt("1.0.0"), true, invalid, o.generation+1
	}
	sim := awaitingApproval(t, v1.RolloutSpec{})
	sim.spec.Approved = []string{"rest"}
	replace(sim)
	sim.runUntilIdle()
	sim.expect(v1.RolloutWaiting, "D.")
	require.Equal(t, platformAt("2.0.0"), sim.seen[0].target)
	sim.arrive(0)
	sim.arrive(1)
	sim.expect(v1.RolloutSucceeded, "DD")

	replace(sim)
	sim.spec.Abort = v1.AbortRollback
	sim.runUntilIdle()
	sim.arrive(1)
	require.False(t, sim.seen[0].unassigned, "without an assignment, the record may not downgrade")
	sim.arrive(0)
	sim.expect(v1.RolloutAborted, "bb")
}

func TestAClusterThatWaitsWithASecretIsDeferred(t *testing.T) {
	sim := simulate(t, v1.RolloutSpec{}, []Stage{stage("all", 2, 0)}, 2)
	sim.seen[0].secretWait = "the change to Secret shared failed on c9"
	sim.runUntilIdle()
	sim.expect(v1.RolloutProgressing, "z>")
}

func TestWhenARolloutSucceedsWithoutItsDeferredClusters(t *testing.T) {
	for name, test := range map[string]struct {
		channel   *v1.RolloutChannel
		sizes     []int
		condition condition
		phase     v1.RolloutPhase
		states    string
	}{
		"they are offline":                     {nil, []int{1, 1, 1}, offline, v1.RolloutSucceeded, "Dz."},
		"they are only applying an edit":       {nil, []int{1, 1, 1}, progressing, v1.RolloutWaiting, "Dz."},
		"a channel would skip a stage":         {&v1.RolloutChannel{}, []int{1, 1, 1}, offline, v1.RolloutWaiting, "Dz."},
		"a channel has reached its last stage": {&v1.RolloutChannel{}, []int{1, 2, 0}, offline, v1.RolloutSucceeded, "D--"},
	} {
		t.Run(name, func(t *testing.T) {
			sim := simulate(t, v1.RolloutSpec{Channel: test.channel}, []Stage{stage("canary", 1, 0), stage("eu", 1, 0), stage("us", 1, 0)}, test.sizes...)
			sim.become(test.condition, 1, 2)
			sim.arrive(0)
			sim.expect(test.phase, test.states)
			if test.channel == nil {
				sim.become(ready, 2)
				require.Equal(t, v1.MovePending, sim.state.Clusters[2].State, "the stages keep their order")
			}
		})
	}
}

func TestAnInconclusiveCheckNeitherPassesNorFailsACluster(t *testing.T) {
	sim := canaryAndRest(t, v1.RolloutSpec{})
	sim.arrive(0)
	after := func(d time.Duration, result checkResult) {
		sim.now = sim.now.Add(d)
		sim.decide()
		result.began, result.ended = sim.now, sim.now
		sim.seen[0].health = result.replacing(sim.seen[0].health, sim.now)
		sim.decide()
	}
	for range 48 {
		after(time.Hour, checkResult{inconclusive: "no data"})
		sim.expect(v1.RolloutWaiting, "u...")
	}
	require.Equal(t, "stage canary waits for fleet/c0: no data", sim.last.message)

	after(time.Minute, checkResult{}) // The cluster does not answer once, and gets the whole timeout from then.
	sim.expect(v1.RolloutSoaking, "u...")
	after(time.Minute, checkResult{passed: true})
	sim.expect(v1.RolloutProgressing, "D...")
}
