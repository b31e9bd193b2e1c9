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

func TestASecretIsMaskedTrimmedAndInAURL(t *testing.T) {
	var set Set
	set.Add("p@ss \"word\n")
	for _, text := range []string{`p@ss \"word`, "p%40ss+%22word", "p%40ss%20%22word"} {
		assert.Equal(t, Mask, set.String(text), text)
	}
}

func TestDiffHidesWhatASecretReplaces(t *testing.T) {
	secrets := &Set{}
	secrets.Add("new-secret")
	for name, test := range map[string]struct{ diff, want string }{
		"no secret":             {"-  a: old\n+  b: new\n", "-  a: old\n+  b: new\n"},
		"an unchanged secret":   {"   p: new-secret\n-  a: old\n", "   p: ***\n-  a: old\n"},
		"beside a plain change": {"-  image: v1\n-  p: old-secret\n+  image: v2\n+  p: new-secret\n", "-  image: v1\n-  p: ***\n+  image: v2\n+  p: ***\n"},
		"under another key":     {"-  old: old-secret\n+  new: new-secret\n", "-  ***\n+  new: ***\n"},
		"moved in a list":       {"-  - value: old-secret\n+  - value: plain\n+    value: new-secret\n", "-  - value: ***\n+  - value: plain\n+    value: ***\n"},
		"in a block of text":    {"-    p=old-secret\n-    old: secret\n+    p=new-secret\n", "-    ***\n-    ***\n+    p=***\n"},
	} {
		assert.Equal(t, test.want, secrets.Diff(test.diff), name)
	}
}
