package cli

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// describeRecord wraps its text to width, unless that is 0.
func describeRecord(r *v1.WorkloadCluster, width int) string {
	running, target, state := r.Status.Running, r.Spec.Target(), stateOf(r)
	lines := []string{bold(r.Namespace+"/"+r.Name) + " is " + bold(state)}
	lines = append(lines, columns(width, [][2]string{
		{"Kubernetes", movingVersion(running.KubernetesVersion, target.KubernetesVersion)},
		{"Template", movingRef(running.Template, target.Template)},
		{"Platform", movingRef(running.Platform, target.Platform)},
		{"Rollout", assignedBy(r)},
		{"Machines", outOf(r.Status.Machines)},
		{"Steps", outOf(r.Status.Steps)},
		{"Endpoint", r.Status.Endpoint},
	})...)
	section := func(title string, rows [][2]string) {
		if len(rows) > 0 {
			lines = append(append(lines, "", bold(title)), columns(width, rows)...)
		}
	}
	section("Conditions", conditionRows(r))

	var holds [][2]string
	for _, hold := range r.Spec.Holds {
		holds = append(holds, [2]string{symbol(v1.StepHeld, time.Time{}) + " " + hold.Step, cmp.Or(hold.Reason, "no reason given")})
	}
	section("Unfinished steps", stepRows(r))
	section("On hold", holds)
	if state == "Pending" {
		lines = append(lines, "", ansi.Wrap(`Nothing has worked on the latest spec yet. "slipway apply" or the operator will.`, width, ""))
	}
	return strings.Join(lines, "\n")
}

// stepRows lists the steps that have something to say, and only the first few of those that wait for other steps.
func stepRows(r *v1.WorkloadCluster) (rows [][2]string) {
	const maxWaiting = 8
	waiting := 0
	for _, step := range r.Status.Unfinished {
		if step.State == v1.StepPending || step.State == v1.StepBlocked {
			if waiting++; waiting > maxWaiting {
				continue
			}
		}
		if step.State != v1.StepHeld {
			rows = append(rows, [2]string{symbol(step.State, time.Time{}) + " " + step.Name, strings.TrimSuffix(string(step.State)+": "+step.Message, ": ")})
		}
	}
	if waiting > maxWaiting {
		rows = append(rows, [2]string{"  …", "more wait for other steps; -o yaml lists them"})
	}
	return rows
}

// assignedBy names the rollout whose versions stand in place of the record's own.
func assignedBy(r *v1.WorkloadCluster) string {
	if r.Spec.Assigned == nil || reflect.DeepEqual(r.Spec.Target(), r.Spec.Written()) {
		return ""
	}
	return r.Spec.Assigned.Rollout + " overrides the record's versions"
}

func conditionRows(r *v1.WorkloadCluster) (rows [][2]string) {
	said := map[string]bool{}
	for _, name := range []string{v1.ConditionReady, v1.ConditionReachable, v1.ConditionInfrastructureReady, v1.ConditionPlatformReady, v1.ConditionRegistered} {
		c := meta.FindStatusCondition(r.Status.Conditions, name)
		if c == nil {
			continue
		}
		state, text := v1.StepPending, c.Reason
		switch {
		case c.Reason == v1.ReasonSkipped:
			state = v1.StepSkipped
		case c.Status == metav1.ConditionTrue:
			state, text = v1.StepReady, "True"
		case c.Reason == v1.ReasonFailed, c.Reason == v1.ReasonInvalid, c.Reason == v1.ReasonUnreachable:
			state = v1.StepFailed
		}
		text += " for " + age(c.LastTransitionTime.Time)
		if state != v1.StepReady && c.Message != "" && !said[c.Message] {
			text, said[c.Message] = text+": "+c.Message, true
		}
		rows = append(rows, [2]string{symbol(state, time.Time{}) + " " + name, text})
	}
	return rows
}

// columns aligns labels and their texts, and leaves out rows with no text. In a narrow terminal a long text goes under its label.
func columns(width int, rows [][2]string) (lines []string) {
	const narrowestText = 40
	labelWidth := 0
	for _, row := range rows {
		labelWidth = max(labelWidth, ansi.StringWidth(row[0]))
	}
	for _, row := range rows {
		if row[1] == "" {
			continue
		}
		lead, indent := fmt.Sprintf("  %s%*s", row[0], labelWidth-ansi.StringWidth(row[0])+2, ""), labelWidth+4
		if width > 0 && width-indent < min(narrowestText, len(row[1])) {
			lines, lead, indent = append(lines, "  "+row[0]), "      ", 6
		}
		for paragraph := range strings.Lines(row[1]) {
			for line := range strings.SplitSeq(ansi.Wrap(oneLine(paragraph), max(width-indent, 0), ""), "\n") {
				lines, lead = append(lines, lead+line), strings.Repeat(" ", indent)
			}
		}
	}
	return lines
}
