package endpoint

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnEntryAllowsOnlyWhatIsBelowIt(t *testing.T) {
	entry := allowed{URL: "https://hooks.example.com/services/T01", Namespaces: []string{"shop"}}
	for text, want := range map[string]bool{
		"https://hooks.example.com/services/T01":                   true,
		"https://HOOKS.example.com/services/T01/B02?key=1":         true,
		"https://hooks.example.com/services/T012":                  false,
		"https://hooks.example.com/services/T01/../T02":            false,
		"https://hooks.example.com/services/T01/%2e%2e/T02":        false,
		"https://hooks.example.com/services/T01/..;/T02":           false,
		"https://hooks.example.com/services%2FT01":                 false,
		"http://hooks.example.com/services/T01":                    false,
		"https://hooks.example.com:8443/services/T01":              false,
		"https://hooks.example.com.example.org/services/T01":       false,
		"https://hooks.example.com@other.example.org/services/T01": false,
		"file:///services/T01":                                     false,
	} {
		address, err := Parse(text)
		assert.Equal(t, want, err == nil && entry.covers("shop", address), text)
		assert.False(t, err == nil && entry.covers("other", address), text)
	}
}
