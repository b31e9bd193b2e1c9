package object

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/pkg/gvr"
)

// Exists is the Check that an object is there.
func Exists(o *unstructured.Unstructured) (bool, string, error) {
	return o != nil, "does not exist yet", nil
}

// Gone is the Check that an object is not there. Its state names what holds the object.
func Gone(o *unstructured.Unstructured) (bool, string, error) {
	switch {
	case o == nil:
		return true, "", nil
	case o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) > 0:
		return false, "held by finalizer " + strings.Join(o.GetFinalizers(), ", "), nil
	default:
		return false, "still exists", nil
	}
}

// Ready is the Check of kstatus, except that a Job must have completed. A state that will not mend itself is an error.
func Ready(o *unstructured.Unstructured) (bool, string, error) {
	if o == nil {
		return Exists(o)
	}
	result, err := status.Compute(o)
	if err != nil {
		return false, "", fmt.Errorf("reading its status: %w", err)
	}
	switch o.GroupVersionKind() {
	case gvr.Job:
		if holds, why := condition(o, "Failed"); holds {
			return false, "", errors.New("failed: " + why)
		}
		done, _ := condition(o, "Complete")
		return done, result.Message, nil
	case gvr.Pod:
		// kstatus fails a pod that is unschedulable or crashing, which may pass, and accepts one that ended badly.
		if phase, _, _ := unstructured.NestedString(o.Object, "status", "phase"); phase == "Failed" {
			return false, "", errors.New("failed")
		}
	default:
		if result.Status == status.FailedStatus {
			return false, "", errors.New(result.Message)
		}
	}
	return result.Status == status.CurrentStatus, result.Message, nil
}

func condition(o *unstructured.Unstructured, kind string) (holds bool, message string) {
	parsed, err := status.GetObjectWithConditions(o.Object)
	if err != nil {
		return false, ""
	}
	for _, c := range parsed.Status.Conditions {
		if c.Type == kind {
			return c.Status == "True", c.Message
		}
	}
	return false, ""
}
