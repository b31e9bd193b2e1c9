package envsubst

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

const (
	maxSize  = 32 << 20
	maxDepth = 100
)

func errTooLarge(variable string) error {
	return problem.New("with %s, the template renders to more than the limit of 32 MiB; shorten its variables", variable)
}

// placeholderPattern matches the text that replaces a value while the YAML is parsed. It is valid in every style of scalar.
var placeholderPattern = regexp.MustCompile(`slipwayslot[0-9]+x`)

// slot is one use of a variable in the template.
type slot struct {
	variable, value string
	// indent is the leading white space of the slot's line.
	indent string
	// startsLine is true if only white space comes before the slot on its line.
	startsLine bool
	position   position
}

// substitution holds the slots of one render, by placeholder.
type substitution struct {
	name  string
	slots map[string]*slot
	// size counts the bytes of the text and of the values put into it. Aliases can repeat a value many times.
	size int
}

// Objects substitutes values and returns the Kubernetes objects. An absent value counts as empty.
func (t *Template) Objects(values map[string]string) ([]*unstructured.Unstructured, error) {
	return t.objects(values, nil)
}

// objects is Objects, but a variable in pasted that is on a line of its own is replaced by its text there.
func (t *Template) objects(values, pasted map[string]string) ([]*unstructured.Unstructured, error) {
	s, documents, err := t.parse(values, pasted)
	if err != nil {
		return nil, err
	}
	objects, err := yamlfile.Objects(documents)
	if err != nil {
		return nil, s.explain(err)
	}
	for i, o := range objects {
		if err := s.checkIdentity(documents[i], o.Object); err != nil {
			return nil, err
		}
		filled, err := s.fill(o.Object, nil)
		if err != nil {
			return nil, err
		}
		o.Object = filled.(map[string]any)
	}
	return objects, nil
}

// Value substitutes values into a template that is one YAML document of any shape, such as a patch.
func (t *Template) Value(values map[string]string) (any, error) {
	s, documents, err := t.parse(values, nil)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, problem.At(t.name, 0, "must be one YAML document, not %d", len(documents))
	}
	value, err := documents[0].Fragment()
	if err != nil {
		return nil, s.explain(err)
	}
	return s.fill(value, nil)
}

// parse parses the YAML with a placeholder in place of each value.
func (t *Template) parse(values, pasted map[string]string) (*substitution, []*yamlfile.Document, error) {
	s := &substitution{name: t.name, slots: map[string]*slot{}}
	var out strings.Builder
	var indent string
	var lineStart, scanned, valuesSize int
	first := 0
	if pasted != nil { // Pasted text must not be able to name a placeholder, and so copy another variable's value.
		first = 1e15 + rand.IntN(1e15)
	}
	err := expand(&out, t.parts, values, func(variable, value string) error {
		if i := strings.LastIndexByte(out.String()[scanned:], '\n'); i >= 0 || scanned == 0 {
			lineStart = scanned + i + 1
			indent = indentOf(out.String()[lineStart:])
		}
		placeholder := "slipwayslot" + strconv.Itoa(first+len(s.slots)) + "x"
		s.slots[placeholder] = &slot{variable: variable, value: value, indent: indent, startsLine: out.Len() == lineStart+len(indent)}
		out.WriteString(placeholder)
		scanned, valuesSize = out.Len(), valuesSize+len(value)
		if valuesSize > maxSize {
			return errTooLarge(variable)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	text := loneSlot.ReplaceAllStringFunc(out.String(), func(line string) string {
		if slot := s.slots[strings.TrimSpace(line)]; slot != nil {
			if fields, isPasted := pasted[slot.variable]; isPasted {
				return slot.indent + fields
			}
		}
		return line
	})
	s.size = len(text)
	positions := map[string]position{}
	documents, err := yamlfile.Source{
		Name: t.name, Text: yamlfile.EndLine(text),
		Inspect: func(root *yaml.Node) { findPositions(positions, root, false) },
	}.Parse()
	for _, line := range loneSlot.FindAllString(text, -1) {
		placeholder := strings.TrimSpace(line)
		// After a plain scalar, YAML would read the line as more of that scalar.
		if at, slot := positions[placeholder], s.slots[placeholder]; err == nil && slot != nil && at.plain() && at.scalar.Value != placeholder {
			if _, isFields := collection(slot.indent + slot.value); isFields {
				return nil, nil, s.explain(problem.At(t.name, 0, "%s"+cannotAddFields, placeholder))
			}
		}
	}
	if err != nil {
		if lone := loneSlot.FindAllString(text, 5); len(lone) > 0 && documents == nil {
			err = fmt.Errorf("%w; note that %s"+cannotAddFields, err, strings.Join(strings.Fields(strings.Join(lone, " ")), " or "))
		}
		return nil, nil, s.explain(err)
	}
	for placeholder, slot := range s.slots {
		slot.position = positions[placeholder]
	}
	return s, documents, nil
}

var loneSlot = regexp.MustCompile(`(?m)^ *slipwayslot[0-9]+x *$`)

const cannotAddFields = ", on a line of its own, can be the whole value of a field but cannot add fields beside others, " +
	"unless the template's spec.variables gives it addsFields: true"

func (s *substitution) explain(err error) error { return problem.New("%s", s.withNames(err.Error())) }

// withNames replaces each placeholder with ${NAME}, for errors. An error must not show a value, which may be a secret.
func (s *substitution) withNames(text string) string {
	return s.replace(text, func(_ string, slot *slot) string { return "${" + slot.variable + "}" })
}

func (s *substitution) replace(text string, with func(placeholder string, slot *slot) string) string {
	return placeholderPattern.ReplaceAllStringFunc(text, func(placeholder string) string {
		if slot := s.slots[placeholder]; slot != nil {
			return with(placeholder, slot)
		}
		return placeholder
	})
}

// checkIdentity refuses a document in which a variable could choose the apiVersion, the kind, or a key of the object or of
// its metadata.
func (s *substitution) checkIdentity(doc *yamlfile.Document, fields map[string]any) error {
	metadata, _ := fields["metadata"].(map[string]any)
	identity := slices.Concat(slices.Collect(maps.Keys(fields)), slices.Collect(maps.Keys(metadata)))
	for _, key := range []string{"apiVersion", "kind", "metadata", "items"} {
		if text, ok := fields[key].(string); ok {
			identity = append(identity, text)
		}
	}
	slices.Sort(identity)
	for _, text := range identity {
		if placeholderPattern.MatchString(text) {
			return problem.At(s.name, doc.Line(""),
				"%s would let a record choose an object's kind or metadata; write that out in the template", s.withNames(text))
		}
	}
	return nil
}

// fill replaces the placeholders in a parsed value. The path holds the keys that lead to the value.
func (s *substitution) fill(value any, path []string) (any, error) {
	switch value := value.(type) {
	case string:
		return s.fillScalar(value, path)
	case []any:
		filled := make([]any, 0, len(value))
		for _, item := range value {
			if items, ok := s.splice(item); ok {
				filled = append(filled, items...)
				continue
			}
			item, err := s.fill(item, append(path, "[]"))
			if err != nil {
				return nil, err
			}
			filled = append(filled, item)
		}
		return filled, nil
	case map[string]any:
		filled := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			name := s.replace(key, func(_ string, slot *slot) string { return slot.value })
			if _, taken := filled[name]; taken {
				return nil, problem.At(s.name, 0, "a variable makes two keys of %s the same; give it another value",
					s.withNames(strings.Join(path, ".")))
			}
			item, err := s.fill(value[key], append(path, key))
			if err != nil {
				return nil, err
			}
			filled[name] = item
		}
		return filled, nil
	}
	return value, nil
}

// splice reads the value of KEYS in [${KEYS}] as any number of items of that list.
func (s *substitution) splice(item any) ([]any, bool) {
	placeholder, _ := item.(string)
	slot := s.slots[placeholder]
	if slot == nil || !slot.position.plain() || !slot.position.inFlow || slot.isName() {
		return nil, false
	}
	items, ok := collection("[" + slot.value + "]")
	list, isList := items.([]any)
	return list, ok && isList
}

func (s *substitution) fillScalar(text string, path []string) (any, error) {
	first := s.slots[placeholderPattern.FindString(text)]
	if first == nil {
		return text, nil
	}
	for _, placeholder := range placeholderPattern.FindAllString(text, -1) {
		if slot := s.slots[placeholder]; slot != nil {
			s.size += len(slot.value)
			if s.size > maxSize {
				return nil, errTooLarge(slot.variable)
			}
		}
	}
	if first.position.block() || strings.Contains(text, "\n") {
		escaped, err := s.escapes(text, 0)
		if err != nil {
			return nil, problem.At(s.name, 0, "%s: %v", s.withNames(strings.Join(path, ".")), err)
		}
		return s.replace(text, func(placeholder string, _ *slot) string { return escaped[placeholder] }), nil
	}
	filled := s.replace(text, func(_ string, slot *slot) string { return slot.value })
	if !first.position.plain() || first.isName() || holdsOnlyStrings(path) {
		return filled, nil
	}
	if s.slots[text] == nil {
		return typed(filled), nil
	}
	if first.startsLine {
		// The value may be a fragment of YAML, whose later lines are indented as if it had been pasted here.
		if fragment, ok := collection(first.indent + filled); ok {
			return fragment, nil
		}
	}
	return unquoted(filled), nil
}

// isName reports whether the variable is a name, which stays a string even if it is all digits.
func (s *slot) isName() bool { return s.variable == "CLUSTER_NAME" || s.variable == "NAMESPACE" }

func holdsOnlyStrings(path []string) bool {
	if len(path) < 2 {
		return false
	}
	parent, key := path[len(path)-2], path[len(path)-1]
	switch parent {
	case "labels", "annotations", "matchLabels":
		return key != "[]"
	case "data", "stringData":
		return len(path) == 2
	case "metadata":
		return key == "name" || key == "namespace"
	}
	return false
}

// position is where a placeholder is in parsed YAML.
type position struct {
	// scalar holds the placeholder. It is nil for a placeholder in a comment.
	scalar *yaml.Node
	inFlow bool
}

func (p position) plain() bool { return p.scalar != nil && p.scalar.Style == 0 }

func (p position) block() bool {
	return p.scalar != nil && p.scalar.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
}

// findPositions adds the position of each placeholder under a node.
func findPositions(positions map[string]position, node *yaml.Node, inFlow bool) {
	if node.Kind == yaml.ScalarNode {
		for _, placeholder := range placeholderPattern.FindAllString(node.Value, -1) {
			positions[placeholder] = position{scalar: node, inFlow: inFlow}
		}
	}
	for _, child := range node.Content {
		findPositions(positions, child, node.Style&yaml.FlowStyle != 0)
	}
}

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " "))] }

// typed converts text to a number or a boolean only if that loses nothing: 3 and true, but not 1.30, 0123 or on.
func typed(text string) any {
	f, err := strconv.ParseFloat(text, 64)
	if err == nil && f != math.Trunc(f) && !math.IsNaN(f) && strconv.FormatFloat(f, 'f', -1, 64) == text {
		return f
	}
	return cmp.Or(yamlfile.FlagValue(text), any(text)) // The text null stays a string.
}

var simplyQuoted = regexp.MustCompile(`^(?:"[^"\\\n]*"|'[^'\n]*')$`)

// unquoted converts a value that is the whole of an unquoted scalar, where clusterctl's users expect it to be read as YAML.
func unquoted(value string) any {
	if simplyQuoted.MatchString(value) {
		return value[1 : len(value)-1]
	}
	if strings.HasPrefix(value, "[") || strings.HasPrefix(value, "{") || strings.Contains(value, "\n") {
		if parsed, ok := collection(value); ok {
			return parsed
		}
	}
	return typed(value)
}

// collection parses text that is exactly one list or map, with no anchors or tags.
func collection(text string) (any, bool) {
	roots, _ := yamlfile.ParseNodes(text)
	if len(roots) != 1 || roots[0].Kind == yaml.ScalarNode {
		return nil, false
	}
	return plainData(roots[0], 0)
}

func plainData(node *yaml.Node, depth int) (any, bool) {
	if depth > maxDepth || node.Kind == yaml.AliasNode || node.Anchor != "" || node.Style&yaml.TaggedStyle != 0 {
		return nil, false
	}
	items := make([]any, len(node.Content))
	for i, child := range node.Content {
		var ok bool
		items[i], ok = plainData(child, depth+1)
		if !ok {
			return nil, false
		}
	}
	switch {
	case node.Kind == yaml.SequenceNode:
		return items, true
	case node.Kind == yaml.MappingNode:
		fields := map[string]any{}
		for i := 0; i < len(items); i += 2 {
			key := node.Content[i]
			if _, twice := fields[key.Value]; twice || key.Kind != yaml.ScalarNode {
				return nil, false
			}
			fields[key.Value] = items[i+1]
		}
		return fields, true
	case node.Style != 0:
		return node.Value, true
	case node.Value == "" || node.Value == "null":
		return nil, true
	}
	return typed(node.Value), true
}
