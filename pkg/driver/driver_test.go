package driver_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/pkg/driver"
)

func TestNewRefusesWhatCannotWork(t *testing.T) {
	_, err := driver.New(nil, driver.Options{})
	assert.ErrorContains(t, err, "configuration is nil")
	assert.True(t, driver.IsInvalid(err))

	for _, duration := range []time.Duration{-time.Second, 15} {
		_, err = driver.New(&rest.Config{}, driver.Options{LeaseDuration: duration})
		assert.ErrorContains(t, err, "give at least 1s")
	}
}
