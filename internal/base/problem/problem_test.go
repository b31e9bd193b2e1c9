package problem

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestErrorGivesAsMuchOfTheLocationAsIsKnown(t *testing.T) {
	assert.EqualError(t, &Problem{File: "a.yaml", Line: 3, Field: "spec.x", Message: "bad"}, "a.yaml:3: spec.x: bad")
	assert.EqualError(t, At("a.yaml", 0, "bad"), "a.yaml: bad")
	assert.EqualError(t, New("bad"), "bad")
}

func TestIsSeesThroughWrappingAndJoining(t *testing.T) {
	assert.True(t, Is(errors.Join(errors.New("timeout"), fmt.Errorf("step: %w", New("bad")))))
	assert.False(t, Is(errors.New("timeout")))
}

func TestAnErrorIsTerminalOnlyIfAllOfItsPartsAre(t *testing.T) {
	bad := fmt.Errorf("step: %w", New("bad"))
	assert.True(t, Terminal(errors.Join(bad, errors.Join(bad, bad))))
	assert.False(t, Terminal(fmt.Errorf("platform: %w", errors.Join(bad, errors.New("timeout")))))
	assert.False(t, Terminal(nil))
}

func TestSuggest(t *testing.T) {
	known := []string{"nodePools", "template", "local", "oci"}
	for got, want := range map[string]string{"nodepools": "nodePools", "tempalte": "template", "locl": "local", "aws": "", "something": ""} {
		if want != "" {
			want = `; did you mean "` + want + `"?`
		}
		assert.Equal(t, want, Suggest(got, known), got)
	}
}
