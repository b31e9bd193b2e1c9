// Package platform reads, checks, publishes and renders platforms: versioned sets of software for workload clusters.
//
// Load reads an author's folder, and Publish locks its charts and packs it into a Platform object. Open unpacks such an
// object. Render turns one of its bundles, for one cluster, into a checked graph of steps. Nothing here writes to a
// cluster; internal/workload runs the steps. docs/platforms.md describes the files.
package platform
