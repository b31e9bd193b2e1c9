// Package crds embeds the definitions of Slipway's four kinds, which "make generate" writes from api/.
package crds

import "embed"

// Files holds one YAML file per kind.
//
//go:embed *.yaml
var Files embed.FS
