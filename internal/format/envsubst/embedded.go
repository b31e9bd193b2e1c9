package envsubst

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"slipway.dev/slipway/internal/format/yamlfile"
)

// Templates embed whole files in block scalars, such as manifests for a ClusterResourceSet, which may embed INI or YAML
// in turn. Another program parses those later, so a value must be escaped for its position in each layer.

var (
	// safeValue matches a value that needs no escaping in any position.
	safeValue = regexp.MustCompile(`^[\w/.+=-]+([ :@]?[\w/.+=-])*$`)
	// quotedSetting matches a line of INI or TOML, whose strings take backslash escapes. A shell's has no spaces around "=".
	quotedSetting = regexp.MustCompile(`^\s*[\w.-]+ += +"[^"]*"\s*$`)
)

// otherBreaks are the characters besides \n that YAML reads as line breaks. Only a double-quoted scalar can hold them.
const otherBreaks = "\r\u0085\u2028\u2029"

// escapes returns the text to write for each placeholder in an embedded file, so that a parser of that file reads each
// value unchanged.
func (s *substitution) escapes(text string, depth int) (map[string]string, error) {
	escaped := map[string]string{}
	var toEscape []string
	for _, placeholder := range placeholderPattern.FindAllString(text, -1) {
		slot := s.slots[placeholder]
		if slot == nil {
			continue
		}
		escaped[placeholder] = slot.withoutIndent()
		if !safeValue.MatchString(slot.value) || strings.HasPrefix(slot.value, "-") {
			toEscape = append(toEscape, placeholder)
		}
	}
	if len(toEscape) == 0 || depth > maxDepth {
		return escaped, nil
	}
	positions, isYAML := locate(text)
	inner := map[*yaml.Node]map[string]string{}
	for _, placeholder := range toEscape {
		at, value, ok := positions[placeholder], escaped[placeholder], true
		switch {
		case !isYAML:
			if quotedSetting.MatchString(lineOf(text, placeholder)) {
				value = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value)
			}
		case at.block():
			if inner[at.scalar] == nil {
				var err error
				inner[at.scalar], err = s.escapes(at.scalar.Value, depth+1)
				if err != nil {
					return nil, err
				}
			}
			indent := strings.TrimPrefix(indentOf(lineOf(text, placeholder)), indentOf(lineOf(at.scalar.Value, placeholder)))
			value = strings.ReplaceAll(inner[at.scalar][placeholder], "\n", "\n"+indent)
			// White space at the very start of a block would be read as its indentation.
			opens := strings.HasPrefix(strings.TrimLeft(at.scalar.Value, "\n"), placeholder) && strings.TrimLeft(value, " \t\n") != value
			ok = !opens && !strings.ContainsAny(value, otherBreaks)
		default:
			value, ok = escapeScalar(placeholder, value, at)
		}
		if !ok {
			return nil, fmt.Errorf("%s cannot be written where the embedded YAML has it; take out its line breaks and "+
				"YAML's special characters, or patch the template to put it in double quotes", s.slots[placeholder].variable)
		}
		escaped[placeholder] = value
	}
	return escaped, nil
}

// locate finds the placeholders in an embedded file, if the file is YAML and each of its documents is a map or empty.
func locate(text string) (positions map[string]position, isYAML bool) {
	positions = map[string]position{}
	roots, err := yamlfile.ParseNodes(text)
	for _, root := range roots {
		if root.Kind != yaml.MappingNode && root.ShortTag() != "!!null" {
			return nil, false
		}
		findPositions(positions, root, false)
	}
	return positions, err == nil
}

// escapeScalar escapes a value for a comment or for a scalar that is not a block. It returns false if that is impossible.
func escapeScalar(placeholder, value string, at position) (string, bool) {
	oneLine := !strings.ContainsAny(value, "\n"+otherBreaks)
	switch {
	case at.scalar == nil:
		isBreak := func(r rune) bool { return strings.ContainsRune("\n"+otherBreaks, r) }
		return strings.Join(strings.FieldsFunc(value, isBreak), " "), true
	case at.scalar.Style&yaml.DoubleQuotedStyle != 0:
		quoted := asJSON(value)
		return quoted[1 : len(quoted)-1], true
	case at.scalar.Style&yaml.SingleQuotedStyle != 0:
		return strings.ReplaceAll(value, "'", "''"), oneLine
	}
	whole := strings.Replace(at.scalar.Value, placeholder, value, 1)
	if oneLine && staysPlain(whole, at.inFlow) {
		return value, true
	}
	if at.scalar.Value != placeholder {
		return "", false
	}
	// A list, a map or a quoted string is written as it was given.
	if at.inFlow || strings.HasPrefix(value, "[") || strings.HasPrefix(value, "{") || simplyQuoted.MatchString(value) {
		items, ok := collection("[" + value + "]")
		list, _ := items.([]any)
		isOneItem := len(list) == 1 && reflect.DeepEqual(list[0], unquoted(value))
		if ok && oneLine && !strings.Contains(value, "#") && (at.inFlow || isOneItem) {
			return value, true
		}
	}
	return asJSON(unquoted(value)), true
}

// staysPlain reports whether YAML reads text, unquoted, as one scalar with exactly that text.
func staysPlain(text string, inFlow bool) bool {
	var document yaml.Node
	if inFlow && strings.ContainsAny(text, ",[]{}") || yaml.Unmarshal([]byte("key: "+text), &document) != nil {
		return false
	}
	entry := document.Content[0].Content
	return len(entry) == 2 && entry[1].Kind == yaml.ScalarNode && entry[1].Style == 0 && entry[1].Value == text
}

// asJSON encodes a value as JSON, which YAML reads the same in any position.
func asJSON(value any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Strings, finite numbers, lists and maps always encode.
	return strings.NewReplacer("\u0085", `\u0085`, "\x7f", `\u007f`).Replace(strings.TrimSuffix(out.String(), "\n"))
}

// withoutIndent removes the indentation that clusterctl's users must give to the later lines of a value.
func (s *slot) withoutIndent() string {
	lines := strings.Split(s.value, "\n")
	if slices.ContainsFunc(lines[1:], func(line string) bool { return line != "" && !strings.HasPrefix(line, s.indent) }) {
		return s.value
	}
	// This also removes the embedded file's own indentation. escapes restores that if the file is YAML.
	return strings.ReplaceAll(s.value, "\n"+s.indent, "\n")
}

func lineOf(text, placeholder string) string {
	before, after, _ := strings.Cut(text, placeholder)
	after, _, _ = strings.Cut(after, "\n")
	return before[strings.LastIndexByte(before, '\n')+1:] + placeholder + after
}
