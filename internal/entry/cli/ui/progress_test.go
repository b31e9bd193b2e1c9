package ui

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

func second(n int) time.Time { return time.Unix(int64(1000+n), 0) }

func TestEightyStepsFitAnyTerminal(t *testing.T) {
	b := newBoard("Applying default/shop", second(0))
	for i := range 80 {
		name := fmt.Sprintf("a-step-with-quite-a-long-name-%d", i)
		b.update(name, v1.StepRunning, "", second(0))
		b.update(name, v1.StepReady, "", second(i))
	}
	b.update("broken", v1.StepFailed, "no\x1b[2J such\nchart "+strings.Repeat("x", 300), second(80))
	b.update("slow", v1.StepRunning, "0/3 ready", second(80))

	for _, size := range [][2]int{{40, 10}, {80, 24}, {200, 60}, {20, 6}} {
		frame := b.frame(size[0], size[1], second(81))
		assert.NotContains(t, frame, "\x1b[2J")
		lines := strings.Split(ansi.Strip(frame), "\n")
		assert.Less(t, len(lines), size[1])
		for _, line := range lines {
			assert.LessOrEqual(t, ansi.StringWidth(line), size[0], line)
		}
		assert.Contains(t, frame, "broken")
		assert.Contains(t, frame, "slow")
	}
	frame := ansi.Strip(b.frame(80, 24, second(81)))
	assert.Contains(t, frame, "80/82 steps  1m21s")
	assert.Contains(t, frame, "and 76 ready")
}

func TestWhatAStepWaitsForIsWrappedWhenThereIsRoom(t *testing.T) {
	b := newBoard("Deleting", second(0))
	b.update("machines:gone", v1.StepRunning, strings.Repeat("held ", 20)+"by the blocker", second(0))
	for _, width := range []int{40, 80} {
		assert.Contains(t, b.frame(width, 24, second(1)), "blocker")
		assert.Len(t, strings.Split(b.frame(width, 4, second(1)), "\n"), 3)
	}
}

func TestPlainLinesArePrintedOnlyForChanges(t *testing.T) {
	b := newBoard("", second(0))
	var lines []string
	for i, event := range [][2]string{{"Pending", ""}, {"Running", ""}, {"Running", "0/1 ready"}, {"Running", "0/1 ready"}, {"Ready", ""}} {
		if step := b.update("dns", v1.StepState(event[0]), event[1], second(i)); step != nil && b.line(step, second(i)) != "" {
			lines = append(lines, b.line(step, second(i)))
		}
	}
	assert.Equal(t, []string{"  2.0s  dns  0/1 ready", "  4.0s  dns  ready in 3.0s"}, lines)
}

func TestTimelinePlacesTheLongSteps(t *testing.T) {
	b := newBoard("", second(0))
	for _, step := range []struct {
		name     string
		from, to int
	}{{"first", 5, 10}, {"quick", 10, 10}, {"later", 10, 20}} {
		b.update(step.name, v1.StepRunning, "", second(step.from))
		b.update(step.name, v1.StepReady, "", second(step.to))
	}
	assert.Equal(t, `Where the 20s went:
  first checks   5.0s  ━━······
  first          5.0s  ··━━····
  later           10s  ····━━━━`, ansi.Strip(b.timeline(32, second(20))))
}

func TestListShowsVersionChangesHoldsAndStaleStatus(t *testing.T) {
	r := v1.WorkloadCluster{ObjectMeta: metav1.ObjectMeta{Name: "shop", Generation: 2}}
	r.Spec.KubernetesVersion, r.Spec.Holds = "v1.34.3", []v1.Hold{{Step: "dns"}}
	r.Spec.Platform = &v1.PlatformSelection{VersionedRef: v1.VersionedRef{Name: "base", Version: "1.3.0"}}
	r.Status = v1.WorkloadClusterStatus{
		ObservedGeneration: 1, Machines: v1.Count{Ready: 2, Total: 3},
		Conditions: []metav1.Condition{{Type: v1.ConditionReady, Status: metav1.ConditionTrue}},
		Running:    v1.Versions{KubernetesVersion: "v1.34.3", Platform: &v1.VersionedRef{Name: "base", Version: "1.2.0"}},
	}
	table := ClusterTable([]v1.WorkloadCluster{r}, false)
	assert.Equal(t, []string{"shop", "Pending", "2/3", "v1.34.3", "", "base@1.2.0->1.3.0", "dns"}, table[1][1:8])
	assert.Contains(t, DescribeCluster(&r, 0), "Conditions before the last change")
}

func TestStatusWrapsAndLosesNoWord(t *testing.T) {
	r := &v1.WorkloadCluster{}
	r.Status.Unfinished = []v1.StepStatus{{Name: "ingress", State: v1.StepFailed, Message: strings.Repeat("because ", 30)}}
	for _, width := range []int{30, 80} {
		text := ansi.Strip(DescribeCluster(r, width))
		assert.Equal(t, 30, strings.Count(text, "because"))
		for line := range strings.SplitSeq(text, "\n") {
			assert.LessOrEqual(t, ansi.StringWidth(line), width, line)
		}
	}
}

func TestAFailureMessageIsPrintedOnce(t *testing.T) {
	const cause = "timed out waiting for Deployment web/web"
	r := &v1.WorkloadCluster{}
	r.Status.Unfinished = []v1.StepStatus{
		{Name: "platform:apply", State: v1.StepFailed, Message: "web: " + cause}, {Name: "web", State: v1.StepFailed, Message: cause},
	}
	r.Status.Conditions = []metav1.Condition{
		{Type: v1.ConditionReady, Reason: v1.ReasonFailed, Message: "platform:apply: web: " + cause + "\nthe inventory is full"},
		{Type: v1.ConditionPlatformReady, Reason: v1.ReasonFailed, Message: "web: " + cause},
	}
	status := DescribeCluster(r, 0)
	assert.Equal(t, 1, strings.Count(status, cause), status)
	assert.Equal(t, 3, strings.Count(status, "see web"), status)
	assert.Contains(t, status, "the inventory is full")

	b := newBoard("", second(0))
	for _, step := range r.Status.Unfinished {
		b.update("team/shop "+step.Name, step.State, step.Message, second(1))
	}
	assert.Regexp(t, `platform:apply +see web\n.* web +`+cause, ansi.Strip(b.frame(120, 24, second(2))))
}

func TestTheStepsOfOneClusterStayTogether(t *testing.T) {
	b := newBoard("", second(0))
	for _, name := range []string{"t/b check", "t/a check", "t/b apply", "t/a apply"} {
		b.update(name, v1.StepRunning, "", second(0))
	}
	assert.Regexp(t, `(?s)t/a check.*t/a apply.*t/b check.*t/b apply`, b.frame(80, 24, second(1)))
}

func TestStepsNameANamespaceOnlyAmongSeveral(t *testing.T) {
	a, b, c := driver.Key{Namespace: "t", Name: "a"}, driver.Key{Namespace: "t", Name: "b"}, driver.Key{Namespace: "u", Name: "a"}
	assert.Empty(t, stepPrefix(a, []driver.Key{a}))
	assert.Equal(t, "a ", stepPrefix(a, []driver.Key{a, b}))
	assert.Equal(t, "t/a ", stepPrefix(a, []driver.Key{a, b, c}))
}

func TestAStagesBarShowsEveryStateThatOccurs(t *testing.T) {
	for want, counts := range map[string]v1.RolloutCounts{
		"[##########>>>>>.....]  2 done, 1 moving, 1 pending":    {Total: 4, Done: 2, Moving: 1, Pending: 1},
		"[##################xz]  998 done, 1 failed, 1 deferred": {Total: 1000, Done: 998, Failed: 1, Deferred: 1},
		"[                    ]  no clusters":                    {},
	} {
		bar, words := stageBar(counts)
		require.Equal(t, want, bar+"  "+words)
	}
}
