package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/platform"
)

// editorSchema turns a CRD's schema into a JSON Schema that also marks unknown fields.
func editorSchema(k kind) ([]byte, error) {
	data, err := json.Marshal(k.schema())
	if err != nil {
		return nil, err
	}
	var root map[string]any
	if err := json.Unmarshal(data, &root); err != nil {
		return nil, err
	}
	tighten(root)
	text := map[string]any{"type": "string"}
	texts := map[string]any{"type": "object", "additionalProperties": text}
	maps.Copy(root["properties"].(map[string]any), map[string]any{
		"apiVersion": map[string]any{"const": k.apiVersion()},
		"kind":       map[string]any{"const": k.Names.Kind},
		"metadata": map[string]any{
			"type": "object", "required": []string{"name"},
			"properties": map[string]any{"name": text, "namespace": text, "labels": texts, "annotations": texts},
		},
	})
	root["required"] = []string{"apiVersion", "kind", "metadata", "spec"}
	if k.Names.Kind == v1.ClusterTemplateKind { // "slipway template add" sets metadata.name.
		root["required"] = []string{"apiVersion", "kind", "spec"}
	}
	return schemaFile(k.Names.Kind, root)
}

func schemaFile(title string, root map[string]any) ([]byte, error) {
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", title
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

// tighten sets additionalProperties to false throughout a schema, except where the CRD preserves unknown fields.
func tighten(schema map[string]any) {
	properties, _ := schema["properties"].(map[string]any)
	if properties != nil && schema["x-kubernetes-preserve-unknown-fields"] != true {
		schema["additionalProperties"] = false
	}
	// Kubernetes' extensions and formats, such as int32, mean nothing to an editor.
	maps.DeleteFunc(schema, func(key string, _ any) bool { return strings.HasPrefix(key, "x-kubernetes-") || key == "format" })
	inside := []any{schema["items"], schema["additionalProperties"]}
	for _, property := range properties {
		inside = append(inside, property)
	}
	for _, child := range inside {
		if child, ok := child.(map[string]any); ok {
			tighten(child)
		}
	}
}

const module = "slipway.dev/slipway/"

// addPlatformSchemas describes the files of a platform's folder, from the types that they are decoded into.
func addPlatformSchemas(files map[string][]byte, root string) error {
	described, err := readComments(root, "internal/platform", "internal/helm/flux")
	if err != nil {
		return err
	}
	config, bundle, migration := platform.FileTypes()
	for name, t := range map[string]reflect.Type{"platform-yaml": config, "bundle": bundle, "migration": migration} {
		files["schemas/"+name+".json"], err = schemaFile("Slipway "+strings.ReplaceAll(name, "-", "."), described.schemaOf(t))
		if err != nil {
			return err
		}
	}
	return nil
}

// comments holds the comments of struct fields, by "package.Type.Field".
type comments map[string]string

func readComments(root string, packages ...string) (comments, error) {
	found := comments{}
	for _, dir := range packages {
		entries, err := os.ReadDir(filepath.Join(root, dir))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) != ".go" || strings.HasSuffix(entry.Name(), "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, dir, entry.Name()), nil, parser.ParseComments)
			if err != nil {
				return nil, err
			}
			for node := range ast.Preorder(file) {
				if spec, ok := node.(*ast.TypeSpec); ok {
					found.add(module+dir+"."+spec.Name.Name, spec.Type)
				}
			}
		}
	}
	return found, nil
}

func (c comments) add(typeName string, definition ast.Expr) {
	if fields, ok := definition.(*ast.StructType); ok {
		for _, field := range fields.Fields.List {
			for _, name := range field.Names {
				c[typeName+"."+name.Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
			}
		}
	}
}

func (c comments) schemaOf(t reflect.Type) map[string]any {
	switch {
	case t.Kind() == reflect.Pointer:
		return c.schemaOf(t.Elem())
	case t == reflect.TypeFor[metav1.Duration]():
		return map[string]any{"type": "string", "pattern": `^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`}
	case t == reflect.TypeFor[unstructured.Unstructured]():
		return map[string]any{"type": "object", "required": []string{"apiVersion", "kind"}}
	case t.Kind() == reflect.Interface, reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return map[string]any{}
	}
	switch t.Kind() {
	case reflect.String:
		return map[string]any{"type": "string"}
	case reflect.Bool:
		return map[string]any{"type": "boolean"}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return map[string]any{"type": "integer"}
	case reflect.Slice:
		return map[string]any{"type": "array", "items": c.schemaOf(t.Elem())}
	case reflect.Map:
		return map[string]any{"type": "object", "additionalProperties": c.schemaOf(t.Elem())}
	case reflect.Struct:
		properties := map[string]any{}
		schema := map[string]any{"type": "object", "properties": properties, "additionalProperties": false}
		if required := c.addFields(properties, t); required != nil {
			schema["required"] = required
		}
		return schema
	}
	panic(fmt.Sprintf("schemaOf has no case for %s", t))
}

func (c comments) addFields(properties map[string]any, t reflect.Type) (required []string) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			required = append(required, c.addFields(properties, field.Type)...)
			continue
		}
		schema := c.schemaOf(field.Type)
		if comment := c[t.PkgPath()+"."+t.Name()+"."+field.Name]; comment != "" {
			schema["description"] = comment
		}
		if values := field.Tag.Get("enum"); values != "" {
			schema["enum"] = strings.Split(values, ",")
		}
		if field.Tag.Get("required") != "" {
			required = append(required, name)
		}
		properties[name] = schema
	}
	return required
}
