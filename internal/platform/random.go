package platform

import (
	"reflect"
	"slices"
	"strings"
)

// randomValue is valid base64, so that it can stand in a Secret's data.
const randomValue = "differsInEachRender0"

// hideRandom gives before and after the same value wherever again, a second render of after, differs from it.
func hideRandom(before, after, again any) (any, any) {
	switch is := after.(type) {
	case map[string]any:
		was, _ := before.(map[string]any)
		repeated, _ := again.(map[string]any)
		for key := range is {
			if _, had := was[key]; had {
				was[key], is[key] = hideRandom(was[key], is[key], repeated[key])
			}
		}
	case []any:
		was, _ := before.([]any)
		repeated, _ := again.([]any)
		for i := range min(len(was), len(is), len(repeated)) {
			was[i], is[i] = hideRandom(was[i], is[i], repeated[i])
		}
	default:
		was, _ := before.(string)
		text, _ := after.(string)
		repeated, _ := again.(string)
		if strings.Contains(text, "\n") {
			return hideRandomLines(was, text, repeated)
		}
		if !reflect.DeepEqual(after, again) {
			return randomValue, randomValue
		}
	}
	return before, after
}

// hideRandomLines is hideRandom for a file in a string, whose other lines must still be compared. A random line stands for one
// line of before that has gone, and that has the same text up to its first colon or equals sign.
func hideRandomLines(before, after, again string) (string, string) {
	was, is, repeated := strings.Split(before, "\n"), strings.Split(after, "\n"), strings.Split(again, "\n")
	for i, line := range is {
		if slices.Contains(repeated, line) {
			continue
		}
		key := line[:strings.IndexAny(strings.TrimRight(line, "="), ":=")+1]
		if strings.HasPrefix(line, key+" ") {
			key += " "
		}
		is[i] = key + randomValue
		if j := slices.IndexFunc(was, func(old string) bool {
			return strings.HasPrefix(old, key) && !strings.HasSuffix(old, randomValue) && !slices.Contains(repeated, old)
		}); j >= 0 {
			was[j] = is[i]
		}
	}
	return strings.Join(was, "\n"), strings.Join(is, "\n")
}
