package ui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
)

// DescribeCluster renders "slipway status". It wraps the text to width, unless that is 0.
func DescribeCluster(r *v1.WorkloadCluster, width int) string {
	running, target, state := r.Status.Running, r.Spec.Target(), State(r)
	lines := []string{bold(r.Namespace+"/"+r.Name) + " is " + bold(state)}
	lines = append(lines, columns(width, [][2]string{
		{"Kubernetes", versionChange(running.KubernetesVersion, target.KubernetesVersion)},
		{"Template", refChange(running.Template, target.Template)},
		{"Platform", refChange(running.Platform, target.Platform)},
		{"Delivery", deliveryChange(r)},
		{"Channel", channelOf(r)},
		{"Rollout", assignedBy(r)},
		{"Rollback", rolledBack(r)},
		{"Machines", outOf(r.Status.Machines)},
		{"Steps", outOf(r.Status.Steps)},
		{"Endpoint", r.Status.Endpoint},
		{"Failures", failures(r.Status.Failure)},
		{"Drift", describeDrift(r.Status.Drift)},
		{"Checked", ago(r.Status.LastChecked)},
	})...)
	section := func(title string, rows [][2]string) {
		if len(rows) > 0 {
			lines = append(append(lines, "", bold(title)), columns(width, rows)...)
		}
	}
	if r.Status.ObservedGeneration == r.Generation {
		section("Conditions", conditionRows(r))
	} else {
		section("Conditions before the last change", conditionRows(r))
	}

	var holds [][2]string
	for _, hold := range r.Spec.Holds {
		holds = append(holds, stateRow(v1.StepHeld, hold.Step, describeHold(hold)))
	}
	section("Unfinished steps", stepRows(r))
	section("On hold", holds)
	return strings.Join(lines, "\n")
}

func ago(moment *metav1.Time) string {
	if moment == nil {
		return ""
	}
	return Age(moment.Time) + " ago"
}

func failures(f *v1.Failure) string {
	if f == nil {
		return ""
	}
	return fmt.Sprintf("%s, the first %s", Quantity(int(f.Attempts), "attempt"), ago(&f.Since))
}

// driftState returns "corrected" or "uncorrected", or "" if no drift was found.
func driftState(d *v1.Drift) string {
	switch {
	case d == nil:
		return ""
	case d.Corrected:
		return "corrected"
	}
	return "uncorrected"
}

func describeDrift(d *v1.Drift) string {
	if d == nil {
		return ""
	}
	return fmt.Sprintf("%s, found %s: %s", driftState(d), ago(&d.Time), d.Message)
}

func describeHold(hold v1.Hold) string {
	var facts []string
	if hold.By != "" {
		facts = append(facts, "by "+hold.By)
	}
	if hold.Since != nil {
		facts = append(facts, ago(hold.Since))
	}
	if hold.Expired(time.Now()) {
		facts = append(facts, "expired, so the next run lifts it")
	} else if hold.Until != nil {
		facts = append(facts, "ends in "+duration.HumanDuration(time.Until(hold.Until.Time)))
	}
	text := cmp.Or(hold.Reason, "no reason given")
	if len(facts) == 0 {
		return text
	}
	return text + " (" + strings.Join(facts, ", ") + ")"
}

func rolledBack(r *v1.WorkloadCluster) string {
	if !r.Spec.RolledBack() {
		return ""
	}
	return `overrides the record, until that is edited or "slipway rollback --cancel"`
}

// deliveryChange renders status.delivery and, during a switch, the delivery in the spec.
func deliveryChange(r *v1.WorkloadCluster) string {
	if r.Spec.Platform == nil {
		return ""
	}
	return versionChange(string(r.Status.Delivery), string(cmp.Or(r.Spec.Platform.Delivery, r.Status.Delivery)))
}

func stateRow(state v1.StepState, name, text string) [2]string {
	return [2]string{symbol(state, time.Time{}) + " " + name, text}
}

// stepRows lists the unfinished steps that are not held, but only the first few of those that wait for other steps.
func stepRows(r *v1.WorkloadCluster) (rows [][2]string) {
	const maxWaiting = 8
	waiting := 0
	for _, step := range r.Status.Unfinished {
		if step.State == v1.StepPending || step.State == v1.StepBlocked {
			waiting++
			if waiting > maxWaiting {
				continue
			}
		}
		if step.State != v1.StepHeld {
			text := string(step.State) + ": " + withoutRepeats(step.Message, step.Name, r.Status.Unfinished)
			rows = append(rows, stateRow(step.State, step.Name, strings.TrimSuffix(text, ": ")))
		}
	}
	if waiting > maxWaiting {
		rows = append(rows, [2]string{"  …", "more wait for other steps; -o yaml lists them"})
	}
	return rows
}

// withoutRepeats replaces the lines of a message that repeat another step's message with "see STEP". own is the message's
// step, or "" for a condition. Of several matches the shortest is the cause, because the others wrap it.
func withoutRepeats(message, own string, steps []v1.StepStatus) string {
	var lines, causes []string
	for line := range strings.SplitSeq(message, "\n") {
		var cause v1.StepStatus
		for _, step := range steps {
			repeats := strings.HasSuffix(line, step.Name+": "+step.Message) || own == "" && line == step.Message
			if repeats && step.Name != own && step.Message != "" && (cause.Name == "" || len(step.Message) < len(cause.Message)) {
				cause = step
			}
		}
		if cause.Name == "" {
			lines = append(lines, line)
		} else {
			causes = append(causes, cause.Name)
		}
	}
	if len(causes) > 0 {
		lines = append(lines, "see "+strings.Join(causes, ", "))
	}
	return strings.Join(lines, "\n")
}

// assignedBy names the rollout in spec.assigned, if its versions differ from the ones in the rest of the spec.
func assignedBy(r *v1.WorkloadCluster) string {
	if r.Spec.Assigned == nil || r.Spec.Assigned.Rollout == "" || r.Spec.RolledBack() || r.Spec.Overridden() == "" {
		return ""
	}
	return r.Spec.Assigned.Rollout + " overrides the record's versions"
}

func channelOf(r *v1.WorkloadCluster) string {
	if r.Spec.Channel == nil {
		return ""
	}
	if pinned := r.Spec.Written().Describe(); pinned != "" {
		return r.ChannelKey().String() + "; the record pins " + pinned
	}
	return r.ChannelKey().String()
}

// NoteOverridden says which clusters were assigned other versions than their records say, with a line for each such difference.
func (s *Streams) NoteOverridden(records []v1.WorkloadCluster) {
	names := map[string][]string{}
	for _, r := range records {
		if difference := r.Spec.Overridden(); difference != "" {
			names[difference] = append(names[difference], r.Name)
		}
	}
	for _, difference := range slices.Sorted(maps.Keys(names)) {
		s.Notef("%s: %s.", graph.Some(names[difference]), OneLine(difference))
	}
}

func conditionRows(r *v1.WorkloadCluster) (rows [][2]string) {
	shown := map[string]bool{}
	for _, name := range []string{
		v1.ConditionReady, v1.ConditionReachable, v1.ConditionHealthy, v1.ConditionInfrastructureReady, v1.ConditionPlatformReady,
		v1.ConditionRegistered, v1.ConditionRancherSynced,
	} {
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
		case c.Reason == v1.ReasonFailed, c.Reason == v1.ReasonInvalid, c.Reason == v1.ReasonUnreachable, c.Reason == v1.ReasonDegraded:
			state = v1.StepFailed
		case c.Reason == v1.ReasonHeld, c.Reason == v1.ReasonRancherClusterGone:
			state = v1.StepHeld
		}
		text += " for " + Age(c.LastTransitionTime.Time)
		message := withoutRepeats(c.Message, "", r.Status.Unfinished)
		if state != v1.StepReady && message != "" && !shown[c.Message] {
			text, shown[c.Message] = text+": "+message, true
		}
		rows = append(rows, stateRow(state, name, text))
	}
	return rows
}

// ClusterTable returns the header and rows of "slipway list -A". wide adds columns, of which the last has spaces.
func ClusterTable(records []v1.WorkloadCluster, wide bool) [][]string {
	table := [][]string{{"NAMESPACE", "NAME", "STATE", "MACHINES", "KUBERNETES", "TEMPLATE", "PLATFORM", "HELD", "DRIFT", "AGE"}}
	if wide {
		table[0] = append(table[0], "DELIVERY", "ASSIGNED-BY", "CHECKED", "MESSAGE")
	}
	for _, r := range records {
		running, target := r.Status.Running, r.Spec.Target()
		drift := driftState(r.Status.Drift)
		if drift != "" {
			drift += "(" + Age(r.Status.Drift.Time.Time) + ")"
		}
		state := State(&r)
		if r.RancherClusterGone() {
			state += "," + v1.ReasonRancherClusterGone
		}
		row := []string{
			r.Namespace, r.Name, state, outOf(r.Status.Machines), versionChange(running.KubernetesVersion, target.KubernetesVersion),
			refChange(running.Template, target.Template), refChange(running.Platform, target.Platform),
			strings.Join(HeldSteps(&r), ","), drift, Age(r.CreationTimestamp.Time),
		}
		if wide {
			row = append(row, wideColumns(&r)...)
		}
		table = append(table, row)
	}
	return table
}

func wideColumns(r *v1.WorkloadCluster) []string {
	var assigner, message string
	if r.Spec.RolledBack() {
		assigner = "rollback"
	} else if assignedBy(r) != "" {
		assigner = r.Spec.Assigned.Rollout
	} else if r.Spec.Channel != nil {
		assigner = "channel:" + r.Spec.Channel.Name
	}
	if ready := meta.FindStatusCondition(r.Status.Conditions, v1.ConditionReady); ready != nil && !r.IsReady() {
		message = ansi.Truncate(OneLine(ready.Message), 200, "…")
	}
	return []string{deliveryChange(r), assigner, strings.TrimSuffix(ago(r.Status.LastChecked), " ago"), message}
}

// HeldSteps returns the names of the steps in spec.holds.
func HeldSteps(record *v1.WorkloadCluster) (steps []string) {
	for _, hold := range record.Spec.Holds {
		steps = append(steps, hold.Step)
	}
	return steps
}

// State sums a record up in one word. It is "Pending" while the status describes an earlier generation.
func State(record *v1.WorkloadCluster) string {
	ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady)
	switch {
	case record.DeletionTimestamp != nil:
		return v1.ReasonDeleting
	case record.Spec.Suspend:
		return v1.ReasonSuspended
	case record.IsReady():
		return "Ready"
	case ready == nil || record.Status.ObservedGeneration != record.Generation:
		return "Pending"
	}
	return ready.Reason
}

func outOf(count v1.Count) string {
	if count.Total == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", count.Ready, count.Total)
}

// versionChange renders "running->target", or only the running version if there is no other target.
func versionChange(running, target string) string {
	if target == "" || running == target {
		return running
	}
	return cmp.Or(running, "none") + "->" + target
}

func refChange(running, target *v1.VersionedRef) string {
	word := func(ref *v1.VersionedRef) string {
		if ref == nil {
			return ""
		}
		return ref.Name + "@" + ref.Version
	}
	if running != nil && target != nil && running.Name == target.Name {
		return running.Name + "@" + versionChange(running.Version, target.Version)
	}
	if running != nil {
		return word(running) + "->" + cmp.Or(word(target), "none")
	}
	return versionChange("", word(target))
}
