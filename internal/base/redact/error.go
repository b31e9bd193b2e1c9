package redact

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"slipway.dev/slipway/internal/base/problem"
)

const hint = " (the rest may quote a Secret; whoever may read that sees it with slipway apply --show-sensitive)"

// withheldError prints only the public parts of its cause. errors.Is and errors.As still see the cause.
type withheldError struct {
	text  string
	cause error
}

func (e *withheldError) Error() string { return e.text }
func (e *withheldError) Unwrap() error { return e.cause }

// Withhold returns an error that wraps err and prints only its public parts. Joined errors stay joined. With nil words
// it returns err.
func Withhold(err error, words *Words) error { return WithholdDiffering(err, words, nil) }

// WithholdDiffering is Withhold for the error of a render. standIn holds the errors of the same render with stand-ins for
// its secrets. An error that is among those does not depend on a secret, and stays as it is.
func WithholdDiffering(err error, words *Words, standIn error) error {
	if err == nil || words == nil {
		return err
	}
	parts, public, hinted := problem.Split(err), problem.Split(standIn), false
	for i, part := range slices.Backward(parts) {
		text, full := cmp.Or(words.describe(part), "failed"), Details(part)
		if text == full || slices.ContainsFunc(public, func(other error) bool { return other.Error() == part.Error() }) {
			continue
		}
		if !hinted && alphanumerics(text) != alphanumerics(full) {
			text, hinted = text+hint, true
		}
		parts[i] = &withheldError{text: text, cause: part}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return errors.Join(parts...)
}

func alphanumerics(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(c rune) bool { return !isAlphanumeric(c) }), "")
}

// Details returns the text of err with all that was withheld from it. Only someone who may read the Secrets may see it.
func Details(err error) string {
	var causes []error
	switch err := err.(type) {
	case *withheldError:
		return Details(err.cause)
	case interface{ Unwrap() error }:
		causes = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		causes = err.Unwrap()
	}
	done, rest := "", err.Error()
	for _, cause := range causes {
		if cause == nil {
			continue
		}
		before, after, found := strings.Cut(rest, cause.Error())
		if found {
			done, rest = done+before+Details(cause), after
		}
	}
	return done + rest
}

// describe returns the public parts of an error.
func (w *Words) describe(err error) string {
	parts := problem.Split(err)
	if len(parts) > 1 {
		lines := make([]string, len(parts))
		for i, part := range parts {
			lines[i] = w.describe(part)
		}
		return join(lines, "\n")
	}
	switch err := parts[0].(type) {
	case *withheldError:
		return w.describe(err.cause)
	case *problem.Problem:
		public := problem.Problem{File: w.Name(err.File), Line: err.Line, Field: w.Field(err.Field)}
		public.Message = cmp.Or(w.Summary(err.Message), "failed")
		if err.Format != "" && !isBare(err.Format) {
			public.Message, public.Field = w.sprintf(err.Format, err.Args), err.Field
		}
		return public.Error()
	case interface{ Unwrap() error }:
		cause := err.Unwrap()
		if cause == nil {
			break
		}
		before, after, found := strings.Cut(err.(error).Error(), cause.Error())
		if found {
			return join([]string{w.Summary(before), w.describe(cause), w.Summary(after)}, ": ")
		}
	}
	return w.Summary(err.Error())
}

func join(parts []string, separator string) string {
	return strings.Join(slices.Compact(slices.DeleteFunc(parts, func(part string) bool { return part == "" })), separator)
}

// isBare reports whether a format only passes on a text that was made elsewhere.
func isBare(format string) bool { return format == "%s" || format == "%v" }

func (w *Words) sprintf(format string, args []any) string {
	public := make([]any, len(args))
	for i, arg := range args {
		public[i] = w.argument(arg, isBare(format))
	}
	return fmt.Sprintf(format, public...)
}

func (w *Words) argument(arg any, bare bool) any {
	err, isError := arg.(error)
	if isError {
		return cmp.Or(w.describe(err), Mask)
	}
	// Slipway's own counts and durations are integers, and its enumerations are named string types.
	value := reflect.ValueOf(arg)
	_, plain := arg.(string)
	if value.CanInt() || value.Kind() == reflect.String && !plain {
		return arg
	}
	text := fmt.Sprint(arg)
	if text == "" || !bare && w.Public(text) {
		return text
	}
	// A Stringer names an object, a release or a chart.
	if _, named := arg.(fmt.Stringer); named {
		kind, name, hasKind := strings.Cut(text, " ")
		if hasKind && knownKinds()[kind] {
			return kind + " " + w.Name(name)
		}
		return w.Name(text)
	}
	return cmp.Or(w.Summary(text), Mask)
}
