package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// A life is one way to take a cluster through its phases.
type life struct {
	name   string
	phases []phase
	// begin prepares a scenario, and returns the function that takes it through a phase.
	begin func(*scenario) func(phase, *sweep)
	// shows has parts of the state after a phase, and writesTo parts of its kill points' targets.
	// They fail a life that has bypassed what it is meant to test.
	shows, writesTo map[phase][]string
}

var rollBack, deleteChannel = phase{"roll back", "3.0.0"}, phase{name: "delete the channel"}

var (
	fluxShows = map[phase][]string{
		create:  {"HelmRelease old: ready true", "version:one"},
		upgrade: {"HelmRelease lb: ready true", "version:two"},
	}
	fluxWritesTo = map[phase][]string{create: {"/clusters/shop", "/helmreleases/old"}, upgrade: {"/helmreleases/lb"}, remove: {"/helmreleases/lb", "/clusters/shop"}}
)

var lives = []life{
	{
		name: "the operator with a channel and a tunnel", phases: []phase{create, upgrade, rollBack, remove, deleteChannel}, begin: followChannel,
		shows: map[phase][]string{
			create:   {"channel is Succeeded at 1.0.0", "release old is deployed", "agent Secret has", "example.com/slipway:1"},
			upgrade:  {"rollout to 2.0.0 is Succeeded", "channel has stored 2.0.0 after 1 rollouts", "version:two", "example.com/slipway:2"},
			rollBack: {"rollout to 3.0.0 is RolledBack", "channel has stored 2.0.0 after 2 rollouts", "version:two"},
			remove:   {"release lb is deployed"},
		},
		writesTo: map[phase][]string{
			create:        {"/secrets/slipway-gateway", "/secrets/shop-slipway-agent", "/secrets/slipway-agent", "/deployments/old", "/shop/status"},
			upgrade:       {"/configmaps/channel.", "/configmaps/rollout.", "/rollouts/main-1/status", "/channels/main/status", "/deployments/slipway-agent"},
			rollBack:      {"/rollouts/main-2", "/configmaps/bad"},
			remove:        {"/namespaces/slipway-agent", "/secrets/shop-slipway-agent"},
			deleteChannel: {"/configmaps/channel."},
		},
	},
	{name: "the operator with machines and Flux", phases: phases, begin: pushRecord, shows: fluxShows, writesTo: fluxWritesTo},
	{name: "the command line with machines and Flux", phases: phases, begin: runCommands, shows: fluxShows, writesTo: fluxWritesTo},
}

func TestAKillAfterEachNewWrite(t *testing.T) {
	if !*all {
		t.Skip("it runs only with -all")
	}
	platform := publish(t)
	for _, l := range lives {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			want, history, undisturbed := map[phase][]string{}, map[phase][]string{}, map[phase]*sweep{}
			require.True(t, t.Run("undisturbed", func(t *testing.T) {
				l.live(t, platform, false, func(sc *scenario, p phase, s *sweep) {
					if p == l.phases[len(l.phases)-1] {
						sc.expectNoTrace()
					}
					want[p], history[p], undisturbed[p] = sc.state(p), sc.history(), s
					assertHasParts(t, want[p], l.shows[p])
				})
			}))
			t.Run("killed", func(t *testing.T) {
				require.NotEmpty(t, want, "-run must select the undisturbed run too")
				l.live(t, platform, true, func(sc *scenario, p phase, s *sweep) {
					s.assertCovers(sc, p, undisturbed[p])
					targets, _ := s.targets()
					assertHasParts(t, targets, l.writesTo[p])
					sc.expect(p, want[p])
					assert.Equal(t, history[p], sc.history(), "the history after %s", p.name)
				})
			})
		})
	}
}

// live takes a new scenario through the phases, and calls check after each.
func (l life) live(t *testing.T, platform string, lethal bool, check func(*scenario, phase, *sweep)) {
	sc := newScenario(t, platform)
	pass := l.begin(sc)
	for _, p := range l.phases {
		s := newSweep(lethal)
		pass(p, s)
		sc.inject(nil)
		sc.ended(p)
		check(sc, p, s)
	}
}

func assertHasParts(t *testing.T, lines, parts []string) {
	for _, part := range parts {
		assert.Contains(t, strings.Join(lines, "\n"), part)
	}
}

// runCommands has the command line make, upgrade and destroy a hosted cluster.
func runCommands(sc *scenario) func(phase, *sweep) {
	sc.delivery = v1.DeliveryFlux
	return sc.sweepCommand
}

// pushRecord has the operator do the same.
func pushRecord(sc *scenario) func(phase, *sweep) {
	sc.delivery = v1.DeliveryFlux
	o := newOperator(sc, nil)
	return func(p phase, s *sweep) {
		o.sweep(p, s, func() {
			if p == remove {
				sc.delete(sc.recordRef())
			} else {
				o.submit(strings.Replace(sc.hostedRecord(p), "spec: {", "spec: {deletionPolicy: Delete, ", 1))
			}
		}, func() bool { return sc.runs(p.version) })
	}
}

const (
	channelYAML = `{apiVersion: slipway.dev/v1alpha1, kind: Channel, metadata: {name: main},
  spec: {platform: {name: %s, version: %s}, strategy: {stages: [{name: all, soak: 1s}]}}}`
	followerYAML = `{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: shop},
  spec: {channel: {name: main}, existing: {agent: {}}, deletionPolicy: Delete, platform: {delivery: Direct}}}`
)

// followChannel has a cluster join through an agent, and follow a channel to a good version and back from a bad one.
func followChannel(sc *scenario) func(phase, *sweep) {
	sc.rollsOut = true
	o := newOperator(sc, newAgent(sc))
	ref := object.NewRef(gvr.Channel, sc.namespace, "main")
	channelIs := func(phase v1.RolloutPhase, version string) bool {
		var channel v1.Channel
		require.NoError(sc, sc.onAdmin.GetInto(sc.Context(), ref, &channel))
		s := channel.Status
		return s.ObservedGeneration == channel.Generation && s.Phase == phase && versionOf(s.Current) == version && sc.runs(version)
	}
	return func(p phase, s *sweep) {
		edit := func() { o.submit(fmt.Sprintf(channelYAML, sc.platform, p.version)) }
		switch p {
		case create:
			o.sweep(p, s, func() {
				edit()
				o.submit(followerYAML)
			}, func() bool { return channelIs(v1.RolloutSucceeded, p.version) })
		case upgrade:
			o.sweep(p, s, edit, func() bool { return channelIs(v1.RolloutSucceeded, p.version) })
		case rollBack:
			o.sweep(p, s, edit, func() bool { return channelIs(v1.RolloutRolledBack, upgrade.version) })
		case remove:
			o.sweep(p, s, func() { sc.delete(sc.recordRef()) }, func() bool { return sc.record() == nil && o.agent.isRemoved() })
		case deleteChannel:
			o.sweep(p, s, func() { sc.delete(ref) }, func() bool { return len(sc.adminState()) == 0 })
		}
	}
}
