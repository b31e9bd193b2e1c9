package main

import (
	"encoding/json"
	"encoding/xml"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/test/harness"
)

func timesOf(seconds map[string][]float64) *results {
	r := &results{Runs: map[string][]sample{}}
	for name, runs := range seconds {
		for _, s := range runs {
			r.Runs[name] = append(r.Runs[name], sample{Seconds: s})
		}
	}
	return r
}

func TestTheWorkloadIsCozystacksGraph(t *testing.T) {
	workloads, err := loadWorkloads(harness.Corpus(t))
	require.NoError(t, err)
	for name, count := range map[string]int{platformWorkload: 76, tenfoldWorkload: 760} {
		steps := stepsOf(workloads[name].releases, nil)
		require.NoError(t, graph.Check(steps))
		assert.Len(t, steps, count)
		assert.Len(t, graph.Levels(steps), 8)
	}
}

func TestRunsAreInterleavedAndResumed(t *testing.T) {
	entries, err := choose("floor, flux:1,helm:3", 2)
	require.NoError(t, err)
	order := func(found *results) (names []string) {
		for _, c := range schedule(entries, found) {
			names = append(names, c.name)
		}
		return names
	}
	assert.Equal(t, []string{"floor", "flux", "helm", "floor", "helm", "helm"}, order(timesOf(nil)))
	assert.Equal(t, []string{"helm", "floor", "helm", "helm"}, order(timesOf(map[string][]float64{"floor": {1}, "flux": {1}})))
}

func TestBadContendersAreRefused(t *testing.T) {
	for list, want := range map[string]string{
		"argo": `no contender "argo"`, "floor,": `no contender ""`, "floor,floor": "named twice", "floor:0": "at least 1", "floor:x": "at least 1",
	} {
		_, err := choose(list, 3)
		assert.ErrorContains(t, err, want, list)
	}
	_, err := choose("", 0)
	assert.ErrorContains(t, err, "-runs")
}

func TestTheStandInIsNeverTimedAsFlux(t *testing.T) {
	b := &bench{helm: "helm"}
	b.sandbox.Flux = "stand-in"
	all, err := choose("", 1)
	require.NoError(t, err)
	kept, err := b.runnable(all, false)
	require.NoError(t, err)
	require.NotEmpty(t, kept)
	for _, e := range kept {
		assert.NotContains(t, e.name, "flux")
	}
	_, err = b.runnable(all, true)
	assert.ErrorContains(t, err, "the stand-in is not Flux")
}

func TestTargetsAreEvaluatedOnMedians(t *testing.T) {
	r := timesOf(map[string][]float64{"a": {100, 6, 1}, "b": {3, 5}})
	for _, c := range []struct {
		target         target
		ratio, verdict string
	}{
		{target{of: "a", to: "b", most: 1.5}, "1.50", "met"},
		{target{of: "a", to: "b", most: 1.4}, "1.50", "MISSED"},
		{target{of: "a", to: "b", least: 1.5}, "1.50", "met"},
		{target{of: "a", to: "b", least: 1.6}, "1.50", "MISSED"},
		{target{of: "absent", to: "b", most: 1.5}, "-", "not measured"},
	} {
		c.target.figure = seconds
		ratio, _, verdict := r.evaluate(c.target)
		assert.Equal(t, []string{c.ratio, c.verdict}, []string{ratio, verdict})
	}
}

func TestSavedFiguresCanBeReadBack(t *testing.T) {
	r := timesOf(map[string][]float64{"floor": {3, 1, 2}})
	encoded, err := r.encode()
	require.NoError(t, err)
	var figures map[string]any
	require.NoError(t, json.Unmarshal(encoded, &figures))
	assert.EqualValues(t, 2, figures["floor"])
	assert.NotContains(t, figures, "flux")
	require.NoError(t, xml.Unmarshal(r.svg(), new(struct{})))

	file := filepath.Join(t.TempDir(), "bench.json")
	require.NoError(t, writeFile(file, encoded))
	again := &results{}
	require.NoError(t, again.read(file))
	assert.Equal(t, r, again)
	assert.ErrorContains(t, (&results{Machine: machine{Cores: 64}}).read(file), "was measured with")
}
