package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/pkg/driver"
)

const maxHistory = 30

type clusterView struct {
	*cluster
	Conditions []conditionView
	Levels     [][]stepView
	// Notes are the steps that have something to say and are not merely waiting for others.
	Notes   []v1.StepStatus
	Pools   answer[[]driver.Pool]
	History answer[[]driver.HistoryEntry]
}

type conditionView struct {
	metav1.Condition
	State string
}

type stepView struct {
	v1.StepStatus
	// After has the names of earlier steps, with spaces between them.
	After string
}

func (s *Server) clusterPage(r *http.Request, now *snapshot) page {
	key := requestedKey(r)
	c := find(now.clusters, key)
	if c == nil {
		return missing("There is no cluster " + key.String() + " that you may see. It may have been deleted.")
	}
	v := clusterView{cluster: c, Levels: levelsOf(&c.Status)}
	for _, found := range c.Status.Conditions {
		state := found.Reason
		if found.Status == metav1.ConditionTrue && found.Reason == v1.ReasonSucceeded {
			state = string(metav1.ConditionTrue)
		}
		if found.Type != v1.ConditionReconciling && found.Type != v1.ConditionStalled {
			v.Conditions = append(v.Conditions, conditionView{found, state})
		}
	}
	for _, step := range c.Status.Unfinished {
		repeats := func(other v1.StepStatus) bool {
			return other.Message != "" && strings.Contains(step.Message, other.Name+": "+other.Message)
		}
		if step.Message != "" && step.State != v1.StepPending && step.State != v1.StepBlocked && !slices.ContainsFunc(c.Status.Unfinished, repeats) {
			v.Notes = append(v.Notes, step)
		}
	}
	if v.Pools.Err, v.History.Err = errNotLive, errNotLive; now.Live() {
		var asking sync.WaitGroup
		asking.Go(func() {
			v.Pools = ask(r.Context(), s, "pools "+string(c.UID), checkInterval, func(ctx context.Context) ([]driver.Pool, error) {
				return s.conn.Driver.Pools(ctx, c.WorkloadCluster)
			})
		})
		v.History = ask(r.Context(), s, "history "+string(c.UID), checkInterval, func(ctx context.Context) ([]driver.HistoryEntry, error) {
			entries, err := s.conn.Driver.History(ctx, key)
			slices.Reverse(entries)
			for i := range entries {
				entries[i].Fields = withoutSecrets(entries[i].Fields)
			}
			return entries[:min(len(entries), maxHistory)], err
		})
		asking.Wait()
	}
	return page{Template: "cluster", Title: c.Name, Needs: records, Data: v, Subject: c}
}

// levelsOf groups the steps by the length of their longest chain of earlier ones.
func levelsOf(status *v1.WorkloadClusterStatus) (levels [][]stepView) {
	steps, after := status.Graph.Steps()
	byName := map[string]v1.StepStatus{}
	for _, step := range steps {
		// A change of holds is written only to status.unfinished, which is read next.
		if step.State == v1.StepHeld {
			step.State = v1.StepReady
		}
		byName[step.Name] = step
	}
	for _, step := range status.Unfinished {
		if _, found := byName[step.Name]; found {
			byName[step.Name] = step
		}
	}
	var ordered []graph.Step
	for _, step := range steps {
		known := slices.DeleteFunc(after[step.Name], func(name string) bool { return byName[name].Name == "" })
		ordered, after[step.Name] = append(ordered, graph.Step{Name: step.Name, DependsOn: known}), known
	}
	// A step goes below the middle of its earlier ones, so that few lines cross.
	place := map[string]float64{}
	middle := func(name string) (sum float64) {
		for _, earlier := range after[name] {
			sum += place[earlier] / float64(len(after[name]))
		}
		return sum
	}
	for _, names := range graph.Levels(ordered) {
		slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(middle(a), middle(b)) })
		var level []stepView
		for i, name := range names {
			place[name] = float64(i) - float64(len(names)-1)/2
			level = append(level, stepView{byName[name], strings.Join(after[name], " ")})
		}
		levels = append(levels, level)
	}
	return levels
}
