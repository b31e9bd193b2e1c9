package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// PlanMarkdown renders "slipway plan -o markdown": what a reviewer must not miss, and then the diffs. refusals is why the
// files cannot be stored, or nil.
func PlanMarkdown(plan *driver.SetPlan, refusals error, diffs bool) string {
	m := &markdown{}
	unchecked := uncheckedItems(plan)
	m.block("## Slipway plan\n\n%s", planHeadline(plan, refusals != nil, len(unchecked)))
	var refused, warnings, objects []string
	for _, err := range problem.Split(refusals) {
		refused = append(refused, span(err))
	}
	m.list("Refused", refused)
	m.list("Risks", riskItems(plan)...)
	m.list("Unchecked", unchecked)
	for _, change := range plan.Objects {
		verb := map[object.Action]string{object.Create: "is created", object.Update: "is updated", object.Delete: "is deleted"}[change.Action]
		if change.Ref.Namespace == "" {
			verb = "is published"
		}
		objects = append(objects, span(change.Ref)+" "+verb)
	}
	m.list("Objects", objects)
	for _, r := range plan.Rollouts {
		m.list(rolloutMarkdownHeading(r), stageItems(r))
	}
	for _, warning := range warningsOf(plan) {
		warnings = append(warnings, span(warning))
	}
	m.list("Warnings", warnings)

	if slices.ContainsFunc(plan.Objects, func(c object.Change) bool { return c.Action == object.Update }) && diffs {
		m.fold("Changes to the objects", "In the admin cluster:", diffLines(DescribeChanges("", plan.Objects, true)))
	}
	foldClusters(m, plan.Clusters, "", diffs)
	for _, r := range plan.Rollouts {
		foldClusters(m, r.Changes, " in the rollout of "+span(r.Object), diffs)
	}
	return m.String()
}

func planHeadline(plan *driver.SetPlan, refused bool, unchecked int) string {
	changed := map[driver.Key]bool{}
	for _, c := range plan.AllClusters() {
		if c.Changed {
			changed[c.Key()] = true
		}
	}
	for _, r := range plan.Rollouts {
		for _, c := range r.Clusters {
			if c.Changed {
				changed[c.Key()] = true
			}
		}
	}
	for _, change := range plan.Objects {
		if change.Ref.Kind == v1.WorkloadClusterKind {
			changed[driver.Key{Namespace: change.Ref.Namespace, Name: change.Ref.Name}] = true
		}
	}
	headline := "**No changes.**"
	switch {
	case refused:
		headline = "**This would be refused.**"
	case plan.Changed():
		headline = fmt.Sprintf("**%s would change**, with %s.", Quantity(len(changed), "cluster"), Quantity(len(plan.Rollouts), "rollout"))
	case unchecked > 0:
		headline = "**No changes in what was checked.**"
	}
	if unchecked > 0 {
		headline += fmt.Sprintf(" %d unchecked.", unchecked)
	}
	return headline
}

// riskItems lists what a sync would prune, the replaced machines, what cannot be undone, the deletions and the consents.
func riskItems(plan *driver.SetPlan) [][]string {
	var pruned, machines, noWayBack, deleted, consents []string
	for _, change := range plan.Objects {
		if change.Action == object.Delete {
			pruned = append(pruned, fmt.Sprintf("**Deleted**: %s: %s", span(change.Ref), span(change.Note)))
		}
	}
	for _, group := range groupPlans(plan.AllClusters()) {
		c, where := group[0], spans(group.names())
		for _, pool := range c.Pools {
			if pool.Replaced > 0 {
				machines = append(machines, fmt.Sprintf("**Machines replaced** in %s: %s", where, span(pool.Name+": "+pool.Summary)))
			}
		}
		if c.NoRollback != "" {
			noWayBack = append(noWayBack, fmt.Sprintf("**No way back** for %s: %s", where, span(c.NoRollback)))
		}
		var gone []string
		for _, step := range append([]driver.StepChange{{Changes: c.Admin}}, c.Steps...) {
			for _, change := range step.Changes {
				if change.Action == object.Delete {
					gone = append(gone, change.Ref.String())
				}
			}
		}
		if len(gone) > 0 {
			deleted = append(deleted, fmt.Sprintf("**Deleted** in %s: %s", where, spans(gone)))
		}
		for _, use := range c.Consents {
			consents = append(consents, fmt.Sprintf("**Consent used** in %s: %s", where, span(fmt.Sprintf("%s: %s", use.Consent, use.Action))))
		}
	}
	return [][]string{pruned, machines, noWayBack, deleted, consents}
}

func uncheckedItems(plan *driver.SetPlan) (items []string) {
	seen := map[driver.Key]bool{}
	for _, c := range plan.AllClusters() {
		if c.Unchecked != "" && !seen[c.Key()] {
			seen[c.Key()], items = true, append(items, span(c.Key())+": "+span(c.Unchecked))
		}
	}
	for _, u := range plan.Unchecked {
		items = append(items, span(u.Object)+": "+span(u.Reason))
	}
	return items
}

func rolloutMarkdownHeading(r driver.SetRollout) string {
	heading := span(r.Object) + " rolls out " + span(r.To.Describe())
	if r.After != "" {
		heading += ", once " + span(r.After)
	}
	return heading
}

func stageItems(r driver.SetRollout) (items []string) {
	var deferred []string
	inStage := map[string][]string{}
	for _, c := range r.Clusters {
		inStage[c.Stage] = append(inStage[c.Stage], c.Key().String())
		if c.Deferred != "" {
			deferred = append(deferred, span(c.Key())+" is deferred: "+span(c.Deferred))
		}
	}
	for _, stage := range r.Stages {
		if stage.Clusters == 0 {
			continue
		}
		item := fmt.Sprintf("Stage %s: %s; %d at once, soak %s", span(stage.Name), spans(inStage[stage.Name]), stage.MaxConcurrent, span(stage.Soak))
		if stage.Approval {
			item += ", after approval"
		}
		items = append(items, item)
	}
	return append(items, deferred...)
}

func foldClusters(m *markdown, plans []driver.ClusterPlan, where string, diffs bool) {
	for _, group := range groupPlans(plans) {
		if !group[0].Changed {
			continue
		}
		t, intro := newPlanText(&group[0].Plan, diffs), "For "+spans(group.names())+where
		if len(group) > 1 {
			intro += ", shown for the first"
		}
		m.fold(Quantity(len(group), "cluster")+": "+t.totals(), intro+":", diffLines(strings.Join(t.lines, "\n")))
	}
}

// diffLines turns a plan's text into lines that a viewer of diffs colours, which goes by the first character.
func diffLines(text string) (lines []string) {
	for line := range strings.SplitSeq(ansi.Strip(text), "\n") {
		if inDiff, ok := strings.CutPrefix(line, "      "); ok && inDiff != "" {
			line = inDiff[:1] + "     " + inDiff[1:]
			if inDiff == "..." {
				line = "      ..."
			}
		} else if change, ok := strings.CutPrefix(line, "  "); ok && (strings.HasPrefix(change, "+") || strings.HasPrefix(change, "-")) {
			line = change[:1] + "  " + change[1:]
		}
		lines = append(lines, line)
	}
	return lines
}
