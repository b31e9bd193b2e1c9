package ui

import (
	"fmt"
	"strings"
	"unicode"

	"charm.land/lipgloss/v2"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// planText collects the lines of one plan, and counts its changes.
type planText struct {
	lines  []string
	counts map[object.Action]int
	diffs  bool
	// replaced counts machines.
	replaced int
}

// DescribePlan renders "slipway plan" for one cluster. With diffs, it includes the changed lines of each updated object.
func DescribePlan(key driver.Key, plan *driver.Plan, diffs bool) string {
	t := newPlanText(plan, diffs)
	if !plan.Changed() {
		return strings.Join(append(t.lines, key.String()+": no changes"), "\n")
	}
	return strings.Join(append(t.lines, "", bold(key.String()+": "+t.totals())), "\n")
}

func newPlanText(plan *driver.Plan, diffs bool) *planText {
	t := &planText{counts: map[object.Action]int{}, diffs: diffs}
	t.section("Record", []object.Change{plan.Record})
	t.section("Admin cluster", plan.Admin)
	for _, step := range plan.Steps {
		t.section("Step "+step.Step, step.Changes)
	}
	for i, pool := range plan.Pools {
		if i == 0 {
			t.lines = append(t.lines, bold("Machines"))
		}
		line := "  " + pool.Name + ": " + pool.Summary
		t.replaced += pool.Replaced
		if pool.Replaced > 0 {
			line = colored(lipgloss.Yellow, line)
		}
		t.lines = append(t.lines, line)
	}
	for i, use := range plan.Consents {
		if i == 0 {
			t.lines = append(t.lines, bold("Consents"))
		}
		t.lines = append(t.lines, colored(lipgloss.Yellow, fmt.Sprintf("  %s: %s", use.Consent, OneLine(use.Action))))
	}
	return t
}

func (t *planText) totals() string {
	return fmt.Sprintf("%d to create, %d to update, %d to delete; %s replaced", t.counts[object.Create]+t.counts[object.Unchecked],
		t.counts[object.Update], t.counts[object.Delete], Quantity(t.replaced, "machine"))
}

func (t *planText) section(title string, changes []object.Change) {
	marks := map[object.Action]string{
		object.Create: colored(lipgloss.Green, "+"), object.Unchecked: colored(lipgloss.Green, "+"),
		object.Update: colored(lipgloss.Yellow, "~"), object.Delete: colored(lipgloss.Red, "-"), object.Keep: "=",
	}
	for _, change := range changes {
		mark, ok := marks[change.Action]
		if !ok {
			continue
		}
		if title != "" {
			t.lines, title = append(t.lines, bold(title)), ""
		}
		t.counts[change.Action]++
		line := "  " + mark + " " + OneLine(change.Ref.String())
		word := map[object.Action]string{object.Unchecked: "unchecked", object.Keep: "kept"}[change.Action]
		if note := strings.Trim(word+": "+OneLine(change.Note), ": "); note != "" {
			line += faint(" (" + note + ")")
		}
		t.lines = append(t.lines, line)
		if t.diffs && change.Action == object.Update {
			t.diff(change.Diff)
		}
	}
}

func (t *planText) diff(diff string) {
	for line := range strings.Lines(diff) {
		line = printable(strings.TrimSuffix(line, "\n"))
		switch {
		case strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "+++ "):
			continue
		case strings.HasPrefix(line, "@@"):
			line = faint("...")
		case strings.HasPrefix(line, "+"):
			line = colored(lipgloss.Green, line)
		case strings.HasPrefix(line, "-"):
			line = colored(lipgloss.Red, line)
		}
		t.lines = append(t.lines, "      "+line)
	}
}

// printable replaces the characters with which a line could move the cursor, end early, or be shown in another order.
func printable(line string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, line)
}

// PrintRolloutPlan writes the tables of stages and clusters of "slipway rollout plan".
func (s *Streams) PrintRolloutPlan(wanted *v1.Rollout, plan *driver.RolloutPlan) error {
	if len(plan.Clusters) == 0 {
		return nil
	}
	s.Printf("%s\n", rolloutTitle(wanted))
	return s.printStages(plan)
}

func (s *Streams) printStages(plan *driver.RolloutPlan) error {
	stages := [][]string{{"STAGE", "CLUSTERS", "AT-ONCE", "SOAK", "APPROVAL"}}
	for _, stage := range plan.Stages {
		approval := map[bool]string{true: "needed"}[stage.Approval]
		stages = append(stages, []string{stage.Name, fmt.Sprint(stage.Clusters), fmt.Sprint(stage.MaxConcurrent), stage.Soak, approval})
	}
	clusters := [][]string{{"CLUSTER", "STAGE", "FROM", "NOTE"}}
	for _, c := range plan.Clusters {
		var notes []string
		if !c.Changed {
			notes = append(notes, "has the target already")
		}
		if c.Deferred != "" {
			notes = append(notes, "deferred: "+c.Deferred)
		}
		if c.NoRollback != "" {
			notes = append(notes, "no rollback: "+c.NoRollback)
		}
		clusters = append(clusters, []string{c.Namespace + "/" + c.Name, c.Stage, c.From.Describe(), strings.Join(notes, "; ")})
	}
	if err := s.PrintTable(stages); err != nil {
		return err
	}
	s.Printf("")
	return s.PrintTable(clusters)
}
