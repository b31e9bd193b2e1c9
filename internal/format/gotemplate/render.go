// Package gotemplate renders Go templates, with sprig's and Helm's functions, to YAML documents. The rest of Slipway uses
// it through pkg/templates. Start with Render, in render.go. It gives three guarantees.
//
// The same input gives the same output (functions.go). A template has no clock, randomness, environment, files or DNS, and
// the functions keys and values sort their results.
//
// An untrusted string, such as a record's value, cannot change the structure of the YAML (escape.go). Functions and
// comparisons see the string as it is. But where the template prints it, or anything derived from it, the output gets a
// placeholder instead. Render parses that output, and only then replaces each placeholder inside the scalar that holds it.
// So the string stays one value whether it is printed bare, in quotes or in a block, and tpl never executes it. Printed
// bare, an integer, true and false get their YAML types, and everything else is a string. A template that wants structure
// from a string must call fromYaml or fromJson.
//
// A render cannot exhaust the process (limits.go). It fails after 10 seconds, 2,000,000 loop iterations and calls, 100
// levels of nesting, 32 MiB of output or in one value, or 256 MiB of values in all. text/template has no such limits, so
// instrument.go adds checks to each parsed template, and functions.go wraps each function in them.
package gotemplate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// Input is a Go template and its data. templates.GoTemplate documents the fields.
type Input struct {
	Name      string
	Files     map[string]string
	Data      any
	Untrusted []any
	Funcs     template.FuncMap
	Strict    bool
}

// Render executes a template and parses its output. Errors and documents refer to the template's lines, and a partial's
// output has the line of its call. An error from one of the input's Funcs is wrapped, not reported as a problem.
func Render(ctx context.Context, in Input) ([]*yamlfile.Document, error) {
	if _, ok := in.Files[in.Name]; !ok {
		return nil, problem.New("there is no template %q%s", in.Name, problem.Suggest(in.Name, slices.Sorted(maps.Keys(in.Files))))
	}
	r := &renderer{budget: &budget{ctx: ctx, deadline: time.Now().Add(maxTime)}, escaper: newEscaper(), out: newRecorder(), name: in.Name}
	r.escaper.taint(in.Untrusted)
	r.set = template.New("").Option("missingkey=zero")
	if in.Strict {
		r.set.Option("missingkey=error")
	}
	r.set.Funcs(r.functions(in.Funcs))

	// The main file comes last, so that its definitions win.
	partials := slices.DeleteFunc(slices.Sorted(maps.Keys(in.Files)), func(name string) bool { return name == in.Name })
	for _, name := range append(partials, in.Name) {
		if err := r.parse(name, in.Files[name]); err != nil {
			return nil, r.explain(err)
		}
	}
	if err := r.set.ExecuteTemplate(&limitedWriter{budget: r.budget, to: r.out}, in.Name, in.Data); err != nil {
		return nil, r.explain(err)
	}
	if r.escaper.realSize(r.out.text.String()) > maxSize {
		return nil, r.explain(errTooLarge)
	}
	return yamlfile.Source{Name: in.Name, Text: r.out.text.String(), Line: r.out.sourceLine, Scalar: r.escaper.restore}.Parse()
}

// renderer is the state of one Render.
type renderer struct {
	name    string
	set     *template.Template
	budget  *budget
	escaper *escaper
	out     *recorder
	// funcErr is the error from one of Input.Funcs, which is not a mistake in the template.
	funcErr error
}

func (r *renderer) include(name string, data any) (string, error) {
	if r.set.Lookup(name) == nil {
		var known []string
		for _, t := range r.set.Templates() {
			known = append(known, t.Name())
		}
		slices.Sort(known)
		return "", fmt.Errorf("no template is named %q%s", name, problem.Suggest(name, known))
	}
	return r.capture(name, data)
}

// inlineName is the name of the text given to tpl.
const inlineName = "<tpl>"

func (r *renderer) tpl(text string, data any) (string, error) {
	set, err := r.set.Clone()
	if err != nil {
		return "", err
	}
	outer := r.set
	r.set = set
	defer func() { r.set = outer }()
	// The name must differ at each depth, because text/template does not let blank text replace an existing template.
	name := inlineName + strconv.Itoa(r.budget.depth)
	if err := r.parse(name, r.escaper.safeText(text)); err != nil {
		return "", err
	}
	return r.capture(name, data)
}

// capture executes a template for include or tpl. It returns the real text, and records which parts of it are untrusted.
func (r *renderer) capture(name string, data any) (string, error) {
	var safe strings.Builder
	if err := r.set.ExecuteTemplate(&limitedWriter{budget: r.budget, to: &safe}, name, data); err != nil {
		return "", err
	}
	if r.escaper.realSize(safe.String()) > maxSize {
		return "", errTooLarge
	}
	text := r.escaper.realText(safe.String())
	r.escaper.compose(text, safe.String())
	return text, nil
}

var (
	errorLocation = regexp.MustCompile(`template: ([^\n]*?):(\d+)(?::\d+)?: (?:executing "[^"]*" at <((?s).*?)>: )?`)
	errorCall     = regexp.MustCompile(`^error calling (fail|required|slipway\w+): `)
	undefined     = regexp.MustCompile(`^function "(\w+)" not defined`)
)

// explain reduces text/template's chain of errors to the innermost file, line and cause.
func (r *renderer) explain(err error) error {
	if cause := context.Cause(r.budget.ctx); cause != nil {
		return fmt.Errorf("rendering %s: %w", r.name, cause)
	}
	if _, ok := errors.AsType[template.ExecError](err); !ok && problem.Is(err) {
		return err
	}
	file, line, message, expression := r.name, 0, err.Error(), ""
	for _, m := range errorLocation.FindAllStringSubmatch(err.Error(), -1) {
		if !strings.HasPrefix(m[1], inlineName) {
			file = m[1]
			line, _ = strconv.Atoi(m[2])
		}
		_, message, _ = strings.Cut(message, m[0])
		expression = m[3]
	}
	if r.funcErr != nil {
		return fmt.Errorf("%s:%d: %w", file, line, r.funcErr)
	}
	switch m := undefined.FindStringSubmatch(message); {
	case m != nil:
		message += whyUndefined(m[1])
	case errorCall.MatchString(message):
		message = errorCall.ReplaceAllString(message, "")
	case strings.HasPrefix(message, "error calling "):
		message = strings.TrimPrefix(message, "error calling ")
	case strings.HasPrefix(message, "nil pointer evaluating"):
		message = expression + ": a value on the way to it is not set; set it, or guard it with if, with or dig"
	case expression != "":
		message = expression + ": " + message
	}
	return problem.At(file, line, "%s", r.escaper.realText(message))
}
