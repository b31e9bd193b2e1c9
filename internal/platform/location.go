package platform

import (
	"errors"
	"fmt"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/templates"
)

// location is a field in one of a platform's files or in a record. Errors are reported at a location.
type location struct {
	file string
	path string
	// line returns a field's line in the file as it was written, before any template ran. It may be nil.
	line func(path string) int
}

func (l location) field(name string) location {
	if l.path != "" {
		name = l.path + "." + name
	}
	l.path = name
	return l
}

func (l location) item(list string, index int) location {
	return l.field(fmt.Sprintf("%s[%d]", list, index))
}

func (l location) problem(format string, a ...any) error {
	found := &problem.Problem{File: l.file, Field: l.path, Message: fmt.Sprintf(format, a...)}
	if l.line != nil {
		found.Line = l.line(l.path)
	}
	return found
}

// within reports err at this location. A problem's own field is taken as relative to it.
func (l location) within(err error) error {
	var moved []error
	for _, each := range distinct(err) {
		if found, ok := errors.AsType[*problem.Problem](each); ok && found.Field != "" {
			moved = append(moved, l.field(found.Field).problem("%s", found.Message))
		} else {
			moved = append(moved, l.problem("%v", each))
		}
	}
	return errors.Join(moved...)
}

// decode reads a file's one YAML document strictly. A file with none leaves into as it is.
func decode[D templates.Document](file string, documents []D, into any) (location, error) {
	switch len(documents) {
	case 0:
		return location{file: file}, nil
	case 1:
		return location{file: file, line: documents[0].Line}, documents[0].Decode(into)
	}
	return location{}, problem.At(file, documents[1].Line(""), "a second YAML document starts here; remove the --- before it")
}
