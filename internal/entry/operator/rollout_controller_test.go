package operator

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway.dev/slipway/pkg/driver"
)

func TestAPanicOverOneRolloutBecomesItsError(t *testing.T) {
	incomplete := &rolloutReconciler{}
	assert.ErrorContains(t, incomplete.reconcileRollout(t.Context(), driver.Key{}), "a bug in Slipway")
}
