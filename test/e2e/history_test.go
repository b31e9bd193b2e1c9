package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
)

// history returns a line for each entry, with a question mark after an unverified name.
func (f *fleet) history() (lines []string) {
	var list struct{ Items []driver.HistoryEntry }
	require.NoError(f.t, json.Unmarshal([]byte(f.slipway("history", "c00", "-o", "json").stdout), &list))
	for _, e := range list.Items {
		if !e.Verified {
			e.By += "?"
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s %v %s", e.Kind, e.Outcome, e.By, e.Fields, e.Summary)))
	}
	return lines
}

// awaitLease returns once no run is under way, so that the last one has written the history.
func (f *fleet) awaitLease() {
	awaitCheck(f.t, f.admin, object.NewRef(gvr.Lease, v1.SystemNamespace, "cluster."+f.namespace+".c00"), object.Gone)
}

func TestTheHistorySaysWhoChangedWhat(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0")
	dir := f.platform.Dir(t, "2.0.0", fixture.Files{"bundles/full.yaml": fleetBundle})
	publish := []string{"platform", "publish", dir, "--registry", f.platform.Registry(t), "-o", "yaml"}
	outsideGit := f.slipway(append(publish, "--dry-run")...).stdout
	git := exec.CommandContext(t.Context(), "sh", "-c", "git init -q && git add . && "+
		"git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm first && git rev-parse --short=12 HEAD")
	git.Dir = dir
	commit, err := git.Output()
	require.NoError(t, err)
	assert.Equal(t, outsideGit, f.slipway(publish...).stdout, "the commit must not change what is published")

	admin, secret := f.admin.Username(t.Context()), func(text string) {
		f.putSecret("values", corev1.SecretTypeOpaque, map[string]string{"values.yaml": "password: " + text})
	}
	record := func(greeting string) string {
		return f.memberYAML(0, "", "valuesFrom: [{secretRef: {name: values}}], values: {greeting: "+greeting+"}")
	}
	secret("hunter2")
	f.apply(record("hello"))
	f.startOperator("--drift-interval=2s")
	f.apply(record("hi"))
	f.push(record("hey"))
	f.awaitRunning(0, "1.0.0")
	applied := f.record("c00").Status.Secrets[0].Applied
	secret("hunter3")
	await(t, f.admin, f.memberRef(0), fmt.Sprintf("%s && self.status.secrets[0].applied != %q", isReady, applied))
	f.merge(f.clients[0], appRef("1.0.0"), map[string]any{"data": map[string]any{"works": "no"}})
	await(t, f.admin, f.memberRef(0), "has(self.status.drift)")

	member := f.asTeamMember()
	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: all, approval: true}]"))
	f.awaitPhase("up", v1.RolloutAwaitingApproval)
	for _, writer := range []*object.Client{member.admin, f.admin} {
		_, err = writer.Merge(t.Context(), f.rolloutRef("up"), map[string]any{"spec": map[string]any{
			"approved": []string{"all"}, "approvedBy": map[string]string{"all": "someone-else"},
		}})
		require.True(t, apierrors.IsForbidden(err), "%v", err)
	}
	member.slipway("rollout", "approve", "up")
	f.awaitPhase("up", v1.RolloutSucceeded)
	member.slipway("hold", "c00", "app", "--reason", "a trial")
	f.slipway("unhold", "c00", "app")
	f.push(strings.NewReplacer("version: 1.0.0", "version: 2.0.0").Replace(record("hey")))
	f.awaitRunning(0, "2.0.0")
	f.apply(record("hey") + "  allow: [Downgrade]\n")
	f.awaitLease()

	memberName := "system:serviceaccount:" + f.namespace + ":member"
	want := []string{
		`First Succeeded ` + admin + ` \[\] platform \S+ 1.0.0$`,
		`Change Succeeded ` + admin + ` \[{platform.values.greeting hello hi}\]`,
		`Change Succeeded gitops\? \[{platform.values.greeting hi hey}\]`,
		`Secret Succeeded slipway\? \[{Secret values revision ` + applied + ` revision \w+}\]`,
		`Drift Succeeded system:serviceaccount:slipway-system:slipway-operator \[\] ConfigMap default/app-1.0.0: data.works$`,
		`Approval Succeeded ` + memberName + ` \[\] stage all of rollout \S+/up`,
		`Change Succeeded rollout \S+/up\? \[{platform.version 1.0.0 2.0.0}\] published from commit ` + strings.TrimSpace(string(commit)) + `$`,
		`Hold Succeeded ` + memberName + ` \[\] app: a trial`,
		`Unhold Succeeded ` + admin + ` \[\] app`,
		`Change Succeeded ` + admin + ` \[{platform.version 2.0.0 1.0.0} {allow  \["Downgrade"\]}\]`,
		`Consent Succeeded ` + admin + ` \[\] used Downgrade to go back from 2.0.0 to 1.0.0`,
	}
	got := f.history()
	t.Log(f.slipway("history", "c00").stdout)
	require.Len(t, got, len(want), strings.Join(got, "\n"))
	for i := range want {
		assert.Regexp(t, "^"+want[i], got[i])
	}
	stored, err := f.admin.Get(t.Context(), object.NewRef(gvr.ConfigMap, v1.SystemNamespace, "history."+f.namespace+".c00"))
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(stored.Object), "hunter")
}

func TestARollbackOutlastsGitUntilTheRecordChanges(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0", "2.0.0", "3.0.0")
	record := func(version, greeting string) string {
		return strings.Replace(f.memberYAML(0, "breaks: 2.0.0", "values: {greeting: "+greeting+"}"), "version: 1.0.0", "version: "+version, 1)
	}
	f.startOperator()
	f.push(record("1.0.0", "good"))
	f.awaitRunning(0, "1.0.0")
	f.awaitLease()
	nothing := f.try("", "rollback", "c00", "--yes")
	assert.Equal(t, 2, nothing.code)
	assert.Contains(t, nothing.stderr, "has not been ready with other versions or values")

	ctx, stopWatch := context.WithCancel(t.Context())
	watch := f.command(ctx, "", "list", "--watch", "-l", "breaks")
	rows, err := watch.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watch.Start())
	lines := bufio.NewScanner(rows)
	require.True(t, lines.Scan())
	assert.Contains(t, lines.Text(), "STATE")
	require.True(t, lines.Scan())
	assert.Contains(t, lines.Text(), "Ready")
	f.push(record("2.0.0", "bad"))
	for !strings.Contains(lines.Text(), "Failed") {
		require.True(t, lines.Scan())
	}
	stopWatch()
	require.Error(t, watch.Wait())

	declined := f.try("no\n", "rollback", "c00")
	t.Log(declined.stdout)
	assert.Equal(t, 2, declined.code)
	assert.Contains(t, declined.stdout, "platform.version: 2.0.0 -> 1.0.0")
	assert.Contains(t, declined.stdout, "platform.values.greeting: bad -> good")
	assert.Contains(t, declined.stdout, "- ConfigMap default/app-2.0.0")
	assert.Nil(t, f.record("c00").Spec.Assigned)

	accepted := f.try("yes\n", "rollback", "c00")
	require.Zero(t, accepted.code, accepted.stderr)
	assert.Contains(t, accepted.stdout, "c00 is ready")
	f.push(record("2.0.0", "bad"))
	assert.Contains(t, f.apply(record("2.0.0", "bad")).stderr, "A rollback overrides the record")
	assert.Equal(t, "1", f.installed())
	await(t, f.clients[0], appRef("1.0.0"), "self.data.greeting == 'good'")
	got := f.history()
	assert.Regexp(t, `^Change Failed gitops\? `, got[1])
	assert.Regexp(t, `^Rollback Succeeded `+f.admin.Username(t.Context())+` `, got[2])
	assert.Contains(t, f.slipway("rollback", "c00", "--cancel", "--dry-run").stdout, "platform.version: 1.0.0 -> 2.0.0")

	// A new version in Git ends the rollback, of the values too.
	f.push(record("3.0.0", "bad"))
	f.awaitRunning(0, "3.0.0")
	await(t, f.clients[0], appRef("3.0.0"), "self.data.greeting == 'bad'")
	f.awaitLease()
	// From a version that runs well, it goes to the one before, with no consent to a downgrade.
	f.slipway("rollback", "c00", "--yes")
	assert.Equal(t, "1", f.installed())
	f.slipway("rollback", "c00", "--cancel", "--yes")
	assert.Equal(t, "3", f.installed())
}

func TestARolloutDoesNotUndoARollback(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1()

	plan := func(target string) outcome {
		return f.try(f.rolloutYAML("up", "2.0.0", "checks: [{name: works, expression: \"self.data.works == 'true'\", object: "+target+"}]"),
			"rollout", "plan", "-f", "-")
	}
	misspelt := plan("{apiVersion: batch/v1, kind: Jobb, namespace: default, name: smoke}")
	assert.Equal(t, 2, misspelt.code)
	assert.Contains(t, misspelt.stderr, `serves no kind Jobb in batch/v1; did you mean "Job"?`)
	assert.Contains(t, plan("{apiVersion: v1, kind: ConfigMap, name: app-2.0.0}").stderr, "set object.namespace")
	for _, later := range []string{"{apiVersion: v1, kind: ConfigMap, namespace: default, name: app-2.0.0}", "{apiVersion: example.com/v1, kind: Test, name: smoke}"} {
		out := plan(later)
		assert.Zero(t, out.code, out.stderr)
		assert.Contains(t, out.stderr, "does not hold before the move")
	}

	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: all, soak: 1h}]"))
	f.awaitPhase("up", v1.RolloutSoaking)
	f.slipway("rollback", "c00", "--yes")
	f.awaitRollout("up", "it.counts.skipped == 1")
	f.awaitRunning(0, "1.0.0")
	assert.Equal(t, "1", f.installed())

	// Cancelling returns to what the rollout assigned, and not to the record's older version.
	f.slipway("rollback", "c00", "--cancel", "--yes")
	assert.Equal(t, "2", f.installed())
}

func TestARollbackThatDidNotFinishIsContinued(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0", "2.0.0")
	at := func(version, labels string) string {
		return strings.Replace(f.memberYAML(0, labels, ""), "version: 1.0.0", "version: "+version, 1)
	}
	f.apply(at("1.0.0", ""))
	f.apply(at("2.0.0", "breaks: 1.0.0"))
	assert.Equal(t, 1, f.try("", "rollback", "c00", "--yes").code)
	f.label(0, "breaks", "none")
	assert.Contains(t, f.slipway("rollback", "c00", "--yes").stderr, "continues that one")
	assert.Equal(t, "1", f.installed())
}
