package redact

import (
	"regexp"
	"strings"
)

// lineStart matches the indentation of a line of YAML, and its key if it has one.
var lineStart = regexp.MustCompile(`^ *(?:- )*([\w./-]+: )?`)

// Diff masks the secrets in one object's diff, and the values that they replace, which after a rotation are secrets
// that the run does not know. Where a secret is added, a removed line shows only if its key is added again, with no
// secret under it anywhere.
func (s *Set) Diff(diff string) string {
	lines := strings.Split(diff, "\n")
	// holdsSecret has the key of each added line.
	holdsSecret, addsSecret := map[string]bool{}, false
	for i, line := range lines {
		lines[i] = s.String(line)
		if added, ok := strings.CutPrefix(lines[i], "+"); ok {
			key, secret := lineStart.FindStringSubmatch(added)[1], lines[i] != line
			holdsSecret[key], addsSecret = holdsSecret[key] || secret, addsSecret || secret
		}
	}
	for i, line := range lines {
		removed, ok := strings.CutPrefix(line, "-")
		if !ok || !addsSecret {
			continue
		}
		match := lineStart.FindStringSubmatch(removed)
		switch secret, readded := holdsSecret[match[1]]; {
		case !readded || match[1] == "":
			// What looks like a key may be part of a secret.
			lines[i] = "-" + strings.TrimSuffix(match[0], match[1]) + Mask
		case secret:
			lines[i] = "-" + match[0] + Mask
		}
	}
	return strings.Join(lines, "\n")
}
