// Package flux embeds the manifests of Flux's source and Helm controllers.
// "make generate" writes the CRDs from Flux's API modules, which are under Apache-2.0.
package flux

import "embed"

// CRDs holds one YAML file per kind, in the folder crds.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// Controllers is a Go template for the rest.
//
//go:embed controllers.yaml.tmpl
var Controllers string
