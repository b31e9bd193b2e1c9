// Gendocs writes the references of the commands and the kinds, and the JSON Schemas for editors.
// Run it from the repository's root, with "make generate-docs".
package main

import (
	"io/fs"
	"log"
	"os"
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/entry/cli"
	"slipway.dev/slipway/templates/crds"
)

const generatedNote = "<!-- Written by \"make generate-docs\". Edit the source, not this page. -->\n"

func main() {
	files, err := generate(".")
	if err != nil {
		log.Fatal(err)
	}
	for path, content := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns each file's content by its path under the repository's root.
func generate(root string) (map[string][]byte, error) {
	kinds, err := readKinds()
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{
		"docs/reference/cli.md":   commandsPage(cli.Commands()),
		"docs/reference/kinds.md": kindsPage(kinds),
	}
	for _, k := range kinds {
		files[k.schemaPath()], err = editorSchema(k)
		if err != nil {
			return nil, err
		}
	}
	return files, addPlatformSchemas(files, root)
}

type kind struct {
	apiextensionsv1.CustomResourceDefinitionSpec
}

func (k kind) schema() apiextensionsv1.JSONSchemaProps { return *k.Versions[0].Schema.OpenAPIV3Schema }
func (k kind) apiVersion() string                      { return k.Group + "/" + k.Versions[0].Name }
func (k kind) schemaPath() string                      { return "schemas/" + k.Names.Singular + ".json" }

func readKinds() ([]kind, error) {
	var kinds []kind
	for _, plural := range []string{"workloadclusters", "clustertemplates", "platforms", "channels", "rollouts"} {
		data, err := fs.ReadFile(crds.Files, "slipway.dev_"+plural+".yaml")
		if err != nil {
			return nil, err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(data, &crd); err != nil {
			return nil, err
		}
		kinds = append(kinds, kind{crd.Spec})
	}
	return kinds, nil
}
