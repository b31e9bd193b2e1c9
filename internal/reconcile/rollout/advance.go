package rollout

import (
	"fmt"
	"slices"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// advance passes the stages that can pass, and starts the clusters that may start.
func (d *decider) advance() {
	d.deferUnavailable()
	d.checkPassedStages()
	onTarget := d.Stop == nil && d.count((*Cluster).offTarget) == 0
	for onTarget && !d.passed() && !d.paused() && d.approved(d.Stage) && d.passStage() {
		d.Stage++
		d.deferUnavailable()
	}
	if d.Stop != nil {
		return
	}
	if onTarget && !d.paused() && d.due(d.opens) {
		d.start()
	}
	succeeded := d.succeeded() || onTarget && !d.paused() && d.onlyUnavailableLeft()
	if succeeded && d.spec.Channel != nil {
		d.leaveToChannel()
	}
	d.catchUpLeft = d.count((*Cluster).waiting) > 0
	d.describeProgress(succeeded)
}

// onlyUnavailableLeft reports whether the target is proved, and each cluster that has yet to take it is deferred for more than a
// moment. The rollout then succeeds, so that it keeps no other from its clusters. Those that are left still go through their
// stages, unless a channel takes them over, so a channel's rollout leaves no stage but its last.
func (d *decider) onlyUnavailableLeft() bool {
	catchUp := d.spec.Channel != nil && d.spec.Channel.CatchUp
	proved := catchUp
	for i := range d.Clusters {
		switch c, o := &d.Clusters[i], &d.seen[i]; {
		case c.changing(), c.State == v1.MoveUpdated:
			return false
		case c.State == v1.MoveDone && c.Stage != NoStage:
			proved = true
		case !c.waiting():
		case !d.approved(c.Stage) || o.deferReason(d.spec.IncludeUnhealthy) == "":
			return false
		case c.Stage < d.Stage || catchUp:
		case o.condition == progressing, d.spec.Channel != nil && c.Stage > d.Stage:
			return false
		}
	}
	return proved && d.count((*Cluster).waiting) > 0
}

// leaveToChannel skips the deferred clusters, because a channel makes a rollout for every cluster that is behind.
func (d *decider) leaveToChannel() {
	for i := range d.Clusters {
		if c := &d.Clusters[i]; c.waiting() {
			c.State, c.Note = v1.MoveSkipped, truncate("left for the channel to move later: "+d.seen[i].deferReason(d.spec.IncludeUnhealthy))
		}
	}
}

// checkPassedStages stops the rollout if every cluster that soaked in a passed stage has failed since.
func (d *decider) checkPassedStages() {
	for stage := 0; stage < d.Stage && d.Stop == nil && !d.Released; stage++ {
		if d.countInStage(stage, v1.MoveFailed) > 0 && d.countInStage(stage, v1.MoveDone) == 0 {
			d.fail(fmt.Sprintf("stage %s has no cluster left that proves the version", d.Stages[stage].Name))
		}
	}
}

func (d *decider) approved(stage int) bool {
	return stage < d.Stage || !d.Stages[stage].Approval || slices.Contains(d.spec.Approved, d.Stages[stage].Name)
}

// eligible reports whether a cluster has yet to start, and its stage has been reached and approved.
func (d *decider) eligible(c *Cluster) bool {
	return c.waiting() && c.Stage <= d.Stage && d.approved(c.Stage)
}

// deferUnavailable sets each eligible cluster to Deferred or Pending, and asks for probes of the offline ones.
func (d *decider) deferUnavailable() {
	for i := range d.Clusters {
		c, o := &d.Clusters[i], &d.seen[i]
		if !d.eligible(c) {
			continue
		}
		c.State = v1.MovePending
		if o.deferReason(d.spec.IncludeUnhealthy) != "" {
			c.State = v1.MoveDeferred
		}
		if (o.condition == offline || o.probe.failure != "") && d.due(o.probe.ended.Add(probeTTL)) {
			d.probe = append(d.probe, i)
			d.working = d.working || o.probe.ended.IsZero()
		}
		// The cluster has answered a probe, and the watch is about to deliver its new status.
		if o.condition == offline && o.probe.passed && !d.due(o.probe.ended.Add(watchLag)) {
			d.working = true
		}
	}
}

// passStage ends the current stage if each of its clusters has soaked, failed, or been deferred or skipped, and at least
// one has soaked.
func (d *decider) passStage() bool {
	var inStage, deferred int
	var soaked []*Cluster
	for i := range d.Clusters {
		c := &d.Clusters[i]
		if c.Stage != d.Stage {
			continue
		}
		inStage++
		switch {
		case d.soaked(c, &d.seen[i]):
			soaked = append(soaked, c)
		case c.State == v1.MoveDeferred:
			deferred++
		case c.State != v1.MoveFailed && c.State != v1.MoveSkipped:
			return false
		}
	}
	if inStage > 0 && len(soaked) == 0 {
		// Once the rollout has succeeded, a stage whose clusters a later rollout has taken is no failure.
		needsProof := !d.Released || d.countInStage(d.Stage, v1.MoveFailed) > 0 || d.count((*Cluster).waiting) > 0
		if deferred == 0 && needsProof {
			d.fail(fmt.Sprintf("stage %s has no cluster left that could prove the version", d.current().Name))
		}
		return false
	}
	for _, c := range soaked {
		c.State = v1.MoveDone
	}
	return true
}

// start moves pending clusters, up to maxConcurrent. A cluster counts against that limit during its probe, and moves once
// the probe has passed.
func (d *decider) start() {
	taken, takenIn := 0, make([]int, len(d.Stages))
	for i := range d.Clusters {
		if c := &d.Clusters[i]; c.changing() {
			taken++
			takenIn[c.Stage]++
		}
	}
	for i := range d.Clusters {
		c, o := &d.Clusters[i], &d.seen[i]
		if c.State != v1.MovePending || !d.eligible(c) ||
			taken >= d.current().MaxConcurrent || takenIn[c.Stage] >= d.Stages[c.Stage].MaxConcurrent {
			continue
		}
		taken++
		takenIn[c.Stage]++
		d.working = true
		if !o.probe.passed || d.now.Sub(o.probe.ended) > probeTTL {
			d.probe = append(d.probe, i)
			continue
		}
		if covers(o.target, c.To) {
			c.From = c.To // The record's owner has set the target already, so a rollback must leave it.
		}
		if c.Channel == "" && !covers(o.written, c.From) {
			c.Written = only(o.written, c.To)
		}
		d.Started++
		c.State, c.Order, c.Began, c.Since, c.Generation = v1.MoveMoving, d.Started, d.now, d.now, o.generation
	}
}

func (d *decider) describeProgress(succeeded bool) {
	name := d.current().Name
	pending, moving := d.countInStage(d.Stage, v1.MovePending), d.countInStage(d.Stage, v1.MoveMoving)
	switch {
	case succeeded:
		d.setPhase(v1.RolloutSucceeded, "%s", d.finalCounts())
	case d.specError != "":
		d.setPhase(v1.RolloutBlocked, "%s", d.specError)
	case d.spec.Paused:
		d.setPhase(v1.RolloutPaused, "paused in stage %s", name)
	case d.count((*Cluster).offTarget) > 0:
		d.setPhase(v1.RolloutWaiting, "%s left the target, and must be ready there again", clusters(d.count((*Cluster).offTarget)))
	case !d.approved(d.Stage):
		d.setPhase(v1.RolloutAwaitingApproval, "stage %s waits for: slipway rollout approve %s -n %s", name, d.Name, d.Namespace)
	case pending > 0 && moving == 0 && d.now.Before(d.opens):
		d.setPhase(v1.RolloutWaiting, "stage %s waits for the window that opens at %s", name, d.opens.Format(time.RFC3339))
	case pending+moving > 0:
		d.setPhase(v1.RolloutProgressing, "stage %s: %d moving, %d to start", name, moving, pending)
	case d.inconclusive() != "":
		d.setPhase(v1.RolloutWaiting, "stage %s waits for %s", name, d.inconclusive())
	case d.countInStage(d.Stage, v1.MoveUpdated) > 0:
		d.setPhase(v1.RolloutSoaking, "stage %s soaks until %s", name, d.lastSoakEnd().UTC().Format(time.RFC3339))
	default:
		d.setPhase(v1.RolloutWaiting, "stage %s cannot pass until one of its deferred clusters can prove the version", name)
	}
}

// inconclusive names a cluster whose soak has ended with a check that is inconclusive, and that check, or returns "".
func (d *decider) inconclusive() string {
	for i := range d.Clusters {
		c, health := &d.Clusters[i], &d.seen[i].health
		if c.State == v1.MoveUpdated && health.inconclusive != "" && !health.began.Before(d.soakEnd(c)) {
			return c.Key().String() + ": " + truncate(health.inconclusive)
		}
	}
	return ""
}

func (d *decider) lastSoakEnd() (end time.Time) {
	for i := range d.Clusters {
		if c := &d.Clusters[i]; c.Stage == d.Stage && c.State == v1.MoveUpdated && d.soakEnd(c).After(end) {
			end = d.soakEnd(c)
		}
	}
	return end
}

func (d *decider) finalCounts() string {
	done, failures, skipped := d.countIn(v1.MoveDone), d.countIn(v1.MoveFailed), d.countIn(v1.MoveSkipped)
	text := fmt.Sprintf("%d of %s done", done, clusters(len(d.Clusters)))
	if failures > 0 {
		text += fmt.Sprintf(", %d failed", failures)
	}
	if skipped > 0 {
		text += fmt.Sprintf(", %d skipped", skipped)
	}
	if left := len(d.Clusters) - done - failures - skipped; left > 0 {
		text += fmt.Sprintf(", %d to catch up", left)
	}
	return text
}
