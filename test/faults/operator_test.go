package faults

import (
	"context"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// idle is how long an operator must have asked for nothing before a phase counts as over. It is longer than a shortened Lease and
// than the first retry, so that the tidying after the last status is swept too.
const idle = 3 * time.Second

// operator keeps one operator running for a scenario's shard. Unless it is killed, one process serves every phase.
type operator struct {
	*scenario
	shard string
	// agent is nil unless the cluster is reached through one.
	agent *agent

	running *process
	alive   context.Context
	kill    context.CancelFunc
}

func newOperator(sc *scenario, agent *agent) *operator {
	o := &operator{scenario: sc, shard: harness.Name("shard"), agent: agent}
	sc.Cleanup(func() {
		if output := o.wait(); sc.Failed() {
			sc.Logf("the last operator's log ends:\n%s", output[max(0, len(output)-4000):])
		}
	})
	return o
}

func (o *operator) start(s *sweep) {
	o.alive, o.kill = context.WithCancel(o.Context())
	s.aim(o.alive, o.scenario, o.kill)
	args := []string{"operator", "--kubeconfig", o.kubeconfig, "--shard", o.shard, "--lease-duration=6s", "--log-format=text"}
	if o.agent != nil {
		args = append(args, o.agent.gatewayFlags()...)
	}
	o.running = o.spawn(o.alive, args...)
}

// wait returns the logs of the agent and the operator, once both have exited.
func (o *operator) wait() (output string) {
	if o.agent != nil {
		output = o.agent.wait()
	}
	output += o.running.wait()
	assert.NotContains(o, output, "panic")
	return output
}

// sweep makes an edit, and replaces each operator that is killed, until done holds and the operator is idle.
func (o *operator) sweep(p phase, s *sweep, edit func(), done func() bool) {
	if o.running == nil {
		o.start(s)
	} else {
		s.aim(o.alive, o.scenario, o.kill)
	}
	edit()
	for started := time.Now(); o.alive.Err() != nil || !s.quietFor(idle) || !done(); {
		select {
		case <-o.running.exited:
			require.Error(o, o.alive.Err(), "the operator has exited by itself: %v", o.running.err)
			o.wait()
			s.died(o.scenario, p, o.running.err)
			// Otherwise each operator would first wait for the last one's heartbeat to expire.
			o.delete(object.NewRef(gvr.Lease, v1.SystemNamespace, "operator."+o.shard))
			o.start(s)
			started = time.Now()
		case <-time.After(100 * time.Millisecond):
			if time.Since(started) > waitTimeout {
				require.FailNow(o, p.name+" does not end", "%q", o.adminState())
			}
			if o.agent != nil {
				o.agent.keepRunning(o.alive)
			}
		}
	}
}

// submit applies an object for this operator, in the scenario's namespace.
func (o *operator) submit(manifest string) {
	submitted := o.parse(manifest)[0]
	submitted.SetNamespace(o.namespace)
	submitted.SetLabels(map[string]string{v1.ShardLabel: o.shard})
	o.apply(o.onAdmin, submitted)
}
