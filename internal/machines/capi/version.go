package capi

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// SameRelease reports whether two versions are the same but for a leading "v" and a distribution's suffix. A version
// with no patch number, as managed control planes give, stands for all of its patches.
func SameRelease(a, b string) bool {
	order, ok := Compare(a, b)
	return ok && order == 0
}

// Compare orders two versions as SameRelease sees them. It is not ok if either cannot be read.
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

// RunningVersion returns the lowest version that a control plane runs, or "" if it does not say.
func RunningVersion(controlPlane Object) string {
	running := Text(controlPlane, "status.version")
	for _, entry := range Maps(Field(controlPlane, "status.versions")) {
		listed, _ := entry["version"].(string)
		if order, _ := Compare(listed, running); running == "" || order < 0 {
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

// Reached reports whether a control plane runs a version throughout. One that does not say is believed.
func Reached(controlPlane Object, wanted string) bool {
	running := RunningVersion(controlPlane)
	if !HasMachines(controlPlane) { // Providers that choose the patch themselves report it as 0.
		running = strings.TrimSuffix(running, ".0")
	}
	order, ok := Compare(running, wanted)
	return !ok || order >= 0
}
