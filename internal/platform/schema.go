package platform

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"slipway.dev/slipway/internal/problem"
)

const schemaURL = "slipway:///schema"

func compileSchema(at place, schema map[string]any) (*jsonschema.Schema, error) {
	if schema == nil {
		return nil, nil
	}
	compiler := jsonschema.NewCompiler()
	// The default loader would follow a $ref to a file on the machine that renders.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(schemaURL, schema); err != nil {
		return nil, at.problem("%v", err)
	}
	compiled, err := compiler.Compile(schemaURL)
	var invalid *jsonschema.SchemaValidationError
	var causes *jsonschema.ValidationError
	if errors.As(err, &invalid) && errors.As(invalid.Err, &causes) {
		first := leaves(causes)[0]
		_, field, _ := find(schema, first.InstanceLocation)
		at.path += field
		return nil, at.problem("is not valid JSON Schema: %s", describe(first))
	}
	if err != nil {
		return nil, at.problem("is not valid JSON Schema, with every $ref inside itself: %v", err)
	}
	return compiled, nil
}

// checkValues holds merged values to the schema. It never repeats a value that is among secret. With partial, values
// from Secrets were not read, so one that is missing is no fault.
func (p *Platform) checkValues(at place, values, secret map[string]any, partial bool) error {
	if p.schema == nil {
		return nil
	}
	var failed *jsonschema.ValidationError
	if err := p.schema.Validate(values); !errors.As(err, &failed) {
		return err
	}
	var problems []error
	for _, leaf := range leaves(failed) {
		_, field, _ := find(values, leaf.InstanceLocation)
		_, _, isSecret := find(secret, leaf.InstanceLocation)
		at := place{at.file, at.path + field, at.line}
		switch fault := leaf.ErrorKind.(type) {
		case *kind.Required:
			for _, name := range fault.Missing {
				if !partial {
					problems = append(problems, at.field(name).problem("is required by platform %s", p.Ref()))
				}
			}
		case *kind.AdditionalProperties:
			for _, name := range fault.Properties {
				problems = append(problems, at.field(name).problem("platform %s has no such value%s",
					p.Ref(), problem.Suggest(name, p.properties(leaf.SchemaURL))))
			}
		case *kind.Type:
			hint := ""
			if slices.Contains(fault.Want, "string") && (fault.Got == "number" || fault.Got == "boolean") {
				hint = "; put it in quotes"
			}
			if !partial || !isSecret {
				problems = append(problems, at.problem("%s%s", describe(leaf), hint))
			}
		default:
			if !isSecret || len(leaf.InstanceLocation) == 0 {
				problems = append(problems, at.problem("%s", describe(leaf)))
			} else if !partial {
				problems = append(problems, at.problem("the value from the Secret does not meet the schema's %q", strings.Join(fault.KeywordPath(), ".")))
			}
		}
	}
	// The validator walks maps in no fixed order, and a status must not change between runs.
	slices.SortFunc(problems, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(problems...)
}

// properties lists the keys that the part of the schema at a URL declares.
func (p *Platform) properties(location string) []string {
	u, err := url.Parse(location)
	if err != nil {
		return nil
	}
	found, _, _ := find(p.config.Schema, strings.Split(u.Fragment+"/properties", "/")[1:])
	declared, _ := found.(map[string]any)
	return slices.Sorted(maps.Keys(declared))
}

func leaves(err *jsonschema.ValidationError) []*jsonschema.ValidationError {
	if len(err.Causes) == 0 {
		return []*jsonschema.ValidationError{err}
	}
	var all []*jsonschema.ValidationError
	for _, cause := range err.Causes {
		all = append(all, leaves(cause)...)
	}
	return all
}

func describe(err *jsonschema.ValidationError) string {
	return err.ErrorKind.LocalizedString(message.NewPrinter(language.English))
}
