// Package redact keeps secrets out of text that people and logs see.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"slipway.dev/slipway/internal/problem"
)

// Mask stands in for a secret.
const Mask = "***"

// shortest is the length below which a value is left visible: masking "1" or "true" would wreck every message,
// and would give the value away by where the masks fall.
const shortest = 5

// Set holds the secrets that one run has seen. It is safe for concurrent use, and a nil Set hides nothing.
type Set struct {
	mu       sync.Mutex
	forms    map[string]struct{}
	replacer *strings.Replacer
}

// Add hides each value from now on: plain, escaped, line by line, and inside base64.
func (s *Set) Add(values ...string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forms == nil {
		s.forms = map[string]struct{}{}
	}
	for _, value := range values {
		if len(strings.TrimSpace(value)) < shortest {
			continue
		}
		// A Secret made with echo ends in a line break, which templates trim.
		for _, form := range append(forms(value), forms(strings.TrimSpace(value))...) {
			if _, known := s.forms[form]; !known && len(form) >= shortest {
				s.forms[form], s.replacer = struct{}{}, nil
			}
		}
	}
}

func forms(value string) []string {
	quoted := strconv.Quote(value)
	asJSON, _ := json.Marshal(value) // A string always marshals.
	all := []string{
		value,
		quoted[1 : len(quoted)-1],
		string(asJSON[1 : len(asJSON)-1]),
		strings.ReplaceAll(value, "'", "''"),
		url.QueryEscape(value),
		url.User(value).String(),
		base64.StdEncoding.EncodeToString([]byte(value)),
	}
	for line := range strings.Lines(value) {
		all = append(all, strings.TrimSpace(line))
	}
	// Inside a longer text, a value's base64 depends on its offset modulo 3. Whole groups do not depend on its neighbours.
	for offset := range 3 {
		rest := value[offset:]
		all = append(all, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
	}
	return all
}

// String returns text with every secret masked.
func (s *Set) String(text string) string {
	if s == nil || text == "" {
		return text
	}
	s.mu.Lock()
	if s.replacer == nil {
		longestFirst := slices.SortedFunc(maps.Keys(s.forms), func(a, b string) int {
			return cmp.Or(len(b)-len(a), strings.Compare(a, b))
		})
		pairs := make([]string, 0, 2*len(longestFirst))
		for _, form := range longestFirst {
			pairs = append(pairs, form, Mask)
		}
		s.replacer = strings.NewReplacer(pairs...)
	}
	replacer := s.replacer
	s.mu.Unlock()
	return replacer.Replace(text)
}

// Error returns err with every secret masked. When there was one, the result no longer wraps err, so that nothing
// can dig the secret out; bad input still counts as bad input.
func (s *Set) Error(err error) error {
	if err == nil {
		return nil
	}
	text := s.String(err.Error())
	switch {
	case text == err.Error():
		return err
	case problem.Is(err):
		return problem.New("%s", text)
	default:
		return masked(text)
	}
}

type masked string

func (m masked) Error() string { return string(m) }
