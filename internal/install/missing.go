package install

import (
	"slices"
	"strings"
)

// missingFrom judges by API groups. Providers choose their own, but by convention an infrastructure provider's starts
// with "infrastructure.".
func missingFrom(groups []string) []string {
	var missing []string
	if !slices.Contains(groups, "cluster.x-k8s.io") {
		missing = append(missing, `Cluster API: install it with "clusterctl init". Records with spec.existing work without it`)
	}
	if !slices.ContainsFunc(groups, func(group string) bool { return strings.HasPrefix(group, "infrastructure.") }) {
		missing = append(missing, `an infrastructure provider: install one with "clusterctl init --infrastructure NAME"`)
	}
	return missing
}
