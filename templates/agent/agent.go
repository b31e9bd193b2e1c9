// Package agent embeds the manifest that "slipway join" prints.
package agent

import _ "embed" // The go:embed directive needs it.

// Manifest is a Go template.
//
//go:embed agent.yaml.tmpl
var Manifest string
