package platform

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/bounded"
	"slipway.dev/slipway/internal/base/problem"
)

// maxExact is the largest integer that Helm and Flux keep exact, because they hold numbers as float64.
const maxExact = 1 << 53

// parseValues reads a record's free-form values. Integers stay int64, so a template never prints one as 1.2e+11.
func parseValues(field string, raw *apiextensionsv1.JSON) (map[string]any, error) {
	if raw == nil || len(raw.Raw) == 0 {
		return nil, nil
	}
	var values map[string]any
	if err := kjson.Unmarshal(raw.Raw, &values); err != nil {
		return nil, problem.Field(field, "must be a map of values")
	}
	return values, checkNumbers(location{path: field}, values)
}

// checkNumbers refuses each number that Helm would round.
func checkNumbers(at location, value any) error {
	var problems []error
	inexact := false
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			problems = append(problems, checkNumbers(at.field(key), v[key]))
		}
	case []any:
		for i, item := range v {
			problems = append(problems, checkNumbers(location{at.file, fmt.Sprintf("%s[%d]", at.path, i), at.line}, item))
		}
	case int64:
		inexact = v > maxExact || v < -maxExact
	case float64:
		inexact = math.Abs(v) > maxExact
	}
	if inexact {
		return at.problem("Helm would round a number above 2^53; put it in quotes")
	}
	return errors.Join(problems...)
}

// merge returns a deep copy of the maps, each overriding those before it. Nested maps are merged, and all else is replaced.
func merge(layers ...map[string]any) map[string]any {
	merged := map[string]any{}
	for _, layer := range layers {
		for key, value := range layer {
			under, _ := merged[key].(map[string]any)
			if over, isMap := value.(map[string]any); isMap {
				merged[key] = merge(under, over)
			} else {
				merged[key] = clone(value)
			}
		}
	}
	return merged
}

func clone(value any) any {
	switch v := value.(type) {
	case map[string]any:
		return merge(v)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = clone(item)
		}
		return items
	case float64:
		if v == math.Trunc(v) && math.Abs(v) <= maxExact {
			return int64(v)
		}
	}
	return value
}

func toJSON(values map[string]any) (*apiextensionsv1.JSON, error) {
	if len(values) == 0 {
		return nil, nil
	}
	raw, err := json.Marshal(values)
	return &apiextensionsv1.JSON{Raw: raw}, err
}

// nest turns the path a.b and a value into {a: {b: value}}. A dot after a backslash is part of its key.
func nest(path string, value any) map[string]any {
	for i := range len(path) {
		if path[i] == '.' && !strings.HasSuffix(path[:i], `\`) {
			path, value = path[:i], nest(path[i+1:], value)
			break
		}
	}
	return map[string]any{strings.ReplaceAll(path, `\.`, "."): value}
}

// find follows a path of keys and indexes. It also returns the path as a field, such as .a[0].b.
func find(value any, path []string) (found any, field string, ok bool) {
	ok = true
	for _, key := range path {
		list, isList := value.([]any)
		if i, err := strconv.Atoi(key); isList && err == nil && i >= 0 && i < len(list) {
			value, field = list[i], fmt.Sprintf("%s[%d]", field, i)
			continue
		}
		object, _ := value.(map[string]any)
		value, ok = object[key]
		field += "." + key
	}
	return value, field, ok
}

const schemaURL = "slipway:///schema"

func compileSchema(at location, schema map[string]any) (*jsonschema.Schema, error) {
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

// schemaCheck is the input of checkSchema.
type schemaCheck struct {
	Platform               v1.VersionedRef
	Schema, Values, Secret map[string]any
	Partial                bool
}

var (
	tasks      = &bounded.Group{Name: "platform"}
	schemaTask = bounded.Define(tasks, checkSchema)
)

func init() { tasks.Serve() }

// checkValues validates merged values against the schema. Its errors never quote a value that is in secret. If partial is
// true, the values from Secrets were not read, so a missing value is not an error.
func (p *Platform) checkValues(ctx context.Context, at location, values, secret map[string]any, partial bool) error {
	if p.config.Schema == nil {
		return nil
	}
	// References can make the work grow exponentially with the schema's size, so it runs in a child process with limits.
	violations, err := schemaTask.Run(ctx, configFile+": schema", schemaCheck{p.Ref(), p.config.Schema, values, secret, partial})
	problems := []error{err}
	for _, violation := range violations {
		problems = append(problems, location{at.file, at.path + violation.Field, at.line}.problem("%s", violation.Message))
	}
	return errors.Join(problems...)
}

const maxViolations = 100

// checkSchema returns the first violations of the schema. Each one's field is relative to the values.
func checkSchema(_ *bounded.Call, in schemaCheck) (violations []problem.Problem, err error) {
	schema, err := compileSchema(location{}, in.Schema)
	if err != nil {
		return nil, err
	}
	var failed *jsonschema.ValidationError
	if err := schema.Validate(in.Values); !errors.As(err, &failed) {
		return nil, err
	}
	for _, leaf := range leaves(failed) {
		_, field, _ := find(in.Values, leaf.InstanceLocation)
		_, _, isSecret := find(in.Secret, leaf.InstanceLocation)
		add := func(under, format string, a ...any) {
			violations = append(violations, problem.Problem{Field: field + under, Message: fmt.Sprintf(format, a...)})
		}
		switch violation := leaf.ErrorKind.(type) {
		case *kind.Required:
			for _, name := range violation.Missing {
				if !in.Partial {
					add("."+name, "is required by platform %s", in.Platform)
				}
			}
		case *kind.AdditionalProperties:
			for _, name := range violation.Properties {
				add("."+name, "platform %s has no such value%s", in.Platform, problem.Suggest(name, properties(in.Schema, leaf.SchemaURL)))
			}
		case *kind.Type:
			hint := ""
			if slices.Contains(violation.Want, "string") && (violation.Got == "number" || violation.Got == "boolean") {
				hint = "; put it in quotes"
			}
			if !in.Partial || !isSecret {
				add("", "%s%s", describe(leaf), hint)
			}
		default:
			if !isSecret || len(leaf.InstanceLocation) == 0 {
				add("", "%s", describe(leaf))
			} else if !in.Partial {
				add("", "the value from the Secret does not meet the schema's %q", strings.Join(violation.KeywordPath(), "."))
			}
		}
	}
	// The validator walks maps in no fixed order, and a status must not change between runs.
	slices.SortFunc(violations, func(a, b problem.Problem) int { return strings.Compare(a.Error(), b.Error()) })
	violations = slices.CompactFunc(violations, func(a, b problem.Problem) bool { return a.Error() == b.Error() })
	return violations[:min(len(violations), maxViolations)], nil
}

// properties lists the keys that the part of the schema at a URL declares.
func properties(schema map[string]any, location string) []string {
	u, err := url.Parse(location)
	if err != nil {
		return nil
	}
	found, _, _ := find(schema, strings.Split(u.Fragment+"/properties", "/")[1:])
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
