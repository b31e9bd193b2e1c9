package secretdiff

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Style is one way to make stand-ins for secrets. The same input always gets the same stand-in.
type Style int

const (
	// SameShape changes each letter and digit, and keeps length, punctuation, booleans and the structure of JSON. A
	// template that parses or checks its input usually still renders.
	SameShape Style = iota
	// OtherShape also changes what SameShape keeps.
	OtherShape
)

// Styles returns every style. A value is public only if it is the same under each one that renders it.
func Styles() []Style { return []Style{SameShape, OtherShape} }

// Values returns a copy of values with a stand-in for each scalar. The keys stay, since templates ask for them by name.
func (s Style) Values(values map[string]any) map[string]any {
	standIns, _ := s.value("", values).(map[string]any)
	return standIns
}

// Lookup replaces, in place, the data of a Secret that a template looked up, or of each Secret in a list, with stand-ins.
func (s Style) Lookup(answer map[string]any) {
	items, _ := answer["items"].([]any)
	for _, item := range items {
		secret, _ := item.(map[string]any)
		s.Lookup(secret)
	}
	unstructured.RemoveNestedField(answer, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	data, _ := answer["data"].(map[string]any)
	for key, value := range data {
		encoded, _ := value.(string)
		secret, _ := base64.StdEncoding.DecodeString(encoded) // The server encoded it.
		data[key] = base64.StdEncoding.EncodeToString([]byte(s.Text(key, string(secret))))
	}
}

func (s Style) value(path string, value any) any {
	switch v := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(v))
		for key, field := range v {
			fields[key] = s.value(path+"."+key, field)
		}
		return fields
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = s.value(path+"."+strconv.Itoa(i), item)
		}
		return items
	case string:
		return s.Text(path, v)
	case bool:
		return v != (s == OtherShape)
	case int64:
		return s.number(path, v)
	case float64:
		return float64(s.number(path, int64(v))) + (v-math.Trunc(v))/3
	}
	return value
}

func (s Style) number(path string, n int64) int64 {
	const largest = 1e14 // Helm rounds numbers with a few more digits.
	other, _ := strconv.ParseInt(sameShape(path, strconv.FormatInt(n%largest, 10)), 10, 64)
	if s == OtherShape {
		return other*10 + (n%10+15)%10
	}
	return other
}

// Text returns a stand-in for the secret that has this name.
func (s Style) Text(name, secret string) string {
	if s == OtherShape {
		return otherShape(name, len(secret))
	}
	var document map[string]any
	if json.Unmarshal([]byte(secret), &document) == nil && len(document) > 0 {
		encoded, _ := json.Marshal(s.value(name, document)) // It came from JSON.
		return string(encoded)
	}
	return sameShape(name, secret)
}

// randomFor returns a generator seeded by a field's path, so that stand-ins which become keys or names do not collide.
func randomFor(path string) *rand.Rand { return rand.New(rand.NewChaCha8(sha256.Sum256([]byte(path)))) }

func sameShape(path, secret string) string {
	random := randomFor(path)
	onlySigns := !strings.ContainsFunc(secret, func(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) })
	return strings.Map(func(c rune) rune {
		first, count := 'a', 26
		switch {
		case unicode.IsDigit(c):
			first, count = '1', 9
		case unicode.IsUpper(c):
			first = 'A'
		case c <= unicode.MaxASCII && !unicode.IsLetter(c) && !onlySigns:
			return c
		}
		for {
			other := first + rune(random.IntN(count))
			if other != c {
				return other
			}
		}
	}, secret)
}

// otherShape is longer than the secret, so that a template can cut it at the same places. It is the base64 of lower-case
// letters, so that it is plain text whether or not a template decodes it.
func otherShape(path string, length int) string {
	random, letters := randomFor(path+"other"), make([]byte, length/3*3+6)
	for i := range letters {
		letters[i] = byte('a' + random.IntN(26))
	}
	return base64.StdEncoding.EncodeToString(letters)
}
