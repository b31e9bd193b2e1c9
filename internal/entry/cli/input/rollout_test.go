package input

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestASelectorKeepsItsMeaning(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "",
		"env=prod,ring!=canary":   "env=prod,ring notin (canary)",
		"env in (a,b),!legacy,eu": "env in (a,b),eu,!legacy",
		"env=a,env=b":             "env=a,env in (b)",
	} {
		parsed, err := parseSelector(text)
		require.NoError(t, err)
		selector, err := metav1.LabelSelectorAsSelector(&parsed)
		require.NoError(t, err)
		require.Equal(t, want, selector.String())
	}
	for _, text := range []string{"size>3", "env in"} {
		_, err := parseSelector(text)
		require.Error(t, err, text)
	}
}
