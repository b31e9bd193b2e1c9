package main

import (
	"encoding/json"
	"maps"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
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
	if k.Names.Kind == v1.ClusterTemplateKind { // "slipway template add" names it.
		root["required"] = []string{"apiVersion", "kind", "spec"}
	}
	return schemaFile(k.Names.Kind, root)
}

func schemaFile(title string, root map[string]any) ([]byte, error) {
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", title
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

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
