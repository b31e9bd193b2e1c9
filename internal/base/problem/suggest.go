package problem

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns `; did you mean "x"?` for the known name that is closest to got, or "" if none is close.
func Suggest(got string, known []string) string {
	best, limit := "", min(3, 1+len(got)/4)+1
	for _, name := range known {
		if max(len(got)-len(name), len(name)-len(got)) > limit {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(got), strings.ToLower(name))
		if distance < limit || distance == limit && name < best {
			best, limit = name, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
