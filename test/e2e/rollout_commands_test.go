package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

func TestTheCommandsRunARolloutWithNoOperator(t *testing.T) {
	f := newFleet(t, 3)
	f.publish("1.0.0", "2.0.0", "3.0.0")
	f.apply(f.memberYAML(0, "", "") + "---" + f.memberYAML(1, "", "") + "---" + f.memberYAML(2, "", ""))
	to := func(version string) []string {
		return []string{"--platform", f.platform.Name + "@" + version, "--shard", f.shard, "--soak=1s"}
	}

	written := len(harness.Writes(t, "", f.servers[0].Name))
	plan := f.slipway(append([]string{"rollout", "plan"}, to("2.0.0")...)...).stdout
	require.Regexp(t, `canary +1 +1 +1s`, plan)
	require.Regexp(t, `/c02 +rest +platform \S+ 1.0.0`, plan)
	require.Contains(t, plan, "+ ConfigMap default/app-2.0.0")
	require.Len(t, harness.Writes(t, "", f.servers[0].Name), written)
	require.Contains(t, f.slipway("rollout", "list").stderr, "no rollouts")
	require.Contains(t, f.slipway(append([]string{"rollout", "plan", "-oyaml"}, to("2.0.0")...)...).stdout, `  stage: rest
  to:
    platform:
      name: `+f.platform.Name+`
      version: 2.0.0
stages:
- approval: false
  clusters: 1
  maxConcurrent: 1
  name: canary
  soak: 1s
`)

	// The status of this cluster still says Ready, since nothing has looked.
	restart := f.stopAPI(2)
	out := f.slipway(append([]string{"rollout", "start", "second"}, to("2.0.0")...)...)
	require.Contains(t, out.stderr, "No operator is running")
	require.Contains(t, out.stdout, "Succeeded: 2 of 3 clusters done, 1 to catch up")
	restart()
	require.Equal(t, "2 2 1", f.installed())

	// A command that is interrupted leaves the rollout to the next one.
	start := f.command(t.Context(), f.rolloutYAML("third", "3.0.0", "stages: [{name: canary, upTo: 1}, {name: rest, approval: true}]"), "rollout", "start", "-f", "-")
	require.NoError(t, start.Start())
	awaitCheck(t, f.admin, f.rolloutRef("third"), object.Exists)
	f.awaitPhase("third", v1.RolloutAwaitingApproval)
	refused := f.try("", append([]string{"rollout", "start", "conflicting"}, to("2.0.0")...)...)
	require.Equal(t, 2, refused.code)
	require.Contains(t, refused.stderr, "/third holds")
	require.Contains(t, f.slipway("rollout", "resume", "second").stdout, "superseded by rollout "+f.namespace+"/third")
	require.NoError(t, start.Process.Signal(os.Interrupt))
	require.Error(t, start.Wait())
	require.Contains(t, f.slipway("rollout", "status", "third").stderr, `stands still until "slipway rollout resume third`)
	require.Regexp(t, `third +AwaitingApproval +rest +1/3`, f.slipway("rollout", "list").stdout)

	require.Contains(t, f.slipway("rollout", "approve", "third").stdout, "Succeeded: 3 of 3 clusters done")
	require.Equal(t, "3 3 3", f.installed())
	require.Contains(t, f.slipway("rollout", "abort", "third", "--rollback").stdout, "3 clusters rolled back")
	require.Equal(t, "2 2 1", f.installed())

	// An earlier success does not answer for a cluster that is not at the target now.
	again := f.try("", append([]string{"rollout", "start", "second"}, to("2.0.0")...)...)
	require.Equal(t, 2, again.code, again.stdout)
	require.Contains(t, again.stderr, "will not move "+f.namespace+"/c02")
}

func TestBlockersAreReportedBeforeAnyClusterChanges(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("0.9.0", "1.0.0")
	f.publishFiles("3.0.0", fixture.Files{"platform.yaml": `upgradeFrom: ">= 2.0.0"`})
	f.publishFiles("4.0.0", fixture.Files{"platform.yaml": "schema: {type: object, required: [domain]}"})
	f.publishFiles("5.0.0", fixture.Files{"platform.yaml": "namespaces: [elsewhere]"})
	f.publishFiles("6.0.0", fixture.Files{"platform.yaml": `kubernetes: "< 1.20"`})
	f.startAtV1()
	platform := "--platform " + f.platform.Name
	for flags, want := range map[string]string{
		platform + "@1.0.0 -l env=none":        `"env=none" matches no cluster`,
		platform + "@1.0.0 --canary ring=none": "stage canary could prove nothing",
		platform + "@2.0.0":                    "2.0.0 is not published",
		platform + "@3.0.0":                    "upgrades from >= 2.0.0",
		platform + "@4.0.0":                    "domain",
		platform + "@5.0.0":                    "limited to the namespaces elsewhere",
		platform + "@6.0.0":                    "runs on Kubernetes < 1.20",
		platform + "@0.9.0":                    "add Downgrade",
		"--kubernetes-version v1.34.3":         "sets no version of the kind",
	} {
		out := f.try("", append([]string{"rollout", "start", "--shard", f.shard}, strings.Fields(flags)...)...)
		require.Equal(t, 2, out.code, "%s: %s", flags, out.stderr)
		require.Contains(t, out.stderr, want)
	}
	stored, err := f.admin.List(t.Context(), gvr.Rollout, f.namespace, "")
	require.NoError(t, err)
	require.Empty(t, stored)

	// Under GitOps the rollout may arrive before its platform. It then waits for its window.
	later := time.Now().UTC().Add(48 * time.Hour)
	f.push(f.rolloutYAML("up", "2.0.0", fmt.Sprintf(`stages: [{name: all}], windows: [{cron: "0 0 %d %d *", duration: 1h}]`, later.Day(), later.Month())))
	require.Contains(t, f.awaitPhase("up", v1.RolloutBlocked).Status.Message, "not published")
	f.publish("2.0.0")
	require.Contains(t, f.awaitPhase("up", v1.RolloutWaiting).Status.Message, later.Format(time.DateOnly)+"T00:00:00Z")
	f.requireUntouched(0)
	f.push(f.rolloutYAML("up", "2.0.0", `stages: [{name: all}], windows: [{cron: "* * * * *", duration: 1h}]`))
	f.awaitPhase("up", v1.RolloutSucceeded)
}

// One rollout that the operator could not decode would stop its watch of them all.
func TestTheAPIServerRefusesBadRollouts(t *testing.T) {
	f := newFleet(t, 0)
	f.push(f.rolloutYAML("up", "2.0.0", "stages: [{name: all}]"))
	for _, test := range []struct{ name, version, spec, want string }{
		{"new", "2.0.0", "timeout: 9999999999h", "spec.timeout"},
		{"new", "2.0.0", "timeout: 3d", "spec.timeout"},
		{"new", "2.0.0", "maxFailures: 99999999999", "maxFailures"},
		{"new", "2.0.0", "stages: [{name: a, soak: -1s}]", "soak"},
		{"new", "2.0.0", "stages: [{name: a, upTo: 99999999999}]", "must be a count"},
		{"new", "2.0.0", "stages: [{name: a, maxConcurrent: 0%}]", "maxConcurrent"},
		{"new", "2.0.0", "windows: [{cron: '* * * * *', duration: soon}]", "duration"},
		{"up", "3.0.0", "stages: [{name: all}]", "to cannot change"},
		{"up", "2.0.0", "stages: [{name: other}]", "stages cannot change"},
		{"up", "2.0.0", "", "stages cannot change"},
	} {
		require.ErrorContains(t, forceApply(t.Context(), f.admin, f.parse(f.rolloutYAML(test.name, test.version, test.spec))), test.want, test.spec)
	}
}
