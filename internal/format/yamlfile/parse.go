package yamlfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	yamlv4 "go.yaml.in/yaml/v4"

	"slipway.dev/slipway/internal/base/problem"
)

// maxMarks limits the punctuation marks in a text, such as ":" and "- ". Each can start a value, so counting them bounds
// memory before parsing begins. One value can cost over 1 KiB, counting the copies that a render makes.
const maxMarks = 400_000

// Parse returns a file's documents. It skips empty ones, and replaces a List with its items.
func Parse(name string, data []byte) ([]*Document, error) {
	text, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	return Source{Name: name, Text: EndLine(text)}.Parse()
}

// Unmarshal decodes a file of one document, as Document.Decode does. An empty file leaves into as it is.
func Unmarshal(name string, data []byte, into any) error {
	docs, err := Parse(name, data)
	switch {
	case err != nil || len(docs) == 0:
		return err
	case len(docs) > 1:
		return problem.At(name, docs[1].Line(""),
			"a second document starts here, but this file takes one; remove it or the --- before it")
	}
	return docs[0].Decode(into)
}

// Source is YAML or JSON that is already text, such as a template's output.
type Source struct {
	// Name is the file to name in errors.
	Name string
	// Text is UTF-8 with LF line ends. The caller limits its size.
	Text string
	// Line, if set, maps a line of Text to a line of the file.
	Line func(int) int
	// Scalar, if set, may replace each scalar's text. A scalar that it changes is a string, whatever the new text looks like.
	Scalar func(text string, doubleQuoted bool) string
	// Inspect, if set, is called with each document before its aliases are resolved.
	Inspect func(root *yaml.Node)
}

// Parse returns the text's documents, as the function Parse does.
func (s Source) Parse() ([]*Document, error) {
	if s.Line == nil {
		s.Line = func(line int) int { return line }
	}
	if countMarks(s.Text) > maxMarks {
		return nil, problem.At(s.Name, 0, "the YAML has more than the limit of %d keys and items; split it", maxMarks)
	}
	roots, isJSON := parseJSON(s.Text)
	if !isJSON {
		var err error
		roots, err = ParseNodes(s.Text)
		if err != nil {
			return nil, s.syntaxError(err)
		}
	}
	var docs []*Document
	tree := &expander{source: s, anchors: map[*yaml.Node]extent{}}
	for _, root := range roots {
		if s.Inspect != nil {
			s.Inspect(root)
		}
		root, _, err := tree.expand(root, 0)
		if err != nil {
			return nil, err
		}
		docs = appendFlat(docs, &Document{File: s.Name, root: root})
	}
	return docs, errors.Join(tree.duplicates...)
}

// appendFlat appends a document, or the items of a List.
func appendFlat(docs []*Document, d *Document) []*Document {
	if isNull(d.root) {
		return docs
	}
	_, items := entry(d.root, "items")
	if !strings.HasSuffix(d.Kind(), "List") || items == nil || items.Kind != yaml.SequenceNode && !isNull(items) {
		return append(docs, d)
	}
	for _, item := range items.Content {
		docs = appendFlat(docs, &Document{File: d.File, root: item})
	}
	return docs
}

func countMarks(text string) (n int) {
	for _, mark := range []string{",", ":", "?", "[", "{", "- ", "-\n", "-\t", "\n---"} {
		n += strings.Count(text, mark)
	}
	return n
}

// ParseNodes returns the root node of each YAML document in text. It applies no limits and resolves no aliases.
func ParseNodes(text string) (roots []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content[0])
	}
}

// parseJSON is ParseNodes for a stream of JSON objects or arrays. The YAML parser cannot read such a stream, nor the
// escapes \/ and \ud83d\ude00. If text is anything else, ok is false, and the YAML parser reads or refuses it.
func parseJSON(text string) (roots []*yaml.Node, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	open, line := []*yaml.Node{{}}, 1 // The first node collects the roots.
	for len(open) <= maxDepth {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return open[0].Content, errors.Is(err, io.EOF) && len(open) == 1
		}
		line += strings.Count(text[start:decoder.InputOffset()], "\n")
		parent, node := open[len(open)-1], &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			node.Kind, node.Style, open = yaml.MappingNode, yaml.FlowStyle, append(open, node)
		case json.Delim('['):
			node.Kind, node.Style, open = yaml.SequenceNode, yaml.FlowStyle, append(open, node)
		case nil:
			node.Value = "null"
		default:
			node.Value = fmt.Sprint(token)
		}
		if _, isString := token.(string); isString {
			node.Style = yaml.DoubleQuotedStyle
		}
		// The JSON decoder turns half of a surrogate pair into U+FFFD without an error.
		if len(open) == 1 || strings.Contains(node.Value, "\ufffd") {
			break
		}
		node.Tag = node.ShortTag()
		parent.Content = append(parent.Content, node)
	}
	return nil, false
}

var (
	errorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	tabIndent   = regexp.MustCompile(`^[ -]*\t`)
)

// syntaxError reports text that yaml v3 refused with err. v3 names the start of the enclosing block, or no line at all,
// so the position comes from v4. v4 cannot be the parser, because it refuses YAML that kubectl accepts, such as [-f, -].
func (s Source) syntaxError(err error) error {
	exact, ok := errors.AsType[*yamlv4.LoadError](yamlv4.Load([]byte(s.Text), new([]yamlv4.Node), yamlv4.WithAllDocuments()))
	if !ok { // v4 accepts the text, so v3's line has to do.
		exact = &yamlv4.LoadError{Message: errorPrefix.ReplaceAllString(err.Error(), "")}
		_, _ = fmt.Sscanf(err.Error(), "yaml: line %d:", &exact.Mark.Line)
	}
	// An error about a control character has an offset and no line.
	line := cmp.Or(exact.Mark.Line, lineAt(s.Text, min(exact.Mark.Index, len(s.Text))))
	lines, message := strings.Split(strings.TrimSuffix(s.Text, "\n"), "\n"), exact.Message
	line = min(line, len(lines)) // v4 places the end of a text on the line after its last.
	switch start := exact.ContextMark.Line; {
	case strings.Contains(message, "exceeded max depth"):
		return problem.At(s.Name, s.Line(line), tooDeep)
	case exact.Stage == yamlv4.ScannerStage && tabIndent.MatchString(lines[line-1]):
		message = "this line is indented with a tab; YAML takes only spaces"
	case start > 0 && start != line:
		message += fmt.Sprintf(" %s that starts on line %d", exact.ContextMsg, s.Line(start))
	}
	return problem.At(s.Name, s.Line(line), "not valid YAML: %s", message)
}

const (
	maxDepth = 100
	tooDeep  = "the YAML is nested more than the limit of 100 levels"

	// maxCopied limits the bytes that aliases add to a file. Each value counts as its text plus nodeWeight.
	maxCopied  = 32 << 20
	nodeWeight = 64

	// maxProblems limits the errors for one file, so that the first ones stay visible.
	maxProblems = 50
)

// extent is the size in bytes and the nesting depth of a value whose aliases are resolved.
type extent struct{ weight, height int }

// expander resolves aliases and merge keys in place, so that the rest of the package sees only maps, lists and scalars.
// An anchored node is shared, not copied.
type expander struct {
	source     Source
	anchors    map[*yaml.Node]extent
	copied     int
	duplicates []error
}

func (e *expander) expand(n *yaml.Node, depth int) (*yaml.Node, extent, error) {
	n.Line = e.source.Line(n.Line)
	if n.Kind == yaml.AliasNode {
		return e.follow(n, depth)
	}
	if depth > maxDepth {
		return nil, extent{}, problem.At(e.source.Name, n.Line, tooDeep)
	}
	if n.Kind == yaml.ScalarNode && e.source.Scalar != nil {
		if text := e.source.Scalar(n.Value, n.Style&yaml.DoubleQuotedStyle != 0); text != n.Value {
			n.Value, n.Tag, n.Style = text, "!!str", yaml.DoubleQuotedStyle
		}
	}
	size := extent{weight: nodeWeight + len(n.Value)}
	for i, part := range n.Content {
		part, partSize, err := e.expand(part, depth+1)
		if err != nil {
			return nil, size, err
		}
		n.Content[i] = part
		size = extent{size.weight + partSize.weight, max(size.height, partSize.height+1)}
	}
	if n.Anchor != "" {
		e.anchors[n] = size
	}
	if n.Kind == yaml.MappingNode {
		return n, size, e.merge(n)
	}
	return n, size, nil
}

func (e *expander) follow(alias *yaml.Node, depth int) (*yaml.Node, extent, error) {
	size, ok := e.anchors[alias.Alias]
	e.copied += size.weight
	switch {
	case !ok:
		return nil, size, problem.At(e.source.Name, alias.Line, "the alias *%s is inside its own anchor", alias.Value)
	case e.copied > maxCopied:
		return nil, size, problem.At(e.source.Name, alias.Line, "aliases such as *%s expand past the limit of 32 MiB", alias.Value)
	case depth+size.height > maxDepth:
		return nil, size, problem.At(e.source.Name, alias.Line, tooDeep)
	}
	return alias.Alias, size, nil
}

// merge replaces a map's merge keys (<<) with the entries that they refer to, and records duplicate keys. The map's own
// keys take precedence, then earlier merges.
func (e *expander) merge(n *yaml.Node) error {
	var merged []*yaml.Node
	own, lines := n.Content[:0], map[string]int{}
	for key, value := range entries(n) {
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return problem.At(e.source.Name, key.Line,
				"a key must be text, not a map or a list; quote a value that starts with {{ or [")
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case !repeated:
			own, lines[key.Value] = append(own, key, value), key.Line
		case len(e.duplicates) < maxProblems:
			e.duplicates = append(e.duplicates, problem.At(e.source.Name, key.Line,
				"the key %q is already set on line %d; remove one, or put --- between two documents", key.Value, first))
		}
	}
	for _, from := range merged {
		if from.Kind != yaml.MappingNode {
			return problem.At(e.source.Name, n.Line, "the merge key << takes a map or a list of maps")
		}
		for key, value := range entries(from) {
			if _, set := lines[key.Value]; !set {
				own, lines[key.Value] = append(own, key, value), key.Line
			}
		}
	}
	n.Content = own
	return nil
}
