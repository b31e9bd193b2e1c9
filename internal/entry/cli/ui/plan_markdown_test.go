package ui

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"

	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// planSaying returns a plan that has a text in every place that a cluster or a file can fill.
func planSaying(text string) *driver.SetPlan {
	ref := object.Ref{Kind: text, Namespace: text, Name: text}
	changes := []object.Change{{Ref: ref, Action: object.Update, Note: text, Diff: text}, {Ref: ref, Action: object.Delete}}
	c := driver.ClusterPlan{Namespace: text, Name: text, Changed: true, Unchecked: text, NoRollback: text, Plan: driver.Plan{
		Admin: changes, Steps: []driver.StepChange{{Step: text, Changes: changes}}, Warnings: []string{text},
		Pools: []driver.PoolChange{{Name: text, Summary: text, Replaced: 1}}, Consents: []driver.ConsentUse{{Action: text}},
	}}
	return &driver.SetPlan{
		Objects: []object.Change{changes[0], {Ref: ref, Action: object.Delete, Note: text}}, Clusters: []driver.ClusterPlan{c}, Unchecked: []driver.UncheckedObject{{Object: ref, Reason: text}},
		Rollouts: []driver.SetRollout{{Object: ref, After: text, Changes: []driver.ClusterPlan{c}, RolloutPlan: driver.RolloutPlan{
			Stages: []driver.PlannedStage{{Name: text, Clusters: 1, Soak: text}}, Clusters: []driver.PlannedCluster{{Name: text, Stage: text, Deferred: text}},
		}}},
	}
}

var code = regexp.MustCompile(`(?s)<code.*?</code>`)

// outsideCode renders Markdown as GitHub does, and returns all of the HTML but its code.
func outsideCode(t *testing.T, text string) string {
	var out bytes.Buffer
	require.NoError(t, goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe())).Convert([]byte(text), &out))
	return code.ReplaceAllString(out.String(), "CODE")
}

func TestNoTextBreaksOutOfItsCode(t *testing.T) {
	want := outsideCode(t, PlanMarkdown(planSaying("x"), errors.New("x"), true))
	require.Regexp(t, `(?s)Refused.*Risks.*Machines replaced.*No way back.*Deleted.*Unchecked.*<details>`, want)
	pieces := []string{"`", "``", "```", "~~~", "\n", "\r", "\n\n", " ", "\\", "|", "</details>", "</code>", "<img src=x>", "@all", "[a](b)", "# ", "<!--", "\x1b[2J", "\u2028", "%s"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		text := "x"
		for range random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
			if random.IntN(4) == 0 {
				text = pieces[random.IntN(len(pieces))] + text
			}
		}
		require.Equal(t, want, outsideCode(t, PlanMarkdown(planSaying(text), errors.New(text), true)), "%q", text)
	}
}

func clusterWith(name, diff string) driver.ClusterPlan {
	change := object.Change{Ref: object.Ref{Kind: "ConfigMap", Name: name + "-settings"}, Action: object.Update, Diff: diff}
	return driver.ClusterPlan{Namespace: "shop", Name: name, Changed: true, Plan: driver.Plan{Steps: []driver.StepChange{{Step: "app", Changes: []object.Change{change}}}}}
}

func TestClustersAreGroupedOnlyIfTheSameLinesChange(t *testing.T) {
	groups := groupPlans([]driver.ClusterPlan{
		clusterWith("eu", " zone: a\n-host: eu.old\n+host: eu.new\n"), clusterWith("asia", " zone: a\n-host: asia.old\n+host: other.new\n"),
		clusterWith("us", " zone: b\n-host: us.old\n+host: us.new\n"),
	})
	require.Len(t, groups, 2)
	assert.Equal(t, []string{"shop/eu", "shop/us"}, groups[0].names())
}

func TestALargePlanFitsACommentAndKeepsItsRisks(t *testing.T) {
	plan := &driver.SetPlan{}
	for i := range 500 {
		plan.Clusters = append(plan.Clusters, clusterWith(fmt.Sprint("c", i), strings.Repeat(fmt.Sprintf("+line: %d\n", i), 2000)))
	}
	plan.Clusters[499].Pools = []driver.PoolChange{{Name: "gpu", Summary: "3 machines replaced", Replaced: 3}}
	text := PlanMarkdown(plan, nil, true)
	assert.Less(t, len(text), 65536)
	assert.Contains(t, text, "**Machines replaced** in `shop/c499`")
	assert.Contains(t, text, "did not fit in a comment")
	assert.Equal(t, strings.Count(text, "<details>"), strings.Count(outsideCode(t, text), "</details>"))
}

func TestOneSortOfRiskHidesNoOther(t *testing.T) {
	plan := &driver.SetPlan{}
	for i := range 40 {
		c := clusterWith(fmt.Sprint("c", i), "")
		c.Pools = []driver.PoolChange{{Name: "gpu", Summary: fmt.Sprint(i), Replaced: 1}}
		plan.Clusters = append(plan.Clusters, c)
	}
	plan.Clusters[39].NoRollback = "a migration has no down"
	assert.Contains(t, PlanMarkdown(plan, nil, true), "- and 28 more\n- **No way back** for `shop/c39`")
}
