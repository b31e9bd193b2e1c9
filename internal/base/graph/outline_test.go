package graph_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/base/graph"
)

func TestAnOutlineJoinsConsecutiveAndNestedRuns(t *testing.T) {
	step := func(name string, after ...string) graph.Step {
		return graph.Step{Name: name, DependsOn: after, Run: func(context.Context) error { return nil }}
	}
	platform := step("platform", "connect")
	platform.Run = func(ctx context.Context) error {
		assert.NoError(t, graph.Run(ctx, []graph.Step{step("network"), step("db", "network"), step("app", "db", "network"), step("logs", "network")}))
		return graph.Run(ctx, []graph.Step{step("prune")})
	}
	var outline graph.Outline
	ctx := graph.WithOutline(t.Context(), &outline)
	require.NoError(t, graph.Run(ctx, []graph.Step{step("check")}))
	require.NoError(t, graph.Run(ctx, []graph.Step{step("connect"), platform, step("register", "platform", "connect")}))
	assert.Equal(t, map[string][]string{
		"check": {}, "connect": {"check"}, "network": {"connect"}, "db": {"network"}, "logs": {"network"}, "app": {"db"},
		"prune": {"app", "logs"}, "platform": {"prune"}, "register": {"platform"},
	}, outline.Dependencies())
}
