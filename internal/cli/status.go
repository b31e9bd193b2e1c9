package cli

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func newStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show where a cluster stands, and what it waits for",
		Long: `Show a cluster's versions, conditions, held steps, and each unfinished step with what
it waits for or why it failed. This is what the last apply or the operator saw.`,
		Example: `  slipway status shop
  slipway status shop --watch
  slipway status shop -o yaml`,
		SuggestFor:        []string{"describe"},
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeClusters,
	}
	format := addOutputFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "keep showing changes, until Ctrl-C or the record is gone")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, record, err := a.record(cmd.Context(), args[0])
		switch {
		case err != nil:
			return err
		case *watch:
			return a.watchStatus(cmd.Context(), record, *format)
		}
		return a.printStatus(record, *format)
	}
	return cmd
}

func (a *app) printStatus(record *v1.WorkloadCluster, format outputFormat) error {
	if format != "" {
		return a.print(format, printable(record))
	}
	show(a.stdout, describeRecord(record, terminalWidth(a.stdout)))
	return nil
}

func (a *app) watchStatus(ctx context.Context, first *v1.WorkloadCluster, format outputFormat) error {
	admin, err := a.client(ctx)
	if err != nil {
		return err
	}
	var latest atomic.Pointer[v1.WorkloadCluster]
	latest.Store(first)
	live, stop := format == "" && terminalWidth(a.stdout) > 0, func() {}
	if live {
		stop = animate(a.stdout, func(width, height int) string {
			lines := strings.Split(describeRecord(latest.Load(), width), "\n")
			return strings.Join(lines[:min(len(lines), max(height-1, 1))], "\n")
		})
	} else if err := a.printStatus(first, format); err != nil {
		return err
	}
	err = admin.Wait(ctx, object.NewRef(gvr.WorkloadCluster, first.Namespace, first.Name), func(o *unstructured.Unstructured) (bool, string, error) {
		if o == nil {
			return true, "", nil
		}
		record := &v1.WorkloadCluster{}
		if err := object.Into(o, record); err != nil {
			return false, "", err
		}
		if before := latest.Swap(record); live || before.Generation == record.Generation && reflect.DeepEqual(before.Status, record.Status) {
			return false, "", nil
		}
		if format != "json" {
			a.printf("---")
		}
		return false, "", a.printStatus(record, format)
	})
	stop()
	if ctx.Err() != nil {
		return nil
	}
	if err == nil {
		a.notef("%s/%s is gone.", first.Namespace, first.Name)
	}
	return err
}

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

	var steps, holds [][2]string
	for _, step := range r.Status.Unfinished {
		if step.State != v1.StepHeld {
			mark := symbol(step.State, time.UnixMilli(0))
			steps = append(steps, [2]string{mark + " " + step.Name, strings.TrimSuffix(string(step.State)+": "+step.Message, ": ")})
		}
	}
	for _, hold := range r.Spec.Holds {
		holds = append(holds, [2]string{symbol(v1.StepHeld, time.Time{}) + " " + hold.Step, cmp.Or(hold.Reason, "no reason given")})
	}
	section("Unfinished steps", steps)
	section("On hold", holds)
	if state == "Pending" {
		lines = append(lines, "", ansi.Wrap(`Nothing has worked on the latest spec yet. "slipway apply" or the operator will.`, width, ""))
	}
	return strings.Join(lines, "\n")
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
