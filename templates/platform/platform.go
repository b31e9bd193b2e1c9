// Package platform embeds the platform that "slipway platform init" writes.
package platform

import "embed"

// Files holds the folder starter.
//
//go:embed starter
var Files embed.FS
