package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"mvdan.cc/sh/v3/syntax"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/templates"
)

// inert is a character with no meaning to a shell, to YAML or to Jinja.
const inert = "\u00b7"

var (
	// special matches an ASCII character that can mean something to a shell.
	special = regexp.MustCompile(`[^\w@%+=:,./\x{80}-\x{10ffff}-]`)
	// jinjaTag matches what cloud-init evaluates before the shell reads a script.
	jinjaTag = regexp.MustCompile(`\{[{%#]`)
	// runsScript matches the start of a command whose next argument is a script.
	runsScript = regexp.MustCompile(`(^|[ /])(eval|((ba|da|a|k|z)?sh|su|runuser)( .+)? -\w*c)$`)
)

// checkShell refuses each value from the record or a Secret that would not stay one word in a shell script of the objects.
// It renders again with the value's special characters replaced by inert. If a script then parses differently, the shell
// would have acted on those characters.
func (e *executor) checkShell(ctx context.Context, s scope, values map[string]string, objects contract.Set) error {
	candidates := slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(name string) bool {
		return !e.template.hasVariable(name) || !special.MatchString(values[name]) || e.givenBy(s, name, values[name]) == ""
	})
	if len(candidates) == 0 {
		return nil
	}
	actual := scriptsOf(ctx, objects)
	if len(actual) == 0 || len(e.scriptsWith(ctx, s, values, actual, candidates...)) == 0 {
		return nil
	}
	var problems []error
	for _, name := range candidates {
		var fields []string
		for at, script := range e.scriptsWith(ctx, s, values, actual, name) {
			if !staysOneWord(actual[at], script, makeInert(values[name])) {
				fields = append(fields, at.kind+" "+at.field)
			}
		}
		if len(fields) > 0 {
			problems = append(problems, problem.Field(e.givenBy(s, name, values[name]),
				"%s would not stay one word in the shell script of %s; take the spaces, quotes and shell characters out of it, "+
					"or patch template %s to put it in single quotes",
				name, slices.Min(fields), e.template.ref))
		}
	}
	return errors.Join(problems...)
}

// givenBy returns the field of the record that gives a variable this value, or "" if the template does.
func (e *executor) givenBy(s scope, name, value string) string {
	_, fixed := e.template.spec.Fixed[name]
	switch {
	case fixed:
		return ""
	case s.variables[name] == value:
		return s.field + ".variables." + name
	case e.record.Spec.Variables[name] == value:
		return "spec.variables." + name
	case e.secrets[name] == value:
		return "spec.variablesFrom"
	}
	return ""
}

func makeInert(value string) string { return special.ReplaceAllString(value, inert) }

// scriptsWith returns the scripts that hold any of the named variables, with those variables made inert.
func (e *executor) scriptsWith(ctx context.Context, s scope, values map[string]string, actual scripts, names ...string) scripts {
	changed := maps.Clone(values)
	for _, name := range names {
		changed[name] = makeInert(values[name])
	}
	found := maps.Clone(actual)
	objects, err := e.executePatched(ctx, s, changed, map[string]bool{})
	if err == nil {
		found = scriptsOf(ctx, objects)
	} else {
		// The template fails without the real values, so they are replaced in the real scripts instead.
		for at := range found {
			for _, name := range names {
				found[at] = strings.ReplaceAll(found[at], values[name], changed[name])
			}
		}
	}
	maps.DeleteFunc(found, func(at scriptLocation, script string) bool {
		return actual[at] == "" || strings.Count(script, inert) == strings.Count(actual[at], inert)
	})
	return found
}

// staysOneWord reports whether a script parses as it does with an inert value. A value that the template runs as a
// command by itself is meant to be shell code, and passes.
func staysOneWord(script, withInert, inertValue string) bool {
	want, err := outlineOf(withInert)
	if err != nil {
		return false
	}
	if slices.Contains(want.statements, inertValue) {
		return true
	}
	got, err := outlineOf(script)
	return err == nil && slices.Equal(got.nodes, want.nodes)
}

// outline is the syntax of a script, without the special characters that the shell takes literally.
type outline struct {
	nodes []string
	// statements holds the text of each statement.
	statements []string
}

func outlineOf(script string) (outline, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return outline{}, err
	}
	o := outline{nodes: jinjaTag.FindAllString(script, -1)}
	for node := range syntax.Preorder(file) {
		o.nodes = append(o.nodes, fmt.Sprintf("%T", node))
		switch node := node.(type) {
		case *syntax.Lit:
			o.addText(node.Value)
		case *syntax.SglQuoted:
			o.addText(node.Value)
		case *syntax.Stmt:
			o.nodes = append(o.nodes, fmt.Sprint(node.Background, node.Negated))
			o.statements = append(o.statements, script[node.Pos().Offset():node.End().Offset()])
		case *syntax.CallExpr:
			if err := o.addArguments(node.Args); err != nil {
				return outline{}, err
			}
		}
	}
	return o, nil
}

func (o *outline) addText(text string) {
	o.nodes = append(o.nodes, strings.ReplaceAll(makeInert(text), inert, ""))
}

// addArguments adds the unquoted characters that expand into several words, and the scripts that sh -c and eval are given.
func (o *outline) addArguments(arguments []*syntax.Word) error {
	var before []string
	for _, argument := range arguments {
		for _, part := range argument.Parts {
			if unquoted, ok := part.(*syntax.Lit); ok {
				o.nodes = append(o.nodes, expanding.FindAllString(unquoted.Value, -1)...)
			}
		}
		text := literalText(argument.Parts)
		if !runsScript.MatchString(strings.Join(before, " ")) {
			before = append(before, text)
			continue
		}
		inner, err := outlineOf(text)
		if err != nil {
			return err
		}
		o.nodes, o.statements = append(o.nodes, inner.nodes...), append(o.statements, inner.statements...)
	}
	return nil
}

// expanding matches the characters of globs, brace expansions and home folders, and the backslash that a shell would drop.
var expanding = regexp.MustCompile(`[*?[{~\\]`)

// escapedInQuotes undoes the escapes that a shell undoes inside double quotes.
var escapedInQuotes = strings.NewReplacer(`\"`, `"`, `\$`, `$`, "\\`", "`", `\\`, `\`)

// literalText returns a word without its quotes, with a letter in place of each expansion.
func literalText(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(escapedInQuotes.Replace(part.Value))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(literalText(part.Parts))
		default:
			text.WriteString("x")
		}
	}
	return text.String()
}

var (
	// scriptField matches the fields that bootstrap and infrastructure providers give to a shell.
	scriptField  = regexp.MustCompile(`(?i)(commands|commandOverride|commandToExecute|script)$`)
	shellShebang = regexp.MustCompile(`^\s*#!.*\b(ba|da|a|k|z)?sh\b`)
)

// scripts holds the shell scripts of a set of objects, by the field that has each.
type scripts map[scriptLocation]string

type scriptLocation struct {
	// object is the object's position in its set, since its name can depend on a variable.
	object      int
	kind, field string
}

// scriptsOf finds the shell scripts in objects, including those that the patches of a ClusterClass add for their Cluster.
func scriptsOf(ctx context.Context, objects contract.Set) scripts {
	found := scripts{}
	for i, o := range objects {
		found.add(scriptLocation{object: i, kind: o.GetKind()}, o.Object)
		if contract.Is(o, contract.ClusterClass) {
			found.addPatches(ctx, scriptLocation{object: i, kind: o.GetKind()}, o, objects.Cluster())
		}
	}
	return found
}

// add records the scripts in a field's value. A list of commands is one script, as it is for cloud-init.
func (s scripts) add(at scriptLocation, value any) {
	switch value := value.(type) {
	case string:
		isOther := strings.HasPrefix(value, "#!")
		if shellShebang.MatchString(value) || scriptField.MatchString(at.field) && !isOther {
			s[at] += value + "\n"
		}
	case []any:
		for i, item := range value {
			if _, isText := item.(string); isText && scriptField.MatchString(at.field) {
				s.add(at, item)
			} else {
				s.add(at.child(fmt.Sprintf("[%d]", i)), item)
			}
		}
	case map[string]any:
		for key, field := range value {
			s.add(at.child("."+key), field)
		}
		file, _ := value["path"].(string)
		content, _ := value["content"].(string)
		if strings.HasSuffix(file, ".sh") {
			s[at.child(".content")] = content
		}
	}
}

func (p scriptLocation) child(step string) scriptLocation {
	p.field = strings.TrimPrefix(p.field+step, ".")
	return p
}

// addPatches records the scripts that Cluster API will build from a ClusterClass's inline patches and a Cluster's variables.
func (s scripts) addPatches(ctx context.Context, at scriptLocation, class, cluster contract.Object) {
	for i, patch := range contract.Maps(contract.Field(class, "spec.patches")) {
		for j, definition := range contract.Maps(patch["definitions"]) {
			for k, operation := range contract.Maps(definition["jsonPatches"]) {
				target, _ := operation["path"].(string)
				field := path.Base(strings.TrimRight(target, "/-0123456789"))
				location := at.child(fmt.Sprintf("spec.patches[%d].definitions[%d].jsonPatches[%d], for %s", i, j, k, field))
				s.add(location, patchValue(ctx, operation, topologyVariables(cluster)))
			}
		}
	}
}

// patchValue returns the value that a JSON patch of a ClusterClass takes from variables, or nil if there is none.
func patchValue(ctx context.Context, operation, variables map[string]any) any {
	if name, ok := contract.At(operation, "valueFrom.variable").(string); ok {
		return contract.At(variables, name)
	}
	text, _ := contract.At(operation, "valueFrom.template").(string)
	if text == "" {
		return nil
	}
	// A template that fails is reported by Cluster API, which then makes no machines from it.
	patch := templates.GoTemplate{Name: "patch", Files: map[string]string{"patch": text}, Data: variables, Untrusted: []any{variables}}
	documents, _ := patch.Documents(ctx)
	if len(documents) == 0 {
		return nil
	}
	value, _ := documents[0].Fragment()
	return value
}

// topologyVariables returns a copy of a Cluster's variables, with enough of Cluster API's built-in ones for a patch to run.
func topologyVariables(cluster contract.Object) map[string]any {
	variables := map[string]any{}
	for _, part := range []string{"cluster", "cluster.topology", "cluster.network", "controlPlane", "machineDeployment", "machinePool"} {
		section(variables, "builtin."+part)["version"] = contract.Field(cluster, "spec.topology.version")
	}
	for _, variable := range contract.Maps(contract.Field(cluster, "spec.topology.variables")) {
		name, _ := variable["name"].(string)
		variables[name] = variable["value"]
	}
	return runtime.DeepCopyJSON(variables)
}
