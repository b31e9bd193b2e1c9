package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
)

func stagesOf(spec *v1.RolloutSpec) []v1.Stage {
	if len(spec.Stages) == 0 {
		return v1.DefaultStages(v1.DefaultSoak)
	}
	return spec.Stages
}

// candidate is a selected cluster that has no stage yet.
type candidate struct {
	Cluster
	labels labels.Set
	// available is false for a cluster that would be deferred. Those are taken last, so that a small stage can pass.
	available bool
	// notReadyAtTarget is true if the record already names the target, but its cluster is not ready at it.
	notReadyAtTarget bool
}

// needsStage reports whether the cluster has something to prove.
func (c *candidate) needsStage() bool { return c.Changes() || c.Recheck }

// kindsChanged counts which of the platform, the template, Kubernetes and the values move.
func (c *candidate) kindsChanged() (n int) {
	for _, to := range []v1.Versions{
		{Platform: c.To.Platform}, {Template: c.To.Template}, {KubernetesVersion: c.To.KubernetesVersion}, {Values: c.To.Values},
	} {
		if !covers(c.From, to) {
			n++
		}
	}
	return n
}

// assignStages gives each cluster its stage, and returns the clusters in the order in which they will start. Counts and
// percentages are of the clusters that have to change. One that already has the target gets a stage only if a selector
// matches it, or if it is not ready.
func assignStages(specs []v1.Stage, left []candidate) (stages []Stage, assigned []Cluster, err error) {
	left = slices.Clone(left)
	slices.SortStableFunc(left, func(a, b candidate) int {
		// Clusters that take the whole change go first, since any other would test only part of it.
		return cmp.Or(rank(a.available)-rank(b.available), b.kindsChanged()-a.kindsChanged())
	})
	var total, covered int
	for i := range left {
		if left[i].needsStage() {
			total++
		}
	}
	var problems []error
	for index, spec := range specs {
		stages = append(stages, resolveStage(spec, total))
		selector, limit := labels.Everything(), scaled(spec.UpTo, total, true, total)
		if spec.Selector != nil {
			selector, _ = metav1.LabelSelectorAsSelector(spec.Selector) // Validate has checked it.
		}
		// A cluster that is not ready at the target joins a stage that has room for another, or the last. Alone in a stage,
		// it would stop the rollout from going on.
		matched, takesNotReady := false, covered < min(limit, total) || index == len(specs)-1
		left = slices.DeleteFunc(left, func(c candidate) bool {
			if !selector.Matches(c.labels) {
				return false
			}
			matched = true
			watched := spec.Selector != nil || (c.notReadyAtTarget && takesNotReady)
			if (c.needsStage() && covered >= limit) || (!c.needsStage() && !watched) {
				return false
			}
			if c.needsStage() {
				covered++
			}
			c.Stage, c.State = index, v1.MovePending
			assigned = append(assigned, c.Cluster)
			return true
		})
		if spec.Selector != nil && !matched {
			problems = append(problems, problem.Field(fmt.Sprintf("spec.stages[%d].selector", index),
				"%q matches none of the rollout's clusters that earlier stages leave, so stage %s could prove nothing", selector, spec.Name))
		}
	}
	var unassigned []Key
	for _, c := range left {
		if c.needsStage() {
			unassigned = append(unassigned, c.Key())
			continue
		}
		c.Stage, c.State = NoStage, v1.MoveDone
		assigned = append(assigned, c.Cluster)
	}
	if len(unassigned) > 0 {
		problems = append(problems, problem.Field("spec.stages",
			"no stage takes %s; end with a stage that has neither selector nor upTo", ListKeys(unassigned)))
	}
	return stages, assigned, errors.Join(problems...)
}

func resolveStage(spec v1.Stage, total int) Stage {
	maxConcurrent := max(1, scaled(spec.MaxConcurrent, total, false, total/10))
	return Stage{Name: spec.Name, Approval: spec.Approval, MaxConcurrent: maxConcurrent, Soak: *cmp.Or(spec.Soak, &metav1.Duration{})}
}

// scaled resolves a count or a percentage of total. It returns otherwise if amount is nil or malformed.
func scaled(amount *intstr.IntOrString, total int, roundUp bool, otherwise int) int {
	if n, err := intstr.GetScaledValueFromIntOrPercent(amount, total, roundUp); err == nil {
		return n
	}
	return otherwise
}

func rank(first bool) int {
	if first {
		return 0
	}
	return 1
}

// ListKeys names the first three keys, and counts the rest.
func ListKeys(keys []Key) string {
	const shown = 3
	text := keys[0].String()
	for _, key := range keys[1:min(len(keys), shown)] {
		text += ", " + key.String()
	}
	if len(keys) > shown {
		text += fmt.Sprintf(" and %d more", len(keys)-shown)
	}
	return text
}
