// Package problem marks errors that come from bad input. They give exit code 2, and they stall a record if its reconcile
// has no other kind of error.
package problem

import (
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
)

// Problem is one fault in the input, with as much of its location as is known.
type Problem struct {
	File    string
	Line    int
	Field   string
	Message string

	// Format and Args are what Message was made from, if that is known. Package redact rebuilds the message from them.
	Format string
	Args   []any
}

// Error reads "file:line: field: message", without the parts that are unknown.
func (p *Problem) Error() string {
	var parts []string
	switch {
	case p.File != "" && p.Line > 0:
		parts = append(parts, fmt.Sprintf("%s:%d", p.File, p.Line))
	case p.File != "":
		parts = append(parts, p.File)
	}
	if p.Field != "" {
		parts = append(parts, p.Field)
	}
	return strings.Join(append(parts, p.Message), ": ")
}

// Text marks an argument of a message as Slipway's own prose, which can hold no secret.
type Text string

// New returns a problem with no location.
func New(format string, a ...any) error { return At("", 0, format, a...) }

// Field returns a problem with a field of a record, such as spec.nodePools[1].name.
func Field(field, format string, a ...any) error {
	return &Problem{Field: field, Message: fmt.Sprintf(format, a...), Format: format, Args: a}
}

// At returns a problem with a line of a file. Line 0 means the whole file.
func At(file string, line int, format string, a ...any) error {
	return &Problem{File: file, Line: line, Message: fmt.Sprintf(format, a...), Format: format, Args: a}
}

// Is reports whether err is a problem, wraps one, or joins one with other errors.
func Is(err error) bool { return errors.As(err, new(*Problem)) }

// Terminal reports whether trying again cannot help, because every error that err wraps or joins is a problem. An
// error with a Terminal method decides for itself and for all that it wraps.
func Terminal(err error) bool {
	switch err := err.(type) {
	case *Problem:
		return true
	case interface{ Terminal() bool }:
		return err.Terminal()
	case interface{ Unwrap() error }:
		return Terminal(err.Unwrap())
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(err.Unwrap(), func(each error) bool { return !Terminal(each) })
	}
	return false
}

// Split returns the errors that errors.Join joined into err, at any depth, or else err alone. It does not split other
// errors with several causes, which have a text, and may have methods, of their own.
func Split(err error) (parts []error) {
	if err == nil {
		return nil
	}
	if reflect.TypeOf(err) != reflect.TypeOf(errors.Join(err, err)) {
		return []error{err}
	}
	for _, part := range err.(interface{ Unwrap() []error }).Unwrap() {
		parts = append(parts, Split(part)...)
	}
	return parts
}

// Recover turns a panic into an error, so that one record cannot end a process that serves a fleet. Call it with defer.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a bug in Slipway: %v\n%s", cause, debug.Stack())
	}
}
