package rollout

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func startEvent(s *State, spec *v1.RolloutSpec, now time.Time) v1.FleetEvent {
	moving := s.count(func(c *Cluster) bool { return c.Stage != NoStage })
	return v1.FleetEvent{
		Time: metav1.NewTime(now), Type: v1.EventStarted, Message: fmt.Sprintf("moving %s to %s", clusters(moving), spec.To.Describe()),
	}
}

// addEvents adds each event that the State now implies, and that this attempt has not had. They are stored with the decision,
// so none is lost or added twice.
func (d *decider) addEvents() {
	// The last stage that has a cluster needs no event of its own, because the rollout's end follows at once.
	last := 0
	for i := range d.Clusters {
		last = max(last, d.Clusters[i].Stage)
	}
	for stage := range min(d.Stage, last) {
		if name := d.Stages[stage].Name; !d.hadEvent(v1.EventStagePassed, name) && d.countInStage(stage, v1.MoveDone) > 0 {
			d.addEvent(v1.EventStagePassed, name,
				fmt.Sprintf("stage %s has passed with %s%s", name, clusters(d.countInStage(stage, v1.MoveDone)), d.failures()))
		}
	}
	if d.Stop != nil && !d.Stop.Aborted && !d.hadEvent(v1.EventFailed, "") {
		d.addEvent(v1.EventFailed, "", fmt.Sprintf("in stage %s, %s%s", d.current().Name, d.Stop.Reason, d.failures()))
	}
	switch stage := d.current().Name; {
	case d.phase == v1.RolloutAwaitingApproval:
		d.addEvent(v1.EventAwaitingApproval, stage, d.message)
	case d.phase == v1.RolloutWaiting && d.inconclusive() != "":
		d.addEvent(v1.EventInconclusive, stage, d.message)
	case d.phase == v1.RolloutSucceeded:
		d.addEvent(v1.EventSucceeded, "", d.message+d.failures())
	case d.phase.Finished():
		d.addEvent(v1.FleetEventType(d.phase), "", d.message)
	}
}

// failures names the clusters that have failed, and gives the reason of the first.
func (d *decider) failures() string {
	var failed []Key
	var why string
	for _, c := range slices.Backward(d.Clusters) {
		if c.Failure != "" {
			failed, why = append(failed, c.Key()), c.Failure
		}
	}
	if len(failed) == 0 {
		return ""
	}
	slices.Reverse(failed)
	return fmt.Sprintf("; %s failed: %s", ListKeys(failed), why)
}

func (d *decider) addEvent(kind v1.FleetEventType, stage, message string) {
	if !d.hadEvent(kind, stage) {
		d.Events = v1.AppendEvent(d.Events, v1.FleetEvent{Time: metav1.NewTime(d.now), Type: kind, Stage: stage, Message: message})
	}
}

func (d *decider) hadEvent(kind v1.FleetEventType, stage string) bool {
	for _, event := range slices.Backward(d.Events) {
		if event.Type == v1.EventStarted || event.Type == kind && event.Stage == stage {
			return event.Type == kind
		}
	}
	return false
}
