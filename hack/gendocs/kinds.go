package main

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func kindsPage(kinds []kind) []byte {
	page := bytes.NewBufferString(generatedNote)
	fmt.Fprintf(page, "# Kinds\n\nAll have `apiVersion: %s`. A required field is required when its parent is set.\n"+
		"[Files](files.md#editors) says how to give an editor the schemas.\n\n| Kind | Scope | Schema |\n|---|---|---|\n", kinds[0].apiVersion())
	for _, k := range kinds {
		fmt.Fprintf(page, "| [%s](#%s) | %s | [%s](../../%[4]s) |\n", k.Names.Kind, k.Names.Singular, k.Scope, k.schemaPath())
	}
	for _, k := range kinds {
		root := k.schema()
		fmt.Fprintf(page, "\n## %s\n\n%s\n", k.Names.Kind, strings.Join(append([]string{root.Description}, rules(root)...), " "))
		for _, part := range []string{"spec", "status"} {
			if schema, ok := root.Properties[part]; ok {
				page.WriteString("\n| Field | Type | Meaning |\n|---|---|---|\n")
				writeField(page, part, schema, slices.Contains(root.Required, part))
			}
		}
	}
	return page.Bytes()
}

func writeField(page *bytes.Buffer, path string, s apiextensionsv1.JSONSchemaProps, required bool) {
	typeName := typeOf(s)
	if required {
		typeName += ", required"
	}
	notes := append([]string{cell(s.Description)}, rules(s)...)
	if s.Default != nil && s.Type != "object" {
		notes = append(notes, "Default: `"+strings.Trim(string(s.Default.Raw), `"`)+"`.")
	}
	inner := s
	if s.Items != nil {
		inner = *s.Items.Schema
		notes = append(notes, rules(inner)...)
	} else if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		inner = *s.AdditionalProperties.Schema
	}
	fmt.Fprintf(page, "| `%s` | %s | %s |\n", path, typeName, strings.TrimSpace(strings.Join(notes, " ")))

	switch {
	case strings.HasSuffix(path, ".conditions"), inner.Properties["matchExpressions"].Type != "":
		return // Kubernetes documents its own conditions and label selectors.
	case s.Items != nil:
		path += "[]"
	case s.AdditionalProperties != nil:
		path += ".*"
	}
	for _, name := range slices.Sorted(maps.Keys(inner.Properties)) {
		writeField(page, path+"."+name, inner.Properties[name], slices.Contains(inner.Required, name))
	}
}

func typeOf(s apiextensionsv1.JSONSchemaProps) string {
	switch {
	case s.Items != nil:
		return "list of " + typeOf(*s.Items.Schema)
	case s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil:
		return "map of " + typeOf(*s.AdditionalProperties.Schema)
	case s.XIntOrString:
		return "integer or string"
	case s.Properties["matchExpressions"].Type != "":
		return "label selector"
	case s.Type == "":
		return "any"
	}
	return s.Type
}

// rules puts a field's constraints in sentences.
func rules(s apiextensionsv1.JSONSchemaProps) (sentences []string) {
	if len(s.Enum) > 0 {
		var values []string
		for _, value := range s.Enum {
			values = append(values, "`"+strings.Trim(string(value.Raw), `"`)+"`")
		}
		sentences = append(sentences, "One of "+strings.Join(values, ", ")+".")
	}
	if s.Minimum != nil {
		sentences = append(sentences, fmt.Sprintf("At least %v.", *s.Minimum))
	}
	if s.Maximum != nil {
		sentences = append(sentences, fmt.Sprintf("At most %v.", *s.Maximum))
	}
	if s.MaxItems != nil {
		sentences = append(sentences, fmt.Sprintf("At most %d items.", *s.MaxItems))
	}
	for _, rule := range s.XValidations {
		sentences = append(sentences, "Rule: "+cell(rule.Message)+".")
	}
	return sentences
}
