package rollout

import (
	"fmt"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// track updates the state of a cluster that has started from its observation, or skips a cluster. It starts nothing.
func (d *decider) track(i int) {
	c, o := &d.Clusters[i], &d.seen[i]
	watched := c.State == v1.MoveUpdated && d.Stop == nil
	switch {
	case o.skipReason != "" && (c.waiting() || c.changing() || watched || d.watchesDone(c)):
		c.State, c.Note = v1.MoveSkipped, o.skipReason
	case c.State == v1.MoveMoving:
		d.trackMove(c, o)
	case watched:
		d.trackSoak(c, o)
	case d.watchesDone(c):
		d.trackDone(c, o)
	case c.State == v1.MoveReturning:
		d.trackReturn(c, o)
	}
}

// watchesDone reports whether a cluster is Done in a rollout that has not ended, and so can still fail.
func (d *decider) watchesDone(c *Cluster) bool {
	return c.State == v1.MoveDone && c.Stage != NoStage && d.Stop == nil && !d.Released
}

// trackDone fails a cluster that becomes unhealthy after its stage has passed. One that is only offline or under repair
// stays Done.
func (d *decider) trackDone(c *Cluster, o *observation) {
	switch {
	case o.writeError != "":
		d.failCluster(c, o.writeError)
	case o.failedAt(c.To):
		d.failCluster(c, "unhealthy after its soak: "+o.message)
	case o.checkFailed(c):
		d.failCluster(c, "unhealthy after its soak: "+o.health.failure)
	case o.readyAt(c.To) || covers(o.target, c.To) && covers(o.running, c.To) && c.NotReadySince.IsZero():
		c.NotReadySince = time.Time{}
	case c.NotReadySince.IsZero():
		c.NotReadySince = d.now
	case d.overdue(c.NotReadySince, d.timeout(c)):
		d.failCluster(c, fmt.Sprintf("off the target for %s: %s", d.timeout(c), o.waitReason(c.To)))
	}
}

func (d *decider) trackMove(c *Cluster, o *observation) {
	checked := len(d.spec.Checks) == 0 || (o.health.passed && o.health.generation == o.generation)
	switch {
	case o.readyAt(c.To) && checked:
		c.State, c.Since, c.Generation = v1.MoveUpdated, d.now, o.generation
		if d.Stop == nil {
			d.trackSoak(c, o)
		}
	case o.writeError != "":
		d.failCluster(c, o.writeError)
	case o.failedAt(c.To):
		d.failCluster(c, o.message)
	case o.health.final && o.checkFailed(c):
		d.failCluster(c, o.health.failure)
	case d.overdue(c.Since, d.timeout(c)):
		d.failCluster(c, fmt.Sprintf("not ready after %s: %s", d.timeout(c), o.waitReason(c.To)))
	}
}

func (d *decider) trackSoak(c *Cluster, o *observation) {
	edited := o.generation != c.Generation
	switch {
	case o.writeError != "":
		d.failCluster(c, o.writeError)
	case o.failedAt(c.To):
		d.failCluster(c, "unhealthy during the soak: "+o.message)
	case o.checkFailed(c):
		d.failCluster(c, "unhealthy during the soak: "+o.health.failure)
	case !o.readyAt(c.To):
		if c.NotReadySince.IsZero() {
			c.NotReadySince = d.now
		}
		// If the record's owner has edited it during the soak, the cluster gets the whole timeout to apply that.
		limit := d.timeout(c)
		if !edited {
			limit = min(limit, soakGrace)
		}
		if d.overdue(c.NotReadySince, limit) || (!edited && c.SoakRestarts >= maxSoakRestarts) {
			d.failCluster(c, "unhealthy during the soak: "+o.waitReason(c.To))
		}
	case !c.NotReadySince.IsZero():
		if !edited {
			c.SoakRestarts++
		}
		c.Since, c.Generation, c.NotReadySince = d.now, o.generation, time.Time{}
		d.trackSoak(c, o)
	case !d.soaked(c, o):
		// A healthy cluster may wait for the rest of its stage long after its own soak, so the timeout counts from when its
		// health was last confirmed.
		since := d.soakEnd(c)
		if o.health.unconfirmedSince.After(since) {
			since = o.health.unconfirmedSince
		}
		if o.health.inconclusive == "" && d.overdue(since, d.timeout(c)) {
			d.failCluster(c, fmt.Sprintf("its health could not be confirmed for %s after the soak", d.timeout(c)))
		}
	case c.Stage < d.Stage:
		c.State = v1.MoveDone // The cluster was deferred, and its stage has passed already.
	}
}

func (d *decider) trackReturn(c *Cluster, o *observation) {
	written := !o.needsWrite(c)
	switch {
	case o.readyAt(c.back()):
		c.State = v1.MoveRolledBack
	case o.writeError != "":
		// Nothing was written, so rollbackIsFailing must not count this cluster.
		c.State, c.Note, c.WasReady = v1.MoveStuck, truncate("cannot go back: "+o.writeError), false
	case written && o.condition == invalid:
		c.State, c.Note = v1.MoveStuck, truncate("cannot go back: "+o.message)
	case written && !c.NotReadySince.IsZero() && o.unavailable() && d.overdue(c.NotReadySince, soakGrace):
		// The cluster was offline or suspended before its rollback began, so the others need not wait for it.
		c.State, c.Note = v1.MoveStuck, truncate("its record is set back, but the cluster cannot follow yet: "+o.message)
	case d.overdue(c.Since, d.timeout(c)):
		c.State, c.Note = v1.MoveStuck, truncate(fmt.Sprintf("not back after %s: %s", d.timeout(c), o.waitReason(c.back())))
	}
}

func (d *decider) failCluster(c *Cluster, why string) {
	c.State, c.Failure = v1.MoveFailed, truncate(why)
	d.Failures++
}

func (d *decider) soakEnd(c *Cluster) time.Time { return c.Since.Add(d.soak(c)) }

// soaked reports whether a cluster has completed its soak. A status can be old, so that needs a passing health check that
// began after the soak's end.
func (d *decider) soaked(c *Cluster, o *observation) bool {
	if c.State != v1.MoveUpdated || !o.readyAt(c.To) || !c.NotReadySince.IsZero() || !d.due(d.soakEnd(c)) {
		return false
	}
	return d.soak(c) == 0 || (o.health.passed && !o.health.began.Before(d.soakEnd(c)))
}

// requestWork adds a cluster that has started to the decision's assign or check list, if it needs either.
func (d *decider) requestWork(i int) {
	c, o := &d.Clusters[i], &d.seen[i]
	switch {
	case c.changing():
		d.working = true
		d.overdue(c.Since, d.timeout(c))
		if o.needsWrite(c) {
			d.assign = append(d.assign, i)
		} else if c.State == v1.MoveMoving && o.readyAt(c.To) && d.due(o.health.ended.Add(minCheckInterval)) {
			d.check = append(d.check, i)
		}
	case c.State == v1.MoveUpdated && d.Stop == nil, d.watchesDone(c) && !d.phase.Finished():
		d.working = true
		if c.offTarget() {
			d.overdue(c.NotReadySince, d.timeout(c))
		}
		if o.needsWrite(c) {
			d.assign = append(d.assign, i)
		} else if d.checkIsDue(c, o) {
			d.check = append(d.check, i)
		}
	}
}

func (d *decider) checkIsDue(c *Cluster, o *observation) bool {
	soak, last := d.soak(c), o.health.ended
	if last.Before(c.Since) {
		last = c.Since
	}
	switch {
	case !c.NotReadySince.IsZero():
		return d.due(last.Add(minCheckInterval))
	case d.soaked(c, o) || c.State == v1.MoveDone:
		return (soak > 0 || len(d.spec.Checks) > 0) && d.due(last.Add(max(maxCheckInterval, time.Duration(c.Order)*recheckPerCluster)))
	case d.due(d.soakEnd(c)):
		// A rollout can wait for days on a check that is inconclusive, so it asks less often as time goes on.
		interval := minCheckInterval
		if o.health.inconclusive != "" {
			interval = min(max(last.Sub(d.soakEnd(c))/4, minCheckInterval), maxCheckInterval)
		}
		return o.health.began.Before(d.soakEnd(c)) || d.due(last.Add(interval))
	}
	return d.due(last.Add(min(max(soak/4, minCheckInterval), maxCheckInterval)))
}
