package driver

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPanicInARolloutsHealthCheckBecomesItsError(t *testing.T) {
	var missing *Driver
	assert.ErrorContains(t, missing.reconcileForRollout(t.Context(), Key{}, RolloutOptions{}), "a bug in Slipway")
}
