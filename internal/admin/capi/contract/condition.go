package contract

import (
	"cmp"
	"strings"
)

// Condition is a v1beta1 or v1beta2 condition.
type Condition struct {
	Type, Status, Reason, Message string
	// Generation is the condition's observedGeneration, or 0 if it has none.
	Generation int64
}

// True reports whether the condition's status is True.
func (c Condition) True() bool { return c.Status == "True" }

// Explanation is the condition's message on one line, or else its reason.
func (c Condition) Explanation() string {
	var parts []string
	for line := range strings.Lines(c.Message) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "* ")
		if line != "" {
			parts = append(parts, line)
		}
	}
	return cmp.Or(strings.ReplaceAll(strings.Join(parts, "; "), ":;", ":"), c.Reason)
}

// FindCondition returns a condition, or the zero Condition. It prefers a v1beta1 object's status.v1beta2.conditions, which
// have more detail.
func FindCondition(o Object, kind string) Condition {
	for _, path := range []string{"status.v1beta2.conditions", "status.conditions"} {
		for _, fields := range Maps(Field(o, path)) {
			if fields["type"] != kind {
				continue
			}
			text := func(key string) string { s, _ := fields[key].(string); return s }
			generation, _ := fields["observedGeneration"].(int64)
			return Condition{Type: kind, Status: text("status"), Reason: text("reason"), Message: text("message"), Generation: generation}
		}
	}
	return Condition{}
}

// WhyFalse returns the object's failureMessage, or else explains the first of these conditions that is present and not True.
// It returns "" if there is none.
func WhyFalse(o Object, kinds ...string) string {
	if failure := cmp.Or(Text(o, "status.failureMessage"), Text(o, "status.deprecated.v1beta1.failureMessage")); failure != "" {
		return failure
	}
	for _, kind := range kinds {
		if c := FindCondition(o, kind); c.Type != "" && !c.True() {
			return cmp.Or(c.Explanation(), kind+" is "+c.Status)
		}
	}
	return ""
}

// WhyTrue explains a condition, such as Deleting, if it is True. Otherwise it returns "".
func WhyTrue(o Object, kind string) string {
	if c := FindCondition(o, kind); c.True() {
		return c.Explanation()
	}
	return ""
}

// ObservedGeneration returns the generation that an object's status describes, and false if the status has none.
func ObservedGeneration(o Object) (int64, bool) {
	if generation, found := Number(o, "status.observedGeneration"); found {
		return int64(generation), true
	}
	generation := cmp.Or(FindCondition(o, "Ready").Generation, FindCondition(o, "Available").Generation)
	return generation, generation != 0
}

// Observed reports whether the object's status describes its current spec. It is true for a status with no generation.
func Observed(o Object) bool {
	generation, found := ObservedGeneration(o)
	return !found || generation >= o.GetGeneration()
}

// HasNode reports whether a Machine has joined its cluster.
func HasNode(machine Object) bool { return Text(machine, "status.nodeRef.name") != "" }

// MachineReady reports whether a Machine and its Node are ready. In v1beta1, the Ready condition does not cover the Node.
func MachineReady(machine Object) bool {
	return HasNode(machine) && machine.GetDeletionTimestamp() == nil &&
		FindCondition(machine, "Ready").True() && FindCondition(machine, "NodeHealthy").True()
}
