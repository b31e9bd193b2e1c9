package dashboard

import (
	"fmt"
	"slices"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/ui"
)

func clustersIn(n int32) string { return ui.Quantity(int(n), "cluster") }

func approveStage(r *v1.Rollout) []action {
	name := r.Status.Stage
	i := slices.IndexFunc(r.Status.Stages, func(stage v1.StageStatus) bool { return stage.Name == name })
	if r.Status.Phase != v1.RolloutAwaitingApproval || slices.Contains(r.Spec.Approved, name) || i < 0 {
		return nil
	}
	counts := r.Status.Stages[i].Counts
	return []action{editRollout(r, action{
		ID: "approve." + name, Label: "Approve stage " + name, Style: "primary", Question: fmt.Sprintf("Approve stage %s of rollout %s?", name, r.Name),
		Effects: []string{
			fmt.Sprintf("%s will move to %s.", clustersIn(counts.Pending+counts.Deferred), r.Spec.To.Describe()),
			"Later stages follow by themselves, unless they need approval too.", "The approval is recorded under your name.",
		},
	}, func(spec *v1.RolloutSpec) { spec.Approved = append(spec.Approved, name) })}
}

func pauseRollout(r *v1.Rollout) action {
	return editRollout(r, action{ID: "pause", Label: "Pause", Question: "Pause rollout " + r.Name + "?", Effects: []string{
		"No further cluster will move, or be rolled back, until it is resumed.", "Moves under way finish, and soaking clusters are still watched.",
	}}, func(spec *v1.RolloutSpec) { spec.Paused = true })
}

// resuming says what a paused rollout does next. Its ID differs once the rollout has failed.
func resuming(r *v1.Rollout) (id, effect string) {
	if hasFailed(r) {
		return "resume-rollback", "The rollout has failed, so it goes no further, and its rollback goes on: " + r.Status.Message + "."
	}
	left := clustersIn(r.Status.Counts.Pending + r.Status.Counts.Deferred)
	return "resume", fmt.Sprintf("The rollout goes on from where it was paused. %s can still move to %s.", left, r.Spec.To.Describe())
}

func resumeRollout(r *v1.Rollout) action {
	id, effect := resuming(r)
	return editRollout(r, action{ID: id, Label: "Resume", Style: "primary", Question: "Resume rollout " + r.Name + "?", Effects: []string{effect}},
		func(spec *v1.RolloutSpec) { spec.Paused = false })
}

func ending(r *v1.Rollout) string {
	if r.Spec.Channel != nil {
		return "The rollout ends for good. Its channel moves no cluster until it has another revision, by an edit or from a channel that it follows, or is retried."
	}
	return "The rollout ends for good."
}

func abortRollout(r *v1.Rollout) action {
	id, effect := "abort", fmt.Sprintf("Nothing is rolled back: it has changed %s, and leaves %d unchanged.", clustersIn(changed(r)), r.Status.Counts.Total-changed(r))
	if hasFailed(r) {
		id, effect = "abort-rollback", "Its rollback stops. Each cluster that has not begun to go back stays on "+r.Spec.To.Describe()+", which has failed."
	}
	return editRollout(r, action{ID: id, Label: "Abort", Style: "danger", Question: "Abort rollout " + r.Name + "?", Effects: []string{ending(r), effect}},
		func(spec *v1.RolloutSpec) { spec.Abort = v1.AbortHalt })
}

func rollBack(r *v1.Rollout) action {
	label := "Abort and roll back"
	if r.Status.Phase.Finished() {
		label = "Roll back"
	}
	return editRollout(r, action{ID: "rollback", Label: label, Style: "danger", Question: label + " rollout " + r.Name + "?", Effects: []string{
		ending(r), fmt.Sprintf("%s that it has changed will go back, the newest first.", clustersIn(changed(r))),
		"A cluster that cannot go back, as after an upgrade of Kubernetes, stays and is listed.",
	}}, func(spec *v1.RolloutSpec) { spec.Abort = v1.AbortRollback })
}

// channelActions takes the rollout under way, which may be nil.
func channelActions(c *v1.Channel, active *v1.Rollout) (all []action) {
	if offered, follows := c.Status.Offered, c.Spec.Follows; offered != nil && follows != nil && follows.Approval && c.Spec.Approved != offered.Name {
		effects := []string{
			fmt.Sprintf("A rollout will take %s to %s, in stages.", clustersIn(c.Status.Clusters.Total), c.Spec.Taking(offered).Describe()),
			fmt.Sprintf("It starts once the revision has run well in channel %s for %s, unless this channel is paused.", follows.Channel, follows.After.Duration),
		}
		if c.Status.Rollout != "" {
			effects = append(effects, "Rollout "+c.Status.Rollout+" is then aborted, and takes back its clusters that are not ready.")
		}
		all = append(all, editChannel(c, action{
			ID: "approve." + offered.Name, Label: "Approve revision", Style: "primary", Effects: effects,
			Question: fmt.Sprintf("Approve revision %s for channel %s?", offered.Name, c.Name),
		}, map[string]any{"approved": offered.Name}))
	}
	if !c.Spec.Paused {
		return append(all, editChannel(c, action{ID: "pause", Label: "Pause channel", Question: "Pause channel " + c.Name + "?", Effects: []string{
			"Its rollout moves no further cluster, and no other rollout starts, until it is resumed.", "Moves under way finish.",
		}}, map[string]any{"paused": true}))
	}
	resume := action{ID: "resume", Label: "Resume channel", Style: "primary", Question: "Resume channel " + c.Name + "?", Effects: []string{
		"Any edit that was made meanwhile is rolled out.",
	}}
	if active != nil {
		id, effect := resuming(active)
		resume.ID, resume.Effects = id, append(resume.Effects, effect, "If the rollout was also paused by itself, it must be resumed too.")
	}
	return append(all, editChannel(c, resume, map[string]any{"paused": false}))
}
