// Package install embeds what an admin cluster needs besides the CRDs: Slipway's namespace and admission policies.
package install

import "embed"

// Files holds plain manifests.
//
//go:embed *.yaml
var Files embed.FS
