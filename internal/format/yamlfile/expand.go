package yamlfile

import (
	"go.yaml.in/yaml/v3"

	"slipway.dev/slipway/internal/base/problem"
)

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
			return problem.At(e.source.Name, key.Line, "a key must be text, not a map or a list; quote a value that starts with {{ or [")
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
