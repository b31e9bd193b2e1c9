package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/duration"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

const maxRollouts = 100

// rolloutView has only the Rollout where it is a row of a list.
type rolloutView struct {
	*v1.Rollout
	Stages  []stageView
	Checks  []checkView
	Changes *changes
	// Events are the latest first.
	Events []v1.FleetEvent
}

type stageView struct {
	v1.StageStatus
	State   v1.RolloutPhase
	Rules   []string
	Shares  []share
	Members []member
	More    int
}

type member struct {
	Key   string
	State v1.MoveState
}

func rolloutsPage(_ *http.Request, now *snapshot) page {
	all := byUrgency(now.rollouts)
	return page{Template: "rollouts", Title: "Rollouts", Needs: rollouts, Data: map[string]any{"Rows": rows(all), "More": max(0, len(all)-maxRollouts)}}
}

func rows(all []*v1.Rollout) (views []rolloutView) {
	for _, r := range all[:min(len(all), maxRollouts)] {
		views = append(views, rolloutView{Rollout: r})
	}
	return views
}

// byUrgency puts the rollouts that have not ended first, and otherwise the newest.
func byUrgency(all []*v1.Rollout) []*v1.Rollout {
	ended := func(r *v1.Rollout) int { return map[bool]int{true: 1}[r.Status.Phase.Finished()] }
	return slices.SortedStableFunc(slices.Values(all), func(a, b *v1.Rollout) int {
		return cmp.Or(ended(a)-ended(b), b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
}

func (s *Server) rolloutPage(r *http.Request, now *snapshot) page {
	about, found := findRollout(now, requestedKey(r))
	if !found {
		p := missing("There is no rollout " + requestedKey(r).String() + " that you may see. It may have been deleted.")
		p.Needs = rollouts
		return p
	}
	data := map[string]any{"Rollout": s.describeRollout(r, now, about.rollout), "Controls": s.controls(r, now, about)}
	return page{Template: "rollout", Title: about.rollout.Name, Needs: rollouts, Data: data, Subject: about.rollout}
}

func (s *Server) describeRollout(r *http.Request, now *snapshot, rollout *v1.Rollout) rolloutView {
	v := rolloutView{Rollout: rollout, Checks: checksOf(rollout), Events: slices.Clone(rollout.Status.Events)}
	slices.Reverse(v.Events)
	for _, stage := range rollout.Status.Stages {
		v.Stages = append(v.Stages, describeStage(rollout, stage))
	}
	// A rollout changes only the kinds of version that it names. Outside a channel, each cluster comes from its own.
	var from v1.Versions
	if to := rollout.Spec.To; rollout.Spec.Channel != nil {
		from = rollout.Spec.Channel.Current
		if to.Platform == nil {
			from.Platform, from.Values = nil, nil
		}
		if to.Template == nil {
			from.Template = nil
		}
		if to.KubernetesVersion == "" {
			from.KubernetesVersion = ""
		}
	}
	v.Changes = s.compare(r.Context(), now, from, rollout.Spec.To)
	return v
}

func describeStage(rollout *v1.Rollout, status v1.StageStatus) stageView {
	v := stageView{StageStatus: status, State: v1.RolloutPending, Shares: sharesOf(status.Counts)}
	switch counts := status.Counts; {
	case counts.RolledBack > 0 && counts.Moving+counts.Done+counts.Updated+counts.Failed == 0:
		v.State = v1.RolloutRolledBack
	case status.Passed:
		v.State = "Passed"
	case status.Name == rollout.Status.Stage:
		v.State = rollout.Status.Phase
	case rollout.Status.Phase.Finished() && rollout.Status.Phase != v1.RolloutSucceeded:
		v.State = "NotReached"
	}
	if i := slices.IndexFunc(rollout.Status.Members, func(m v1.StageMembers) bool { return m.Stage == status.Name }); i >= 0 {
		for state, keys := range rollout.Status.Members[i].Clusters {
			for _, key := range keys {
				v.Members = append(v.Members, member{key, state})
			}
		}
	}
	slices.SortFunc(v.Members, func(a, b member) int { return cmp.Compare(a.Key, b.Key) })
	v.More = int(status.Counts.Total) - len(v.Members)
	for _, stage := range rollout.Spec.Stages {
		if stage.Name != status.Name {
			continue
		}
		if stage.MaxConcurrent != nil {
			v.Rules = append(v.Rules, stage.MaxConcurrent.String()+" at a time")
		}
		if stage.Soak != nil && stage.Soak.Duration > 0 {
			v.Rules = append(v.Rules, "soaks for "+duration.HumanDuration(stage.Soak.Duration))
		}
		if slices.Contains(rollout.Spec.Approved, stage.Name) {
			v.Rules = append(v.Rules, "approved by "+cmp.Or(rollout.Spec.ApprovedBy[stage.Name], "someone"))
		} else if stage.Approval {
			v.Rules = append(v.Rules, "needs approval")
		}
	}
	return v
}

// Shares returns the bar of all of the rollout's clusters.
func (v rolloutView) Shares() []share { return sharesOf(v.Status.Counts) }

// Phase is Pending until the rollout has a status.
func (v rolloutView) Phase() v1.RolloutPhase { return cmp.Or(v.Status.Phase, v1.RolloutPending) }

func sharesOf(c v1.RolloutCounts) []share {
	of := func(name string, state v1.MoveState, count int32) share {
		return share{Name: fmt.Sprint(count, " ", name), Tone: toneOf(state), Count: int(count)}
	}
	return layOut([]share{
		of("done", v1.MoveDone, c.Done), of("updated", v1.MoveUpdated, c.Updated), of("moving", v1.MoveMoving, c.Moving), of("failed", v1.MoveFailed, c.Failed),
		of("rolled back", v1.MoveRolledBack, c.RolledBack), of("deferred", v1.MoveDeferred, c.Deferred), of("skipped", v1.MoveSkipped, c.Skipped),
		of("pending", v1.MovePending, c.Pending),
	}, int(c.Total))
}
