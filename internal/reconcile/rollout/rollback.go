package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// rollBack rolls back the clusters that a stopped rollout's policy names: the newest first, and each within its stage's
// maxConcurrent.
func (d *decider) rollBack() {
	queue, _ := d.rollbackQueue()
	paused := d.spec.Paused && !d.Stop.Aborted
	taken, full := d.count((*Cluster).changing), false
	for _, i := range queue {
		c, o := &d.Clusters[i], &d.seen[i]
		switch {
		case paused:
		case o.skipReason != "":
			c.State, c.Note = v1.MoveSkipped, o.skipReason
		case c.NoRollback != "":
			if c.State != v1.MoveMoving { // A move under way counts against maxConcurrent until it ends.
				c.State, c.Note = v1.MoveStuck, "cannot go back: "+c.NoRollback
			}
		case c.State == v1.MoveMoving:
			d.startRollback(c, o) // It already counts against maxConcurrent.
		case full || taken >= d.Stages[c.Stage].MaxConcurrent:
			full = true
		default:
			taken++
			d.startRollback(c, o)
		}
	}
	d.dropUnwrittenMoves()
	d.describeRollback(paused)
}

// dropUnwrittenMoves undoes the moves that are in the State but not in their records, as when a process died between the
// two writes. A stopped rollout must not make them, because some cannot be undone.
func (d *decider) dropUnwrittenMoves() {
	for i := range d.Clusters {
		if c := &d.Clusters[i]; c.State == v1.MoveMoving && !covers(d.seen[i].target, c.To) && !d.seen[i].joining {
			c.State, c.Order, c.Since = v1.MovePending, 0, time.Time{}
		}
	}
}

// rollbackIsFailing reports whether the ready clusters that got Stuck in their rollback outnumber both maxFailures and
// those that were rolled back. The former version may no longer work, and must then not reach the whole fleet.
func (d *decider) rollbackIsFailing() bool {
	stuck := d.count(func(c *Cluster) bool { return c.State == v1.MoveStuck && c.WasReady })
	return stuck > max(int(d.spec.MaxFailures), d.countIn(v1.MoveRolledBack))
}

// rollbackQueue lists the clusters whose rollback has yet to begin, newest first. While rollbackIsFailing, it leaves out
// those that are healthy at the target, and returns their number as kept.
func (d *decider) rollbackQueue() (queue []int, kept int) {
	keepHealthy := d.rollbackIsFailing()
	for i := range d.Clusters {
		c := &d.Clusters[i]
		notDone := c.State == v1.MoveMoving || c.State == v1.MoveUpdated || c.State == v1.MoveFailed
		wanted := (notDone && d.Stop.Policy != v1.Halt) || (c.State == v1.MoveDone && d.Stop.Policy == v1.RollbackAll)
		wanted = wanted && (c.State != v1.MoveUpdated || d.Stop.Policy != rollbackUnready)
		switch {
		case !wanted || covers(c.back(), c.To):
		case keepHealthy && (c.State == v1.MoveUpdated || c.State == v1.MoveDone):
			kept++
		default:
			queue = append(queue, i)
		}
	}
	slices.SortFunc(queue, func(a, b int) int { return cmp.Compare(d.Clusters[b].Order, d.Clusters[a].Order) })
	return queue, kept
}

func (d *decider) startRollback(c *Cluster, o *observation) {
	c.State, c.Since, c.NotReadySince, c.WasReady = v1.MoveReturning, d.now, time.Time{}, o.readyAt(c.To)
	if o.unavailable() {
		c.NotReadySince = d.now
	}
}

func (d *decider) describeRollback(paused bool) {
	reason, back := d.Stop.Reason, d.countIn(v1.MoveRolledBack)
	queue, kept := d.rollbackQueue()
	left := len(queue) + d.countIn(v1.MoveReturning)
	if kept > 0 {
		reason += fmt.Sprintf("; going back fails too, which leaves %s at the target until maxFailures is raised", clusters(kept))
	}
	end := v1.RolloutHalted
	if d.Stop.Aborted {
		end = v1.RolloutAborted
	}
	stuck := slices.IndexFunc(d.Clusters, func(c Cluster) bool { return c.State == v1.MoveStuck })
	switch {
	case left > 0 && paused:
		d.setPhase(v1.RolloutPaused, "%s; %s will go back once the rollout is resumed", reason, clusters(left))
	case left > 0:
		d.setPhase(v1.RolloutRollingBack, "%s; %s still to go back", reason, clusters(left))
	case stuck >= 0:
		first := &d.Clusters[stuck]
		d.setPhase(end, "%s; %s rolled back and %d not: %s: %s", reason, clusters(back), d.countIn(v1.MoveStuck), first.Key(), first.Note)
	case back == 0:
		d.setPhase(end, "%s; no cluster was rolled back", reason)
	case d.Stop.Aborted || d.Stop.Late || d.passed():
		d.setPhase(end, "%s; %s rolled back", reason, clusters(back))
	default:
		d.setPhase(v1.RolloutRolledBack, "%s; %s rolled back", reason, clusters(back))
	}
}
