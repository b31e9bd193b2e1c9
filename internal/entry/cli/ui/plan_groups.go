package ui

import (
	"fmt"
	"regexp"
	"strings"

	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// planGroup is clusters whose plans differ only by their own names, and by lines that do not change.
type planGroup []driver.ClusterPlan

// groupPlans keeps the order in which each group's first cluster comes.
func groupPlans(plans []driver.ClusterPlan) (groups []planGroup) {
	index := map[string]int{}
	for _, plan := range plans {
		key := signature(plan)
		i, known := index[key]
		if !known {
			i, index[key], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], plan)
	}
	return groups
}

func signature(c driver.ClusterPlan) string {
	var text strings.Builder
	add := func(section string, changes ...object.Change) {
		for _, change := range changes {
			if section == "" && change.Ref.Namespace == c.Namespace {
				change.Ref.Namespace = ""
			}
			fmt.Fprintf(&text, "%q %q %s %q\n", section, change.Ref, change.Action, change.Note)
			for line := range strings.Lines(change.Diff) {
				if line[0] == '+' || line[0] == '-' {
					text.WriteString(line)
				}
			}
		}
	}
	add("", append([]object.Change{c.Record}, c.Admin...)...)
	for _, step := range c.Steps {
		add(step.Step, step.Changes...)
	}
	fmt.Fprintln(&text, c.Pools, c.Consents, c.Unchecked != "", c.Compared, c.NoRollback)
	return regexp.MustCompile(`\b`+regexp.QuoteMeta(c.Name)+`\b`).ReplaceAllLiteralString(text.String(), "\x00")
}

func (g planGroup) names() []string {
	names := make([]string, len(g))
	for i, c := range g {
		names[i] = c.Key().String()
	}
	return names
}
