package release_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// kill starts an Apply and cuts its connection once a revision is pending, as
// the death of the process would.
func (b bench) kill(r release.Release, pending string) {
	b.T.Helper()
	client, ended := b.Connect(), make(chan error)
	go func() { ended <- release.New(client, release.Options{Owner: owner}).Apply(b.T.Context(), r) }()
	b.AwaitRevision(pending)
	require.Eventually(b.T, func() bool { return b.Find(gvr.ConfigMap, "reached") != nil && b.Find(gvr.Deployment, "app") != nil }, releasetest.Timeout, 50*time.Millisecond)
	client.Close()
	require.Error(b.T, <-ended)
	require.Contains(b.T, b.History(), pending)
}

func TestStalePendingInstallIsCleared(t *testing.T) {
	b := newBench(t)
	hook := releasetest.Hook("after-install", "post-install", "good")
	b.kill(b.Release(values{"tag": "broken", "extra": []string{hook, releasetest.ConfigMap("reached")}}), "1 pending-install")
	uid := b.Field(gvr.Deployment, "app", "metadata.uid")

	reasons, err := b.reconcile(b.Release(values{"extra": []string{hook}}, "install: {remediation: {retries: 3}}"))
	require.NoError(t, err)
	assert.Equal(t, []string{"PendingRelease", "InstallSucceeded"}, reasons)
	assert.Equal(t, []string{"1 failed", "2 deployed"}, b.History())
	assert.Equal(t, uid, b.Field(gvr.Deployment, "app", "metadata.uid"), "it was uninstalled")
	assert.NotNil(t, b.Find(gvr.Job, "after-install"), "the install hook never ran")
	assert.Nil(t, b.Find(gvr.ConfigMap, "reached"), "an object of the killed revision was left")
}

func TestStalePendingUpgradeIsCleared(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	pods := b.Pods()
	b.kill(b.Release(values{"tag": "broken", "extra": []string{releasetest.ConfigMap("reached")}}), "2 pending-upgrade")

	reasons, err := b.reconcile(b.Release(nil))
	require.NoError(t, err)
	assert.Equal(t, []string{"PendingRelease", "UpgradeSucceeded"}, reasons)
	assert.Equal(t, []string{"1 superseded", "2 failed", "3 deployed"}, b.History())
	assert.Subset(t, b.Pods(), pods)
	assert.Nil(t, b.Find(gvr.ConfigMap, "reached"))
}

func TestLivePendingReleaseIsRespected(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	helm := b.HelmCommand("upgrade", "app", "app.tgz", "--set", "tag=broken", "--wait")
	require.NoError(t, helm.Start())
	require.Eventually(t, func() bool { return b.Field(gvr.Deployment, "app", "metadata.generation") == int64(2) }, releasetest.Timeout, 50*time.Millisecond)

	// The broken image holds Helm's upgrade until the engine says that it waits for it.
	fixImage := sync.OnceFunc(func() {
		b.Edit(gvr.Deployment, "app", "spec: {template: {spec: {containers: [{name: app, image: 'app:good'}]}}}")
	})
	err := b.engine().Apply(object.WithReporter(t.Context(), func(_ context.Context, state string) {
		if strings.Contains(state, "another Helm operation is in progress") {
			fixImage()
		}
	}), b.Release(message("ours")))
	require.NoError(t, err)
	require.NoError(t, helm.Wait())
	assert.Equal(t, []string{"InstallSucceeded", "UpgradeSucceeded"}, b.reasons())
	assert.Equal(t, []string{"1 superseded", "2 superseded", "3 deployed"}, b.History())
}

func TestADeadHelmCommandIsClearedAfterTheTimeout(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	helm := b.HelmCommand("upgrade", "app", "app.tgz", "--set", "tag=broken", "--wait")
	require.NoError(t, helm.Start())
	b.AwaitRevision("2 pending-upgrade")
	require.NoError(t, helm.Process.Kill())
	require.Error(t, helm.Wait())

	reasons, err := b.reconcile(b.Release(nil, "upgrade: {timeout: 2s, disableWait: true}"))
	require.NoError(t, err)
	assert.Equal(t, []string{"PendingRelease", "UpgradeSucceeded"}, reasons)
}

func TestACancelledApplyLeavesNothingPending(t *testing.T) {
	b := newBench(t)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- b.engine().Apply(ctx, b.Release(values{"tag": "broken"}, "install: {remediation: {retries: -1}}"))
	}()
	b.AwaitRevision("1 pending-install")
	require.Eventually(t, func() bool { return b.Find(gvr.Deployment, "app") != nil }, releasetest.Timeout, 50*time.Millisecond)
	cancel()
	assert.ErrorIs(t, <-ended, context.Canceled)
	assert.Equal(t, []string{"1 failed"}, b.History())
}

func TestAFailedUpgradeIsRolledBackAndRetried(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(message("one")))
	reasons, err := b.reconcile(b.Release(values{"tag": "broken"}, "upgrade: {timeout: 1s, remediation: {retries: 1}}"))
	assert.Equal(t, []string{"UpgradeFailed", "RollbackSucceeded", "UpgradeFailed", "RollbackSucceeded"}, reasons)
	assert.ErrorContains(t, err, "timed out waiting for Deployment "+b.Namespace+"/app")
	assert.ErrorContains(t, err, "rollback succeeded")
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, "one", b.Said())

	b.Requests()
	b.apply(b.Release(message("one")))
	assert.Empty(t, b.Writes(), "the rollback is not known for what it restored")
}

func TestUnlimitedRetriesEndInAnError(t *testing.T) {
	b := newBench(t)
	reasons, err := b.reconcile(b.Release(values{"tag": "broken"}, "install: {timeout: 1s, remediation: {retries: -1}}"))
	assert.ErrorContains(t, err, "install failed: timed out")
	assert.Equal(t, []string{"InstallFailed"}, reasons)

	// A hook is not tried beforehand, so this fails only once the revision is stored.
	refused := values{"extra": []string{"{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name, annotations: {helm.sh/hook: pre-install}}}"}}
	reasons, err = b.reconcile(b.Release(refused, "install: {strategy: {name: RetryOnFailure, retryInterval: 10ms}}"))
	assert.ErrorContains(t, err, "Not_A_Name")
	assert.Len(t, reasons, 4)

	b.apply(b.Release(nil))
}

func TestAFailedHookFailsTheInstallAtOnceAndItIsUninstalled(t *testing.T) {
	b := newBench(t)
	reasons, err := b.reconcile(b.Release(values{"extra": []string{releasetest.Hook("check", "post-install", "broken")}},
		"install: {remediation: {remediateLastFailure: true}}"))
	assert.ErrorContains(t, err, "Job "+b.Namespace+"/check: failed")
	assert.Equal(t, []string{"InstallFailed", "UninstallSucceeded"}, reasons)
	assert.Nil(t, b.Find(gvr.Deployment, "app"))

	b.apply(b.Release(values{"extra": []string{releasetest.Hook("check", "post-install", "good")}}))
	assert.EqualValues(t, 1, b.Field(gvr.Job, "check", "status.succeeded"))
}

func TestHelmTests(t *testing.T) {
	b := newBench(t)
	with := func(tag string) values {
		return values{"data": values{"message": tag}, "extra": []string{releasetest.Hook("test", "test", tag), releasetest.Hook("skipped", "test", "broken")}}
	}
	const tested = "test: {enable: true, filters: [{name: skipped, exclude: true}]}"
	reasons, err := b.reconcile(b.Release(with("good"), tested))
	require.NoError(t, err)
	assert.Equal(t, []string{"InstallSucceeded", "TestSucceeded"}, reasons)
	assert.Empty(t, b.plan(b.Release(with("good"), tested)))

	reasons, err = b.reconcile(b.Release(with("broken"), tested, "upgrade: {remediation: {remediateLastFailure: true}}"))
	assert.ErrorContains(t, err, "test failed")
	assert.Equal(t, []string{"UpgradeSucceeded", "TestFailed", "RollbackSucceeded"}, reasons)
	assert.Equal(t, "good", b.Said())

	lenient := b.Release(with("broken"), "test: {enable: true, ignoreFailures: true}")
	reasons, err = b.reconcile(lenient)
	require.NoError(t, err)
	assert.Equal(t, []string{"UpgradeSucceeded", "TestFailed"}, reasons)
	assert.Empty(t, b.plan(lenient))
}

func TestHealthExpressions(t *testing.T) {
	b := newBench(t)
	const rule = `healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "data.message == 'well'", failed: "data.message == 'ill'"}]`
	assert.ErrorContains(t, b.engine().Apply(t.Context(), b.Release(message("ill"), rule)), "failed: data.message == 'ill'")
	b.apply(b.Release(message("well"), rule))
}

func TestAnUnchangedReleaseMustStillBeHealthy(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	b.Edit(gvr.Deployment, "app", "spec: {template: {spec: {containers: [{name: app, image: 'app:broken'}]}}}")
	err := b.engine().Apply(t.Context(), b.Release(nil, "driftDetection: {mode: disabled}", "upgrade: {timeout: 1s}"))
	assert.ErrorContains(t, err, "timed out waiting for Deployment")
}

func TestATimeoutSaysWhyThePodsDoNotRun(t *testing.T) {
	b := newBench(t)
	var shown atomic.Bool
	ctx, stop := context.WithTimeout(t.Context(), releasetest.Timeout)
	defer stop()
	err := b.engine().Apply(object.WithReporter(ctx, func(_ context.Context, state string) {
		if strings.Contains(state, "CrashLoopBackOff") {
			shown.Store(true)
			stop()
		}
	}), b.Release(values{"tag": "broken"}))
	assert.Regexp(t, `Deployment \S+/app: .*; pod app-\S+: container app, image app:broken: CrashLoopBackOff`, err)
	assert.True(t, shown.Load(), "it was not shown during the wait")
}

func TestARemediationKeepsWhatTheReleaseOnlyTookOver(t *testing.T) {
	b := newBench(t)
	b.Create(releasetest.ConfigMap("theirs"))
	b.Create(releasetest.ConfigMap("later"))
	b.Age()
	failing := func(event, name string) values {
		return values{"extra": []string{releasetest.ConfigMap(name), releasetest.ConfigMap("new"), releasetest.Hook("hook", event, "broken")}}
	}

	reasons, err := b.reconcile(b.Release(failing("post-install", "theirs"), "install: {remediation: {remediateLastFailure: true}}"), adopt)
	require.Error(t, err)
	require.Equal(t, []string{"InstallFailed", "UninstallSucceeded"}, reasons)
	assert.NotNil(t, b.Find(gvr.ConfigMap, "theirs"))
	assert.Nil(t, b.Find(gvr.ConfigMap, "new"))

	b.apply(b.Release(nil))
	reasons, err = b.reconcile(b.Release(failing("post-upgrade", "later"), "upgrade: {remediation: {remediateLastFailure: true}}"), adopt)
	require.Error(t, err)
	require.Equal(t, []string{"UpgradeFailed", "RollbackSucceeded"}, reasons)
	assert.NotNil(t, b.Find(gvr.ConfigMap, "later"))
	assert.Nil(t, b.Find(gvr.ConfigMap, "new"))
}

func TestAReleaseIsNotReplacedByOneThatCannotBeInstalled(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	b.Chart = b.Repo.Add(t, "other", "1.0.0", releasetest.App(map[string]string{"templates/bad.yaml": `{{ fail "no lookup helps" }}`}))
	require.NoError(t, b.engine().Check(t.Context(), b.Release(nil)), "a chart that looks at the cluster may render once earlier steps have run")
	assert.ErrorContains(t, b.engine().Apply(t.Context(), b.Release(nil)), "no lookup helps")

	b.Chart = b.Repo.Add(t, "third", "1.0.0", releasetest.App(nil))
	assert.ErrorContains(t, b.engine(otherRecord, adopt).Apply(t.Context(), b.Release(nil)), "taking it over would uninstall it")
	assert.Equal(t, []string{"1 deployed"}, b.History())
}

func TestARemediationThatKeepsHistoryKeepsWhatWasTakenOver(t *testing.T) {
	b := newBench(t)
	b.Create(releasetest.ConfigMap("theirs"))
	b.Age()
	failing := values{"extra": []string{releasetest.ConfigMap("theirs"), releasetest.Hook("hook", "post-install", "broken")}}

	reasons, err := b.reconcile(b.Release(failing, "install: {remediation: {retries: 1, remediateLastFailure: true}}", "uninstall: {keepHistory: true}"), adopt)
	require.Error(t, err)
	require.Equal(t, []string{"InstallFailed", "UninstallSucceeded", "InstallFailed", "UninstallSucceeded"}, reasons)
	assert.NotNil(t, b.Find(gvr.ConfigMap, "theirs"))
}

func TestAnotherRecordsReleaseIsNotAdoptedIntoAnotherNamespace(t *testing.T) {
	b := newBench(t)
	b.apply(b.Release(nil))
	moved := b.Release(nil, "targetNamespace: elsewhere")
	assert.ErrorContains(t, b.engine(otherRecord, adopt).Apply(t.Context(), moved), "taking it over would uninstall it")
	assert.Equal(t, []string{"1 deployed"}, b.History())
}
