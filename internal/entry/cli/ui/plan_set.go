package ui

import (
	"fmt"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// comparedNote explains ClusterPlan.Compared.
const comparedNote = "the steps come from rendering the platform before and after, without Secrets; the cluster has not checked them"

// PrintSetPlan writes "slipway plan". With diffs, it includes the changed lines of each updated object.
func (s *Streams) PrintSetPlan(plan *driver.SetPlan, diffs bool) error {
	if text := DescribeChanges("Objects", plan.Objects, diffs); text != "" {
		s.PrintStyled(text + "\n")
	}
	s.printClusters(plan.Clusters, diffs)
	for _, r := range plan.Rollouts {
		s.PrintStyled("\n" + bold(OneLine(rolloutHeading(r))))
		if len(r.Clusters) > 0 {
			if err := s.printStages(&r.RolloutPlan); err != nil {
				return err
			}
			s.Printf("")
		}
		s.printClusters(r.Changes, diffs)
	}
	for _, u := range plan.Unchecked {
		s.PrintStyled(colored(lipgloss.Yellow, OneLine(fmt.Sprintf("%s: unchecked: %s", u.Object, u.Reason))))
	}
	if len(plan.Clusters) == 0 && !plan.Changed() && len(plan.Refusals()) == 0 {
		s.Printf("no changes")
	}
	s.Warn(warningsOf(plan)...)
	return nil
}

// DescribeChanges renders a list of changes under a title, or "" if none of them does anything.
func DescribeChanges(title string, changes []object.Change, diffs bool) string {
	t := &planText{counts: map[object.Action]int{}, diffs: diffs}
	t.section(title, changes)
	return strings.Join(t.lines, "\n")
}

func rolloutHeading(r driver.SetRollout) string {
	heading := fmt.Sprintf("%s rolls out %s", r.Object, r.To.Describe())
	if r.After != "" {
		heading += ", once " + r.After
	}
	return heading
}

// printClusters writes each group's changes once, and then a line for each of its clusters.
func (s *Streams) printClusters(plans []driver.ClusterPlan, diffs bool) {
	for _, group := range groupPlans(plans) {
		first := group[0]
		t := newPlanText(&first.Plan, diffs)
		lines := t.lines
		if len(group) > 1 && len(lines) > 0 {
			lines = slices.Insert(lines, 0, faint(fmt.Sprintf("The same for %d clusters, shown for %s:", len(group), first.Key())))
		}
		if first.NoRollback != "" {
			lines = append(lines, bold("No way back"), colored(lipgloss.Yellow, "  "+OneLine(first.NoRollback)))
		}
		if first.Changed {
			lines = append(lines, "")
		}
		for _, c := range group {
			switch key := c.Key().String(); {
			case c.Unchecked != "":
				lines = append(lines, colored(lipgloss.Yellow, key+": unchecked: "+OneLine(c.Unchecked)))
			case c.Changed:
				lines = append(lines, bold(key+": "+t.totals()))
			default:
				lines = append(lines, key+": no changes")
			}
		}
		s.PrintStyled(strings.Join(lines, "\n"))
	}
}

// warningsOf returns each of a plan's warnings once. Unless the plan has only one cluster, it says whose they are.
func warningsOf(plan *driver.SetPlan) []string {
	warnings := slices.Clone(plan.Warnings)
	for _, r := range plan.Rollouts {
		for _, warning := range r.Warnings {
			warnings = append(warnings, fmt.Sprintf("%s: %s", r.Object, warning))
		}
	}
	var order []string
	clusters, whose := plan.AllClusters(), map[string][]string{}
	for _, c := range clusters {
		own := c.Warnings
		if c.Compared {
			own = append([]string{comparedNote}, own...)
		}
		for _, warning := range own {
			if whose[warning] == nil {
				order = append(order, warning)
			}
			if key := c.Key().String(); !slices.Contains(whose[warning], key) {
				whose[warning] = append(whose[warning], key)
			}
		}
	}
	for _, warning := range order {
		if len(clusters) > 1 {
			warning = graph.Some(whose[warning]) + ": " + warning
		}
		warnings = append(warnings, warning)
	}
	return warnings
}
