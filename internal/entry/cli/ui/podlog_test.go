package ui

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway.dev/slipway/pkg/driver"
)

func TestAPodsLogStaysTextAndKeepsSecrets(t *testing.T) {
	log := driver.PodLog{Step: "seed", Namespace: "shop", Pod: "seed-1", Container: "main", Lines: []string{"\x1b[2J\x1b]0;title\a  a\tb\r", "hunter2"}}
	printed := func(showSensitive bool) string {
		var stderr bytes.Buffer
		(&Streams{Err: &stderr, ShowSensitive: showSensitive}).PrintPodLogs(driver.Key{Namespace: "team", Name: "eu"}, []driver.PodLog{log})
		return stderr.String()
	}
	const whole = "team/eu, step seed: the log of container main of pod shop/seed-1 ends:\n  |   a\tb\n  | hunter2\n"
	assert.Equal(t, whole, printed(false))

	log.Sensitive = true
	assert.Equal(t, "team/eu, step seed: a pod failed, and its log may quote a Secret; add --show-sensitive to see it.\n", printed(false))
	assert.Equal(t, whole, printed(true))
}
