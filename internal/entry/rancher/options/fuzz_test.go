package options

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway.dev/slipway/internal/base/problem"
)

func FuzzOptions(f *testing.F) {
	f.Add(poolsOption, `[{"name": "general", "replicas": 3}]`)
	f.Add("variables", `{"A": "b"}`)
	f.Add("kubernetesVersion", "1.34.3")
	f.Fuzz(func(t *testing.T, name, value string) {
		given := config{"template": "local", "templateVersion": "1.0.0", "kubernetesVersion": "v1.34.3"}
		given[name] = value
		_, err := Read(given)
		assert.True(t, err == nil || problem.Is(err), "%v", err)
	})
}
