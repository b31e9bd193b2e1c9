package redact

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway.dev/slipway/internal/problem"
)

func TestEveryFormOfASecretIsMasked(t *testing.T) {
	const secret = "hunter2\"marker\nsecond-line"
	var set Set
	set.Add(secret)
	for _, text := range []string{secret, fmt.Sprintf("%q", secret), "  second-line", base64.StdEncoding.EncodeToString([]byte(secret))} {
		assert.Equal(t, Mask, strings.Trim(set.String(text), ` "`), text)
	}
}

func TestASecretInsideLongerBase64IsMasked(t *testing.T) {
	var set Set
	set.Add("marker-password")
	for _, prefix := range []string{"", "a", "ab", "user:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(prefix + "marker-password@host"))
		assert.Contains(t, set.String(encoded), Mask, prefix)
	}
}

func TestShortValuesStayVisible(t *testing.T) {
	var set Set
	set.Add("", "1", "true")
	assert.Equal(t, "1 of 3 is true", set.String("1 of 3 is true"))
}

func TestErrorDropsTheChainButKeepsBadInput(t *testing.T) {
	var set Set
	set.Add("marker")
	masked := set.Error(fmt.Errorf("step: %w", problem.New("bad marker")))
	assert.EqualError(t, masked, "step: bad ***")
	inner, ok := errors.AsType[*problem.Problem](masked)
	assert.True(t, ok)
	assert.NotContains(t, inner.Message, "marker")

	plain := errors.New("nothing secret")
	assert.Same(t, plain, set.Error(plain))
}
