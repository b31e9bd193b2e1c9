package templates

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/problem"
)

const largestSubstitution = 32 << 20

// slotPattern matches what stands in for a value while the text is parsed. It is valid in every style of scalar.
var slotPattern = regexp.MustCompile(`slipwayslot[0-9]+x`)

// slot is one place where a variable's value goes.
type slot struct {
	variable, value string
	// indent is the leading white space of the slot's line.
	indent string
	// opensLine says that nothing else comes before it on that line.
	opensLine bool
	place     place
}

// substitution holds the slots of one rendering, by the word that stands in for each.
type substitution struct {
	name  string
	slots map[string]*slot
}

// Objects substitutes values and returns the Kubernetes objects. An absent value counts as empty.
func (t *Clusterctl) Objects(values map[string]string) ([]*unstructured.Unstructured, error) {
	s, documents, err := t.parse(values)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for len(documents) > 0 {
		fields, _ := documents[0].(map[string]any)
		documents = documents[1:]
		if err := s.checkFrame(fields); err != nil {
			return nil, err
		}
		if items, ok := fields["items"].([]any); ok && fields["kind"] == "List" {
			documents = slices.Concat(items, documents)
			continue
		}
		filled, err := s.fill(fields, nil)
		if err != nil {
			return nil, err
		}
		objects = append(objects, &unstructured.Unstructured{Object: filled.(map[string]any)})
	}
	return objects, nil
}

// Value substitutes values into a template that is one YAML document of any shape, such as a patch.
func (t *Clusterctl) Value(values map[string]string) (any, error) {
	s, documents, err := t.parse(values)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, problem.At(t.name, 0, "must be one YAML document, not %d", len(documents))
	}
	return s.fill(documents[0], nil)
}

// parse reads the text, with slots for values, the way kubectl would.
func (t *Clusterctl) parse(values map[string]string) (*substitution, []any, error) {
	s := &substitution{name: t.name, slots: map[string]*slot{}}
	var out strings.Builder
	size := 0
	err := expand(&out, t.parts, values, func(variable, value string) {
		line := out.String()[strings.LastIndexByte(out.String(), '\n')+1:]
		word := "slipwayslot" + strconv.Itoa(len(s.slots)) + "x"
		s.slots[word] = &slot{variable: variable, value: value, indent: indentOf(line), opensLine: line == indentOf(line)}
		out.WriteString(word)
		size += len(value)
	})
	if err != nil {
		return nil, nil, err
	}
	if size+out.Len() > largestSubstitution {
		return nil, nil, problem.At(t.name, 0, "renders to more than %d MiB; shorten its variables", largestSubstitution>>20)
	}
	places, _, err := locate(out.String())
	if err != nil {
		if lone := loneSlot.FindString(out.String()); lone != "" {
			err = fmt.Errorf("%w; note that %s, on a line of its own, can be the whole value of a field but cannot add fields beside others, which a patch can", err, strings.TrimSpace(lone))
		}
		return nil, nil, s.syntaxError(err)
	}
	for word, slot := range s.slots {
		slot.place = places[word]
	}
	var documents []any
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(out.String()))); ; {
		data, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return s, documents, nil
		}
		if err == nil {
			data, err = yaml.YAMLToJSON(data)
		}
		var document any
		if err == nil {
			err = json.Unmarshal(data, &document)
		}
		if err != nil {
			return nil, nil, s.syntaxError(err)
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
}

var (
	yamlErrorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	loneSlot      = regexp.MustCompile(`(?m)^ *slipwayslot[0-9]+x *$`)
)

func (s *substitution) syntaxError(err error) error {
	line := 0
	if match := yamlErrorLine.FindStringSubmatch(err.Error()); match != nil {
		line, _ = strconv.Atoi(match[1])
	}
	return problem.At(s.name, line, "%s", s.spell(yamlErrorLine.ReplaceAllString(err.Error(), "")))
}

// spell shows slots as the variables that they stand for, never as values.
func (s *substitution) spell(text string) string {
	return s.replace(text, func(_ string, slot *slot) string { return "${" + slot.variable + "}" })
}

func (s *substitution) replace(text string, with func(word string, slot *slot) string) string {
	return slotPattern.ReplaceAllStringFunc(text, func(word string) string {
		if slot := s.slots[word]; slot != nil {
			return with(word, slot)
		}
		return word
	})
}

// checkFrame refuses a document in which a variable could say what object it is.
func (s *substitution) checkFrame(fields map[string]any) error {
	if fields["kind"] == nil || fields["apiVersion"] == nil {
		return problem.At(s.name, 0, "a document has no apiVersion or no kind; each must be a Kubernetes object, written out in the template")
	}
	metadata, _ := fields["metadata"].(map[string]any)
	frame := slices.Concat(slices.Collect(maps.Keys(fields)), slices.Collect(maps.Keys(metadata)))
	for _, key := range []string{"apiVersion", "kind", "metadata", "items"} {
		if text, ok := fields[key].(string); ok {
			frame = append(frame, text)
		}
	}
	slices.Sort(frame)
	for _, text := range frame {
		if slotPattern.MatchString(text) {
			return problem.At(s.name, 0, "%s would let a record choose an object's kind or metadata; write that out in the template", s.spell(text))
		}
	}
	return nil
}

// fill returns a parsed value with its slots filled. The path holds the keys that lead to it.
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
				return nil, problem.At(s.name, 0, "a variable makes two keys of %s the same; give it another value", s.spell(strings.Join(path, ".")))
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

// splice reads the value of [${KEYS}] as the items of that list.
func (s *substitution) splice(item any) ([]any, bool) {
	word, _ := item.(string)
	slot := s.slots[word]
	if slot == nil || !slot.place.plain() || !slot.place.inFlow || slot.isName() {
		return nil, false
	}
	items, ok := collection("[" + slot.value + "]")
	list, isList := items.([]any)
	return list, ok && isList
}

func (s *substitution) fillScalar(text string, path []string) (any, error) {
	first := s.slots[slotPattern.FindString(text)]
	if first == nil {
		return text, nil
	}
	if first.place.block() || strings.Contains(text, "\n") {
		escaped, err := s.escapes(text, 0)
		if err != nil {
			return nil, problem.At(s.name, 0, "%s: %v", s.spell(strings.Join(path, ".")), err)
		}
		return s.replace(text, func(word string, _ *slot) string { return escaped[word] }), nil
	}
	filled := s.replace(text, func(_ string, slot *slot) string { return slot.value })
	if !first.place.plain() || first.isName() || holdsOnlyStrings(path) {
		return filled, nil
	}
	if s.slots[text] == nil {
		return typed(filled), nil
	}
	if first.opensLine {
		// A fragment of YAML, whose later lines are indented as if it had been pasted.
		if fragment, ok := collection(first.indent + filled); ok {
			return fragment, nil
		}
	}
	return unquoted(filled), nil
}

// isName reports whether the slot takes a name, which stays a string even if it is all digits.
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

// place is how a slot is written in a YAML text.
type place struct {
	// scalar holds the slot. It is nil for a slot in a comment.
	scalar *yamlv3.Node
	inFlow bool
}

func (p place) plain() bool { return p.scalar != nil && p.scalar.Style == 0 }

func (p place) block() bool {
	return p.scalar != nil && p.scalar.Style&(yamlv3.LiteralStyle|yamlv3.FoldedStyle) != 0
}

// locate finds the slots of a YAML text, and says whether each of its documents is a map.
func locate(text string) (places map[string]place, allMaps bool, err error) {
	places, allMaps = map[string]place{}, true
	var visit func(node *yamlv3.Node, inFlow bool)
	visit = func(node *yamlv3.Node, inFlow bool) {
		if node.Kind == yamlv3.ScalarNode {
			for _, word := range slotPattern.FindAllString(node.Value, -1) {
				places[word] = place{scalar: node, inFlow: inFlow}
			}
		}
		for _, child := range node.Content {
			visit(child, node.Style&yamlv3.FlowStyle != 0)
		}
	}
	for decoder := yamlv3.NewDecoder(strings.NewReader(text)); ; {
		var document yamlv3.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return places, allMaps, nil
		} else if err != nil {
			return nil, false, err
		}
		for _, root := range document.Content {
			allMaps = allMaps && (root.Kind == yamlv3.MappingNode || root.ShortTag() == "!!null")
		}
		visit(&document, false)
	}
}

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " "))] }
