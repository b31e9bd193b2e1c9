package gotemplate

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A placeholder is a number between two private-use characters. YAML reads those as letters, and isPlain rejects them.
const placeholderOpen, placeholderClose = "\ue000", "\ue001"

var (
	placeholderPattern = regexp.MustCompile(placeholderOpen + `[0-9]+` + placeholderClose)
	plainPattern       = regexp.MustCompile(`^([A-Za-z][-A-Za-z0-9._/]*|0|-?[1-9][0-9]{0,17})$`)
)

// isPlain reports whether text can be printed anywhere in YAML without a placeholder.
func isPlain(text string) bool {
	if len(text) <= len("false") {
		switch strings.ToLower(text) {
		case "", "true", "false":
			return text == strings.ToLower(text)
		case "y", "n", "yes", "no", "on", "off", "null":
			return false
		}
	}
	return plainPattern.MatchString(text)
}

// placeholder holds the three versions of an untrusted string that can replace its placeholder.
type placeholder struct {
	printed string // For the template's own use: escaped and indented, as its functions left it.
	text    string // For a scalar: escaped, but not indented.
	value   string // For a double-quoted scalar: not escaped, because there YAML would have undone the escapes.
}

// escaper tracks untrusted strings through one render. The "safe text" of a string has a placeholder for each untrusted
// part, and its "real text" has the parts themselves.
//
// Strings are tracked by content, so that templates and functions work on ordinary strings. A trusted string that equals
// an untrusted one is therefore printed as one value too, which can never add structure.
type escaper struct {
	// untrusted holds the strings that must each stay one value.
	untrusted map[string]bool
	// composed maps real text to safe text for strings that mix both kinds, such as the result of toYaml or include.
	composed     map[string]string
	placeholders []placeholder
	numbers      map[placeholder]int
}

func newEscaper() *escaper {
	return &escaper{untrusted: map[string]bool{}, composed: map[string]string{}, numbers: map[placeholder]int{}}
}

// taint marks every string and key in a value as untrusted.
func (e *escaper) taint(value any) {
	// This walks twice as deep as a template can print, so what it cannot reach cannot be printed either.
	_ = walk(reflect.ValueOf(value), -maxDepth, func(text string) error {
		if text != "" {
			e.untrusted[text] = true
		}
		return nil
	})
}

// isTainted reports whether a value holds any untrusted text.
func (e *escaper) isTainted(value any) (found bool) {
	_ = walk(reflect.ValueOf(value), 0, func(text string) error {
		found = found || e.untrusted[text] || e.composed[text] != ""
		return nil
	})
	return found
}

// compose records the safe text of a string that the template built.
func (e *escaper) compose(text, safe string) {
	switch known, ok := e.composed[text]; {
	case safe == text:
	case ok && known != safe && placeholderPattern.ReplaceAllString(known, "_") != placeholderPattern.ReplaceAllString(safe, "_"):
		// The same text was built with two different structures. A later use could mean either, so it becomes one value.
		e.taint(text)
	default:
		e.composed[text] = safe
	}
}

// safeText returns the text to print for a string.
func (e *escaper) safeText(text string) string {
	if e.untrusted[text] {
		if isPlain(text) {
			return text
		}
		return e.newPlaceholder(placeholder{text, text, text})
	}
	if safe, ok := e.composed[text]; ok {
		return safe
	}
	return text
}

// print returns the text to print for any value.
func (e *escaper) print(value any) string {
	if v := reflect.ValueOf(value); v.CanInt() || v.CanUint() || v.CanFloat() {
		// A number is printed as a number, even if an untrusted string has the same digits.
		return fmt.Sprint(value)
	}
	return e.safeText(e.stringify(value))
}

func (e *escaper) stringify(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	if v := reflect.ValueOf(value); v.Kind() == reflect.Pointer && !v.IsNil() {
		if _, ok := value.(fmt.Stringer); !ok {
			value = v.Elem().Interface()
		}
	}
	text := fmt.Sprint(value)
	if e.isTainted(value) {
		e.taint(text)
	}
	return text
}

func (e *escaper) newPlaceholder(p placeholder) string {
	number, ok := e.numbers[p]
	if !ok {
		number = len(e.placeholders)
		e.placeholders, e.numbers[p] = append(e.placeholders, p), number
	}
	return placeholderOpen + strconv.Itoa(number) + placeholderClose
}

func (e *escaper) replace(safe string, with func(placeholder) string) string {
	if !strings.Contains(safe, placeholderOpen) {
		return safe
	}
	return placeholderPattern.ReplaceAllStringFunc(safe, func(match string) string {
		number, err := strconv.Atoi(match[len(placeholderOpen) : len(match)-len(placeholderClose)])
		if err != nil || number >= len(e.placeholders) {
			return match
		}
		return with(e.placeholders[number])
	})
}

// realText replaces the placeholders in safe text.
func (e *escaper) realText(safe string) string {
	return e.replace(safe, func(p placeholder) string { return p.printed })
}

func (e *escaper) realSize(safe string) (size int) {
	rest := e.replace(safe, func(p placeholder) string { size += len(p.printed); return "" })
	return size + len(rest)
}

// restore replaces the placeholders in a parsed scalar.
func (e *escaper) restore(scalar string, doubleQuoted bool) string {
	return e.replace(scalar, func(p placeholder) string {
		if doubleQuoted {
			return p.value
		}
		return p.text
	})
}

// propagate records which parts of a function's result are untrusted. A function that formats or encodes text is called
// again with safe text, which separates the template's own text from the rest. Any other result is untrusted as a whole.
func (e *escaper) propagate(name string, call invoker, args []any, result any) (any, error) {
	// Decoded text is always untrusted, because even a plain string can decode to anything.
	if name != "b64dec" && name != "b32dec" && !e.isTainted(args) {
		return result, nil
	}
	var safe any
	var err error
	safeText := func(arg any) any { return e.print(arg) }
	switch text, _ := result.(string); name {
	case "merge", "mergeOverwrite", "deepCopy", "concat", "uniq", "without", "chunk", "keys":
		return result, nil
	case "indent", "nindent":
		pad := "\n" + strings.Repeat(" ", args[0].(int))
		safe, err = call([]any{args[0], e.replace(e.safeText(args[1].(string)), func(p placeholder) string {
			p.printed = strings.ReplaceAll(p.printed, "\n", pad)
			return e.newPlaceholder(p)
		})})
	case "toYaml", "toYamlPretty", "toJson", "toPrettyJson", "toRawJson":
		safe, err = e.encode(name, call, args[0])
		if safe, ok := safe.(string); ok {
			result = e.realText(safe)
		}
	case "quote":
		var quoted []string
		for _, arg := range args {
			if arg != nil {
				quoted = append(quoted, e.quote(e.stringify(arg)))
			}
		}
		safe = strings.Join(quoted, " ")
	case "printf":
		if format := args[0].(string); !e.isTainted(format) {
			operands := e.mapTainted(args[1:], func(arg any) any { return operand{e, arg} })
			safe = e.ifSafeTextOf(text, fmt.Sprintf(format, operands...))
		}
	case "print", "println", "cat", "squote", "toString":
		safe, err = call(e.mapTainted(args, safeText))
		safe = e.ifSafeTextOf(text, safe)
	case "join":
		if list, plainErr := jsonValue(args[1]); plainErr == nil {
			if list, ok := list.([]any); ok {
				safe, err = call([]any{args[0], e.mapTainted(list, safeText)})
				safe = e.ifSafeTextOf(text, safe)
			}
		}
	case "trim", "trimAll", "trimPrefix", "trimSuffix", "replace":
		if !e.untrusted[args[len(args)-1].(string)] {
			safe, err = call(e.mapTainted(args, safeText))
			safe = e.ifSafeTextOf(text, safe)
		}
	}
	if safe, ok := safe.(string); ok {
		e.compose(result.(string), safe)
	} else {
		e.taint(result)
	}
	return result, err
}

// ifSafeTextOf returns safe if its real text equals text, and otherwise nil.
func (e *escaper) ifSafeTextOf(text string, safe any) any {
	if safe, ok := safe.(string); ok && e.realSize(safe) == len(text) && e.realText(safe) == text {
		return safe
	}
	return nil
}

// mapTainted returns a copy of args in which convert has replaced each argument that holds untrusted text.
func (e *escaper) mapTainted(args []any, convert func(any) any) []any {
	out := slices.Clone(args)
	for i, arg := range args {
		if e.isTainted(arg) {
			out[i] = convert(arg)
		}
	}
	return out
}

func (e *escaper) quote(text string) string {
	if e.safeText(text) == text {
		return strconv.Quote(text)
	}
	return `"` + e.escape(text, strconv.Quote) + `"`
}

// operand is an untrusted argument of printf. It formats itself as safe text.
type operand struct {
	escaper *escaper
	value   any
}

func (o operand) Format(to fmt.State, verb rune) {
	format := fmt.FormatString(to, verb)
	text := fmt.Sprintf(format, o.value)
	if value, ok := o.value.(string); ok && format == "%q" {
		text = o.escaper.quote(value)
	} else {
		if !ok || text != value {
			o.escaper.taint(text)
		}
		text = o.escaper.safeText(text)
	}
	_, _ = io.WriteString(to, text)
}

// encode runs toYaml or toJson with a double-quoted placeholder for each untrusted string. That is correct both when the
// result becomes part of the document and when it becomes the text of a file embedded in it.
func (e *escaper) encode(name string, call invoker, value any) (any, error) {
	plain, err := jsonValue(value)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(name, "toYaml") {
		return call([]any{e.escapeAll(plain, quoteJSON)})
	}
	// Every escape that strconv.Quote writes is valid in YAML.
	safe, err := call([]any{e.escapeAll(plain, strconv.Quote)})
	text, _ := safe.(string)
	return placeholderPattern.ReplaceAllString(text, `"$0"`), err
}

func quoteJSON(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes.
	return strings.TrimSuffix(quoted.String(), "\n")
}

func (e *escaper) escapeAll(value any, quote func(string) string) any {
	switch v := value.(type) {
	case string:
		if e.safeText(v) != v {
			return e.escape(v, quote)
		}
	case []any:
		for i, item := range v {
			v[i] = e.escapeAll(item, quote)
		}
	case map[string]any:
		// The keys are sorted so that placeholders get the same numbers in every render.
		out := make(map[string]any, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			out[e.escapeAll(key, quote).(string)] = e.escapeAll(v[key], quote)
		}
		return out
	}
	return value
}

// escape returns a placeholder for the text that quote puts between its quotation marks.
func (e *escaper) escape(text string, quote func(string) string) string {
	quoted := quote(text)
	escaped := quoted[1 : len(quoted)-1]
	return e.newPlaceholder(placeholder{printed: escaped, text: escaped, value: text})
}
