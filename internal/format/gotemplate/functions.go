package gotemplate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"go.yaml.in/yaml/v2"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// disabledFunctions returns the sprig functions that templates may not call, each with the reason.
func disabledFunctions() map[string]string {
	reasons := map[string]string{}
	for reason, names := range map[string]string{
		"it reads the clock or the time zone, and the same input must render the same output": `now ago date dateInZone
			date_in_zone dateModify date_modify mustDateModify must_date_modify htmlDate htmlDateInZone toDate mustToDate
			unixEpoch durationRound`,
		"it is random, and the same input must render the same output; keep such a value in a Secret": `randAlpha
			randAlphaNum randAscii randNumeric randBytes randInt uuidv4 shuffle bcrypt htpasswd encryptAES genPrivateKey genCA
			genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey`,
		"it depends on the machine that renders; pass the value in": "env expandenv getHostByName osBase osClean osDir osExt osIsAbs",
	} {
		for name := range strings.FieldsSeq(names) {
			reasons[name] = reason
		}
	}
	return reasons
}

func whyUndefined(name string) string {
	if reason, ok := disabledFunctions()[name]; ok {
		return ": " + reason
	}
	return problem.Suggest(name, slices.Sorted(maps.Keys(new(renderer).library())))
}

// library returns sprig's and Helm's functions. It also lists the built-in functions that return strings, so that they
// are wrapped like the rest.
func (r *renderer) library() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	for name := range disabledFunctions() {
		delete(funcs, name)
	}
	for _, name := range []string{"merge", "mergeOverwrite"} {
		must := "mustM" + name[1:]
		funcs[must] = checkedMerge(funcs[must].(mergeFunc))
		funcs[name] = funcs[must]
	}
	maps.Copy(funcs, template.FuncMap{
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
		"include": r.include, "tpl": r.tpl, "required": required, "keys": sortedKeys, "values": sortedValues,
		"toYaml": toYAML, "mustToYaml": toYAML, "toYamlPretty": toYAML,
		"fromYaml":      func(text string) (map[string]any, error) { return fromYAML(r.escaper, text, map[string]any{}) },
		"fromYamlArray": func(text string) ([]any, error) { return fromYAML(r.escaper, text, []any{}) },
		"fromJson":      fromJSON[any], "mustFromJson": fromJSON[any], "fromJsonArray": fromJSON[[]any],
	})
	return funcs
}

func (r *renderer) functions(extra template.FuncMap) template.FuncMap {
	funcs := r.library()
	for name, f := range funcs {
		funcs[name] = r.wrap(name, f)
	}
	for name, f := range extra {
		funcs[name] = intercept(f, func(call invoker, args []any) (any, error) {
			start := time.Now()
			result, err := call(args)
			r.budget.deadline, r.funcErr = r.budget.deadline.Add(time.Since(start)), err
			if err != nil {
				return nil, err
			}
			r.escaper.taint(result)
			return result, r.budget.step()
		})
	}
	maps.Copy(funcs, r.hooks())
	return funcs
}

func required(message string, value any) (any, error) {
	if value == nil || value == "" {
		return nil, errors.New(message)
	}
	return value, nil
}

func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = slices.AppendSeq(keys, maps.Keys(dict))
	}
	slices.Sort(keys)
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}

type mergeFunc = func(map[string]any, ...map[string]any) (any, error)

// checkedMerge merges one map at a time, and refuses a result that contains itself. Such a result would overflow the stack
// in the next merge.
func checkedMerge(merge mergeFunc) mergeFunc {
	return func(into map[string]any, sources ...map[string]any) (any, error) {
		for _, source := range sources {
			merged, err := merge(into, source)
			if err == nil {
				_, err = measure(merged)
			}
			if err != nil {
				return nil, err
			}
			into, _ = merged.(map[string]any)
		}
		return into, nil
	}
}

func toYAML(value any) (string, error) {
	// sigs.k8s.io/yaml would parse JSON as YAML, which refuses some characters that JSON leaves unescaped.
	plain, err := jsonValue(value)
	if err != nil {
		return "", err
	}
	data, err := yaml.Marshal(plain)
	return strings.TrimSuffix(string(data), "\n"), err
}

// jsonValue copies a value as maps, lists and scalars.
func jsonValue(value any) (plain any, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	err = kjson.Unmarshal(data, &plain)
	return plain, err
}

// fromYAML differs from Helm's function in that invalid text is an error, not a map with the key "Error".
func fromYAML[T any](e *escaper, text string, into T) (T, error) {
	source := yamlfile.Source{Name: "its text", Text: text}
	if safe, ok := e.composed[text]; ok && !e.untrusted[text] {
		source.Text, source.Scalar = safe, e.restore
	}
	docs, err := source.Parse()
	if err == nil && len(docs) > 0 {
		err = docs[0].Decode(&into)
	}
	return into, err
}

// fromJSON differs from sprig's function in that integers stay exact.
func fromJSON[T any](text string) (value T, err error) {
	if strings.TrimSpace(text) == "" {
		return value, nil
	}
	err = kjson.Unmarshal([]byte(text), &value)
	return value, err
}

// invoker calls a template function. Variadic arguments are separate elements of args.
type invoker func(args []any) (any, error)

// intercept returns a function that has f's parameters, and passes each call to around.
func intercept(f any, around func(call invoker, args []any) (any, error)) any {
	function, t := reflect.ValueOf(f), reflect.TypeOf(f)
	params := slices.Collect(t.Ins())
	call := func(args []any) (any, error) {
		in := make([]reflect.Value, len(args))
		for i, arg := range args {
			param := params[min(i, len(params)-1)]
			if t.IsVariadic() && i >= len(params)-1 {
				param = param.Elem()
			}
			in[i] = valueOf(arg, param)
		}
		out := function.Call(in)
		if len(out) == 2 && !out[1].IsNil() {
			return nil, out[1].Interface().(error)
		}
		return out[0].Interface(), nil
	}
	errorType := reflect.TypeFor[error]()
	signature := reflect.FuncOf(params, []reflect.Type{t.Out(0), errorType}, t.IsVariadic())
	return reflect.MakeFunc(signature, func(in []reflect.Value) []reflect.Value {
		var args []any
		for i, arg := range in {
			if t.IsVariadic() && i == len(in)-1 {
				for j := range arg.Len() {
					args = append(args, arg.Index(j).Interface())
				}
			} else {
				args = append(args, arg.Interface())
			}
		}
		result, err := around(call, args)
		return []reflect.Value{valueOf(result, t.Out(0)), valueOf(err, errorType)}
	}).Interface()
}

func valueOf(value any, t reflect.Type) reflect.Value {
	if value == nil {
		return reflect.Zero(t)
	}
	return reflect.ValueOf(value)
}

// wrap applies the limits to a library function, and tracks untrusted strings through it.
func (r *renderer) wrap(name string, f any) any {
	if rest, ok := strings.CutPrefix(name, "must"); ok {
		name = strings.ToLower(rest[:1]) + rest[1:]
	}
	return intercept(f, func(call invoker, args []any) (any, error) {
		if err := r.budget.step(); err != nil {
			return nil, err
		}
		if passesValuesThrough(name) {
			return r.callPassThrough(name, call, args)
		}
		if _, err := measure(args); err != nil {
			return nil, err
		}
		if estimate(name, args) > maxSize {
			return nil, errTooLarge
		}
		result, err := call(args)
		if err != nil {
			return nil, err
		}
		size, err := measure(result)
		if err == nil {
			err = r.budget.spend(size)
		}
		if err != nil {
			return nil, err
		}
		return r.escaper.propagate(name, call, args, result)
	})
}

// passesValuesThrough reports whether a function only selects or regroups its arguments, without reading them in full or
// making new strings. include and tpl are listed because capture checks their results.
func passesValuesThrough(name string) bool {
	switch name {
	case "include", "tpl", "required", "default", "empty", "coalesce", "all", "any", "ternary",
		"kindIs", "kindOf", "typeIs", "typeIsLike", "typeOf",
		"list", "tuple", "append", "push", "prepend", "first", "last", "rest", "initial", "reverse", "compact", "slice",
		"dict", "get", "set", "unset", "hasKey", "dig", "pluck", "pick", "omit", "values":
		return true
	}
	return false
}

// callPassThrough calls a function that passes values through. Templates give their whole data to these functions, so
// only what the call adds is measured.
func (r *renderer) callPassThrough(name string, call invoker, args []any) (any, error) {
	for i := 0; name == "dict" && i < len(args); i += 2 {
		// dict converts a key that is not a string to one.
		if _, ok := args[i].(string); !ok {
			if _, err := measure(args[i]); err != nil {
				return nil, err
			}
			args[i] = r.escaper.stringify(args[i])
		}
	}
	result, err := call(args)
	if err != nil {
		return nil, err
	}
	size := itemSize * len(args)
	switch v := reflect.ValueOf(result); name {
	case "set":
		if _, err := measure(args[2]); err != nil {
			return nil, err
		}
	case "include", "tpl":
		size += v.Len()
	case "append", "push", "prepend", "rest", "initial", "reverse", "compact", "values", "omit":
		size += v.Len() * itemSize / 2
	}
	return result, r.budget.spend(size)
}
