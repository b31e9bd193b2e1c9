package channel

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/rollout"
)

// blockedInterval is how often a blocked channel looks again, since the fix may be a platform that is published.
const blockedInterval = 10 * time.Second

// Input is everything besides the State that a decision depends on.
type Input struct {
	Now     time.Time
	Channel *v1.Channel
	// Invalid is the problem with the channel's spec, if it has one.
	Invalid error
	// Followed is the channel that spec.follows names, and Rollout the one that State.Active names. Either is nil if absent.
	Followed *v1.Channel
	Rollout  *v1.Rollout
	Members  []*v1.WorkloadCluster
	// Published returns a problem if a version is not published, and otherwise tells whether the platform runs on a version
	// of Kubernetes.
	Published func(v1.Versions) (supports func(kubernetesVersion string) bool, _ error)
	// Unannounced lasts from one decision to the next. Losing it only delays an event.
	Unannounced *Unannounced
}

// decision is what the channel's status says, beside its State.
type decision struct {
	phase   v1.RolloutPhase
	message string
	offered *v1.Revision
	// requeueAt is when to decide again if no event comes first. Zero means never.
	requeueAt time.Time
}

type decider struct {
	*State
	Input
	decision
	spec *v1.ChannelSpec
	// catchUps holds the results of toCurrent, which one decision needs several times for each record.
	catchUps map[moveKey]rollout.Move
}

type moveKey struct {
	record   *v1.WorkloadCluster
	revision string
}

// Decide updates s from its input, and returns the channel's status and when to decide again. It has no other effect. It takes
// the outcome of the rollout that has ended, works out the revision that the channel wants (follow.go), supersedes or starts a
// rollout (attempt.go), and tracks the clusters' health (health.go).
func Decide(s *State, in Input) (_ v1.ChannelStatus, requeueAt time.Time) {
	d := &decider{State: s, Input: in, spec: &in.Channel.Spec, catchUps: map[moveKey]rollout.Move{}}
	if d.Active != nil {
		d.collect()
	}
	waitsToFollow := d.follow()
	wanted := d.wanted()
	if d.Stopped != nil && (wanted == nil || d.Stopped.Revision != wanted.Name || d.Stopped.Retries != d.spec.Retries) {
		d.Stopped = nil
	}
	switch {
	case d.Active != nil:
		d.supervise(wanted)
	case d.Stopped != nil:
		d.setPhase(d.Stopped.Phase, `%s; the channel stays put until its versions or values change, or "slipway channel retry %s -n %s"`,
			d.Stopped.Message, d.Channel.Name, d.Channel.Namespace)
	case wanted != nil:
		d.start(wanted)
	}
	// A rollout announces its own approvals, but has no events before it has started.
	if d.phase == v1.RolloutBlocked {
		d.due(d.Now.Add(blockedInterval))
		d.announceOnce(v1.EventBlocked, d.message)
	}
	if waitsToFollow != nil {
		d.reportWait(waitsToFollow)
	}
	d.trackHealthy()
	d.announceFailures()
	return d.status(), d.requeueAt
}

// collect ends the active attempt if its Rollout has ended or is gone.
func (d *decider) collect() {
	a, r := d.Active, d.Rollout
	a.Created = a.Created || r != nil
	stop := func(phase v1.RolloutPhase, message string) {
		if !a.Superseded {
			d.Stopped = &Stopped{Revision: a.Revision.Name, Retries: d.spec.Retries, Phase: phase, Message: "rollout " + a.Name + message}
		}
	}
	if !a.Created || r != nil && !r.IsSettled() {
		return
	}
	if r == nil || len(r.Status.Stages) > 0 {
		d.addTried(a.To)
	}
	switch {
	case r == nil:
		stop(v1.RolloutAborted, " was deleted")
	case r.Status.Phase != v1.RolloutSucceeded:
		message := fmt.Sprintf(" to %s ended: %s", a.To.Describe(), r.Status.Message)
		if listed := r.Status.Clusters; len(listed) > 0 && listed[0].Message != "" { // A failure is listed first.
			message += fmt.Sprintf("; %s/%s: %s", listed[0].Namespace, listed[0].Name, listed[0].Message)
		}
		stop(r.Status.Phase, message)
		// A revision that no cluster has ever run well must not go on to new clusters once it has failed.
		if d.Stopped != nil && d.isCurrent(a.Revision) && !d.Proved && !d.anyRunsCurrent() {
			d.Current = nil
		}
	case !a.Channel.CatchUp:
		d.pass(a, slices.ContainsFunc(r.Status.Stages, func(stage v1.StageStatus) bool { return stage.Counts.Done > 0 }))
	}
	d.Active = nil
}

// pass notes that an attempt has succeeded, with or without a cluster to prove it.
func (d *decider) pass(a *Attempt, proved bool) {
	if to, reached := rollout.Kubernetes(a.To.KubernetesVersion), rollout.Kubernetes(d.Reached); to != nil &&
		(reached == nil || reached.LessThan(to) || a.Final && len(d.Members) == 0) {
		d.Reached = a.To.KubernetesVersion
	}
	if !a.Final {
		return
	}
	d.addTried(a.To)
	if !d.isCurrent(a.Revision) {
		d.HealthySince = time.Time{}
	}
	d.Current, d.Proved = a.Revision, proved
}

func (d *decider) isCurrent(r *v1.Revision) bool { return d.Current != nil && d.Current.Name == r.Name }

// supervise supersedes the active attempt if the channel now wants another, and reports its phase.
func (d *decider) supervise(wanted *v1.Revision) {
	a, status := d.Active, cmp.Or(d.Rollout, &v1.Rollout{}).Status
	a.Superseded = a.Superseded || wanted == nil || wanted.Name != a.Revision.Name
	// The fix for a rollout that cannot begin may be in its stages, which cannot be edited.
	if !a.Superseded && status.Phase == v1.RolloutBlocked && len(status.Stages) == 0 {
		next, err := d.next(wanted)
		a.Superseded = err == nil && (next == nil || !d.moves(next) || !same(fixedFields(next), fixedFields(a)))
	}
	switch {
	case a.Superseded:
		d.setPhase(v1.RolloutProgressing, "rollout %s is superseded, and has yet to end: %s", a.Name, status.Message)
	case status.Phase == "" || status.Phase.Finished():
		d.setPhase(v1.RolloutProgressing, "rollout %s to %s", a.Name, a.To.Describe())
	default:
		d.setPhase(status.Phase, "rollout %s to %s: %s", a.Name, a.To.Describe(), status.Message)
	}
}

func fixedFields(a *Attempt) []any { return []any{a.To, a.Stages, a.Channel} }

// start stores the next attempt. One that would move no cluster passes at once.
func (d *decider) start(wanted *v1.Revision) {
	if d.isCurrent(wanted) {
		d.Current = wanted // It may know more versions of Kubernetes.
	}
	switch next, err := d.next(wanted); {
	case err != nil:
		d.setPhase(v1.RolloutBlocked, "%v", err)
	case next == nil:
		d.setPhase(v1.RolloutSucceeded, "%s", d.summary())
	case d.spec.Paused:
		d.setPhase(v1.RolloutPaused, "paused before the rollout to %s", next.To.Describe())
	case !d.moves(next):
		d.pass(next, false)
		d.start(wanted)
	default:
		// A revision that the whole fleet has been running needs no stages when clusters return to it.
		if !d.isCurrent(wanted) && d.anyRunsCurrent() && !slices.ContainsFunc(d.Members, d.isBehind) {
			d.Proved = true
		}
		d.Rollouts++
		next.Name = fmt.Sprintf("%s-%d-%.4s", d.Channel.Name, d.Rollouts, d.ID)
		d.Active, d.Rollout = next, nil
		d.supervise(wanted)
	}
}

// due reports whether a time has come. If not, it makes the loop decide again at that time.
func (d *decider) due(at time.Time) bool {
	if !d.Now.Before(at) {
		return true
	}
	if d.requeueAt.IsZero() || at.Before(d.requeueAt) {
		d.requeueAt = at
	}
	return false
}

// maxMessage keeps the status and the State small.
const maxMessage = 2000

func (d *decider) setPhase(phase v1.RolloutPhase, format string, a ...any) {
	d.phase, d.message = phase, fmt.Sprintf("%.*s", maxMessage, fmt.Sprintf(format, a...))
}
