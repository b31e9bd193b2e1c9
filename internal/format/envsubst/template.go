// Package envsubst fills templates in clusterctl's ${VARIABLE} syntax. The rest of Slipway uses it through pkg/templates.
//
// clusterctl pastes values into the text and then parses it, so a value can rewrite the document. This package prevents
// that, and gives the same result as clusterctl for ordinary values:
//
//   - template.go parses and evaluates the ${...} expressions.
//   - substitute.go parses the YAML with a placeholder in place of each value, and then puts each value inside the
//     scalar that holds its placeholder. A value that is a whole unquoted scalar may be a number, a boolean, a list or a
//     map. It can never add an object, or choose an object's kind.
//   - fields.go pastes a value that is on a line of its own, if the caller lets that variable add fields.
//   - embedded.go escapes a value that ends up in a YAML or INI file which is itself embedded in a scalar.
//
// A template may have 100,000 expressions, and may render to 32 MiB.
package envsubst

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/drone/envsubst/v2"
	"github.com/drone/envsubst/v2/parse"

	"slipway.dev/slipway/internal/base/problem"
)

// Template is a parsed template. It is safe for concurrent use.
type Template struct {
	name string
	// parts holds the text nodes and the expressions, in order.
	parts []parse.Node
}

// Variable is a variable that a template uses. templates.Variable documents the fields.
type Variable struct {
	Name     string
	Default  *string
	Required bool
}

// maxExpressions limits the stack of envsubst's parser, which recurses once for each expression.
const maxExpressions = 100_000

var spacedVariable = regexp.MustCompile(`\$\{\s*([A-Za-z0-9_$]+)\s*\}`)

// Parse parses a template. The name is used in errors.
func Parse(name, text string) (*Template, error) {
	if strings.Count(text, "${") > maxExpressions {
		return nil, problem.At(name, 0, "has more than the limit of 100,000 ${...} expressions")
	}
	text = spacedVariable.ReplaceAllString(text, "$${$1}")
	if strings.ContainsRune(text, 0) {
		return nil, problem.At(name, 0, "holds a NUL byte; it is not a text file")
	}
	tree, err := parse.Parse(text)
	if err != nil {
		line := 1 + slices.IndexFunc(strings.Split(text, "\n"), func(line string) bool {
			_, err := parse.Parse(line)
			return err != nil
		})
		return nil, problem.At(name, line, "%v in a ${...} expression; write $${ for a literal ${", err)
	}
	t := &Template{name: name}
	for pending := []parse.Node{tree.Root}; len(pending) > 0; {
		node := pending[0]
		if list, ok := node.(*parse.ListNode); ok {
			pending = slices.Concat(list.Nodes, pending[1:])
			continue
		}
		t.parts, pending = append(t.parts, node), pending[1:]
	}
	return t, nil
}

// Variables returns the template's variables, sorted by name. As in clusterctl, the first use of a variable decides
// whether it is required, and a variable that is used only inside another expression is not.
func (t *Template) Variables() []Variable {
	var found []Variable
	seen := map[string]bool{}
	queue := slices.Clone(t.parts)
	for i := 0; i < len(queue); i++ {
		call, ok := queue[i].(*parse.FuncNode)
		if !ok {
			continue
		}
		queue = append(queue, call.Args...)
		if seen[call.Param] {
			continue
		}
		seen[call.Param] = true
		v := Variable{Name: call.Param, Required: i < len(t.parts) && !givesDefault(call)}
		if givesDefault(call) {
			v.Default = new(defaultText(call.Args))
		}
		found = append(found, v)
	}
	slices.SortFunc(found, func(a, b Variable) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// Text substitutes values as plain text, for a template that is one name or value. An absent value counts as empty.
func (t *Template) Text(values map[string]string) (string, error) {
	var out strings.Builder
	err := expand(&out, t.parts, values, func(variable, value string) error {
		out.WriteString(value)
		if out.Len() > maxSize {
			return errTooLarge(variable)
		}
		return nil
	})
	return out.String(), err
}

// expand writes the template's own text, including defaults, to out. It calls emit for each value of a variable.
func expand(out *strings.Builder, nodes []parse.Node, values map[string]string, emit func(variable, value string) error) error {
	for _, node := range nodes {
		switch node := node.(type) {
		case *parse.TextNode:
			out.WriteString(node.Value)
		case *parse.FuncNode:
			if givesDefault(node) && values[node.Param] == "" {
				if err := expand(out, node.Args, values, emit); err != nil {
					return err
				}
				continue
			}
			value, err := evaluate(node, values)
			if err != nil {
				return err
			}
			if value != "" {
				if err := emit(node.Param, value); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// maxTrimmed limits the input of the # and % operators, which take quadratic time or space.
const maxTrimmed = 4096

// evaluate applies an expression's operator. envsubst cannot evaluate a parsed node, so the expression is written out again,
// with each operand as a variable so that no value is parsed.
func evaluate(call *parse.FuncNode, values map[string]string) (result string, err error) {
	value := values[call.Param]
	if call.Name == "" || givesDefault(call) {
		return value, nil
	}
	if len(value) > maxTrimmed && strings.ContainsAny(call.Name, "#%") && len(call.Args) > 0 {
		return "", problem.New("%s is over %d bytes, too long for the template's %s operator", call.Param, maxTrimmed, call.Name)
	}
	operands := map[string]string{"V": value}
	var names []string
	for i, arg := range call.Args {
		name := fmt.Sprintf("A%d", i)
		operands[name], err = (&Template{parts: []parse.Node{arg}}).Text(values)
		if err != nil {
			return "", err
		}
		names = append(names, "${"+name+"}")
	}
	if call.Name == "//" && strings.Count(value, operands["A0"])*len(operands["A1"]) > maxSize {
		return "", errTooLarge(call.Param)
	}
	expression := "${V" + call.Name + strings.Join(names, call.Name[:1]) + "}"
	switch {
	case call.Name == "#" && len(names) == 0:
		expression = "${#V}"
	case call.Name[0] == '/' && len(names) == 1:
		expression = "${V" + call.Name + names[0] + "/}"
	}
	defer func() { // envsubst panics on a substring of negative length.
		if recover() != nil {
			err = errors.New("its operands are out of range")
		}
		if err != nil {
			err = problem.New("the template's %s operator cannot be applied to %s: %v", call.Name, call.Param, err)
		}
	}()
	return envsubst.Eval(expression, func(name string) string { return operands[name] })
}

// givesDefault reports whether an expression has a default. envsubst treats :? and :+ as defaults too.
func givesDefault(call *parse.FuncNode) bool {
	return slices.Contains([]string{"=", ":=", ":-", ":?", ":+"}, call.Name)
}

// defaultText returns a default as text, with ${NAME} for each variable in it.
func defaultText(nodes []parse.Node) string {
	var out strings.Builder
	for _, node := range nodes {
		switch node := node.(type) {
		case *parse.TextNode:
			out.WriteString(node.Value)
		case *parse.FuncNode:
			out.WriteString("${" + node.Param + "}")
		}
	}
	return out.String()
}
