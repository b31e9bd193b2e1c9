// Package clusters holds the built-in cluster templates.
package clusters

import "embed"

// Files has a folder for each template: template.yaml is the ClusterTemplate but for its text, which is objects.yaml.tmpl.
//
// A published template cannot change, so any edit here needs a new spec.version.
//
//go:embed */template.yaml */objects.yaml.tmpl
var Files embed.FS
