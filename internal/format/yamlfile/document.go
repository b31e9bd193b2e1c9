package yamlfile

import (
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"slipway.dev/slipway/internal/base/problem"
)

// Document is one YAML document. Its methods name a field by a path such as spec.nodePools[1].name.
// A key that contains dots may be written as it is, or in brackets.
type Document struct {
	// File is the name that errors give.
	File string

	root *yaml.Node
}

// Kind returns the document's Kubernetes kind, or "".
func (d *Document) Kind() string { return d.Scalar("kind") }

// Scalar returns a field's text as it was written, or "" if the field is absent or not a scalar.
func (d *Document) Scalar(field string) string {
	if found := find(d.root, field); found.exact {
		return found.value.Value
	}
	return ""
}

// Has reports whether a field is present and not null.
func (d *Document) Has(field string) bool { return find(d.root, field).exact && !d.IsNull(field) }

// IsNull reports whether a field is present and null.
func (d *Document) IsNull(field string) bool {
	found := find(d.root, field)
	return found.exact && isNull(found.value)
}

// Expect returns an error unless a top-level key has the wanted value.
func (d *Document) Expect(key, want string) error {
	switch got := d.Scalar(key); {
	case got == want:
		return nil
	case got != "":
		return d.Locate(problem.Field(key, "is %q, but must be %s", got, want))
	}
	if near := similarKey(d.root, key); near != nil {
		return d.Locate(problem.Field(near.Value, "unknown field; did you mean %q?", key))
	}
	return d.Locate(problem.Field(key, `is missing; add "%s: %s"`, key, want))
}

// Line returns the line of a field or, if the field is absent, of its nearest ancestor.
func (d *Document) Line(field string) int { return find(d.root, field).line }

// Remove drops a key from its map, if it is there.
func (d *Document) Remove(field string) {
	if found := find(d.root, field); found.exact && found.parent != nil && found.parent.Kind == yaml.MappingNode {
		i := slices.Index(found.parent.Content, found.key)
		found.parent.Content = slices.Delete(found.parent.Content, i, i+2)
	}
}

// Locate adds this document's file and line to each problem in err that has a field but no file.
func (d *Document) Locate(err error) error {
	switch e := err.(type) { //nolint:errorlint // This walks the tree of errors itself.
	case *problem.Problem:
		if e.File == "" && e.Field != "" {
			return &problem.Problem{File: d.File, Line: d.Line(e.Field), Field: e.Field, Message: e.Message}
		}
	case interface{ Unwrap() []error }:
		if parts := slices.Clone(e.Unwrap()); errors.Join(parts...).Error() == err.Error() {
			for i, part := range parts {
				parts[i] = d.Locate(part)
			}
			return errors.Join(parts...)
		}
	case interface{ Unwrap() error }:
		// fmt.Errorf fixes its text when it is called, so the inner error's part of that text has to be replaced.
		if inner := e.Unwrap(); inner != nil {
			located := d.Locate(inner)
			return &locatedError{err, strings.Replace(err.Error(), inner.Error(), located.Error(), 1)}
		}
	}
	return err
}

type locatedError struct {
	cause error
	text  string
}

func (r *locatedError) Error() string { return r.text }
func (r *locatedError) Unwrap() error { return r.cause }

// match is the deepest node that a path leads to. exact is true if the whole path exists.
type match struct {
	parent, key, value *yaml.Node
	line               int
	exact              bool
}

func find(root *yaml.Node, path string) match {
	at := match{value: root, line: root.Line}
	for path != "" {
		key, value, rest := descend(at.value, strings.TrimPrefix(path, "."))
		if value == nil {
			return at
		}
		at, path = match{parent: at.value, key: key, value: value, line: key.Line}, rest
	}
	at.exact = true
	return at
}

// descend follows the first element of a path. For an item of a list, key and value are the same node.
func descend(n *yaml.Node, path string) (key, value *yaml.Node, rest string) {
	if inside, ok := strings.CutPrefix(path, "["); ok {
		name, rest, _ := strings.Cut(inside, "]")
		if i, err := strconv.Atoi(name); err == nil && n.Kind == yaml.SequenceNode && i >= 0 && i < len(n.Content) {
			return n.Content[i], n.Content[i], rest
		}
		key, value = entry(n, strings.Trim(name, `"`))
		return key, value, rest
	}
	for k, v := range entries(n) {
		after, ok := strings.CutPrefix(path, k.Value)
		if ok && k.Value != "" && (after == "" || after[0] == '.' || after[0] == '[') && (key == nil || len(k.Value) > len(key.Value)) {
			key, value, rest = k, v, after
		}
	}
	return key, value, rest
}

func entries(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

func entry(n *yaml.Node, name string) (key, value *yaml.Node) {
	for key, value := range entries(n) {
		if key.Value == name {
			return key, value
		}
	}
	return nil, nil
}

// similarKey returns a key of the map that is probably a misspelling of name, or nil.
func similarKey(n *yaml.Node, name string) *yaml.Node {
	for key := range entries(n) {
		if key.Value != name && problem.Suggest(key.Value, []string{name}) != "" {
			return key
		}
	}
	return nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// child returns the path of a field, for errors. It truncates the path, because otherwise every value under a very long
// key would hold a copy of that key.
func child(path, field string) string {
	const longest = 300
	if len(path) > longest {
		return path
	}
	if path != "" && field != "" && field[0] != '[' {
		path += "."
	}
	path += field
	if len(path) > longest {
		return strings.ToValidUTF8(path[:longest], "") + "……"
	}
	return path
}
