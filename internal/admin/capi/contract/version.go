package contract

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"slipway.dev/slipway/internal/admin/capi/provider"
)

// SameRelease reports whether two versions are equal, ignoring a leading "v" and a distribution's suffix. A version with no
// patch number, as managed control planes report, equals each of its patch releases.
func SameRelease(a, b string) bool {
	order, ok := Compare(a, b)
	return ok && order == 0
}

// Compare orders two versions by the rules of SameRelease. ok is false if either cannot be parsed.
func Compare(a, b string) (order int, ok bool) {
	x, errX := version.ParseGeneric(a)
	y, errY := version.ParseGeneric(b)
	if errX != nil || errY != nil {
		return 0, false
	}
	for i := range min(len(x.Components()), len(y.Components()), 3) {
		order = cmp.Or(order, cmp.Compare(x.Components()[i], y.Components()[i]))
	}
	return order, true
}

// RunningVersion returns the lowest version that a control plane's status reports, or "" if it reports none.
func RunningVersion(controlPlane Object) string {
	running := Text(controlPlane, "status.version")
	for _, entry := range Maps(Field(controlPlane, "status.versions")) {
		listed, _ := entry["version"].(string)
		if running == "" || Behind(listed, running) {
			running = listed
		}
	}
	if running == "" {
		return ""
	}
	return "v" + strings.TrimPrefix(running, "v")
}

// HasMachines reports whether a control plane runs on Machines, and is not hosted by its provider.
func HasMachines(controlPlane Object) bool { return Infrastructure(controlPlane) != Link{} }

// Reached reports whether a control plane's status shows no version below the wanted one.
func Reached(controlPlane Object, wanted string) bool {
	if ChoosesPatch(controlPlane) {
		wanted = Minor(wanted)
	}
	return !Behind(RunningVersion(controlPlane), wanted)
}

// Version returns the Kubernetes version in the spec of the topology or the control plane, or "" if there is none.
func (s Set) Version() string {
	cluster := s.Cluster()
	if HasTopology(cluster) {
		return Text(cluster, "spec.topology.version")
	}
	return Text(s.Find(ControlPlane(cluster)), "spec.version")
}

// Minor returns a version without its patch number, or "" if it cannot be read.
func Minor(text string) string {
	v, err := version.ParseGeneric(text)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("v%d.%d", v.Major(), v.Minor())
}

// Behind reports whether a version is known to be lower than the wanted one.
func Behind(running, wanted string) bool {
	order, _ := Compare(running, wanted)
	return order < 0
}

// ChoosesPatch reports whether a control plane's provider chooses the patch release itself.
func ChoosesPatch(controlPlane Object) bool {
	return controlPlane != nil && provider.Of(controlPlane.GetKind()).ChoosesPatch
}
