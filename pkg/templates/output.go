package templates

import (
	"bytes"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/yamlfile"
)

// Output is what a template rendered.
type Output struct {
	// Text has tokens in place of untrusted strings. Read it with Documents or Objects.
	Text string

	name   string
	lines  []int32
	shield *shield
}

// SourceLine returns the line of the template that wrote a line of Text. What a partial wrote has the line of its call.
func (o Output) SourceLine(renderedLine int) int {
	if renderedLine < 1 || len(o.lines) == 0 {
		return renderedLine
	}
	return int(o.lines[min(renderedLine, len(o.lines))-1])
}

// Documents parses the output, with the untrusted strings back in place and the template's own line numbers.
func (o Output) Documents() ([]*yamlfile.Document, error) {
	return yamlfile.Source{Name: o.name, Text: o.Text, Line: o.SourceLine, Scalar: o.shield.restore}.Parse()
}

// Objects reads the output as Kubernetes manifests.
func (o Output) Objects() ([]*unstructured.Unstructured, error) { return objects(o.Documents()) }

// Objects reads text that is no template as Kubernetes manifests.
func Objects(name, text string) ([]*unstructured.Unstructured, error) {
	return objects(yamlfile.Parse(name, []byte(text)))
}

func objects(docs []*yamlfile.Document, err error) ([]*unstructured.Unstructured, error) {
	if err != nil {
		return nil, err
	}
	all, problems := make([]*unstructured.Unstructured, len(docs)), make([]error, len(docs))
	for i, doc := range docs {
		all[i], problems[i] = doc.Object()
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return all, nil
}

// recorder keeps the output, and the source line of each of its lines.
type recorder struct {
	text  strings.Builder
	lines []int32
	// literals gives the line of each piece of the main file's text. text/template writes those very slices.
	literals map[*byte]int32
	// current is the line of the action that is being printed.
	current int32
	started bool // whether the last line has more than spaces
}

func newRecorder() *recorder { return &recorder{literals: map[*byte]int32{}, current: 1} }

func (r *recorder) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	line, literal := r.literals[&p[0]]
	if literal {
		r.current = line
	}
	for piece := range bytes.Lines(p) {
		if len(r.lines) == 0 {
			r.lines = append(r.lines, r.current)
		}
		if !r.started {
			r.lines[len(r.lines)-1], r.started = r.current, len(bytes.TrimSpace(piece)) > 0
		}
		if piece[len(piece)-1] == '\n' {
			if literal {
				r.current++
			}
			r.lines, r.started = append(r.lines, r.current), false
		}
	}
	return r.text.Write(p)
}
