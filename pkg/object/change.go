package object

import (
	"maps"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/gvr"
)

// Action is what happened, or would happen, to an object.
type Action string

const (
	// Create means that the object is absent, and is created.
	Create Action = "Create"
	// Update means that the object exists, and is changed.
	Update Action = "Update"
	// Delete means that the object is deleted.
	Delete Action = "Delete"
	// Unchanged means that the object needs no write.
	Unchanged Action = "Unchanged"
	// Unchecked is a Create that the server cannot dry-run, because its namespace or CRD does not exist yet.
	Unchecked Action = "Unchecked"
	// Keep means that the object is no longer wanted, but is not deleted.
	Keep Action = "Keep"
)

// Change is what happened, or would happen, to one object.
type Change struct {
	// Ref names the object.
	Ref Ref `json:"object"`
	// Action is what is done to the object.
	Action Action `json:"action"`
	// Note explains an action whose reason is not obvious.
	Note string `json:"note,omitempty"`
	// Pending marks a change to a shared object that waits for the other owners to want it. Apply only notes that this one does.
	Pending bool `json:"pending,omitempty"`
	// Diff is a unified diff, with the data of Secrets masked. Only plans have it.
	Diff string `json:"diff,omitempty"`
	// Before and After are the states that Diff compares, with nothing masked. Either may be nil.
	Before, After *unstructured.Unstructured `json:"-"`
	// Object is the object as it now is on the server, or nil if it is absent.
	Object *unstructured.Unstructured `json:"-"`
	// Drifted is set by an Apply that updated an object whose manifest was unchanged. It is the object before that.
	Drifted *unstructured.Unstructured `json:"-"`
}

// Writes reports whether the change needs a write.
func (c Change) Writes() bool { return c.Action != Unchanged && c.Action != Keep }

// WithDiff returns the change with a diff between two states of its object, either of which may be nil.
func (c Change) WithDiff(before, after *unstructured.Unstructured) Change {
	c.Before, c.After, c.Diff = before, after, DiffObjects(before, after)
	return c
}

// DiffObjects returns a unified diff of two states of an object, either of which may be nil. It leaves out status and the
// metadata that the server sets. For a Secret it shows which keys change, but not their values.
func DiffObjects(before, after *unstructured.Unstructured) string {
	a, b := ForDisplay(before), ForDisplay(after)
	dataA, dataB := secretData(a), secretData(b)
	maskData(a, dataB, " (old)")
	maskData(b, dataA, " (new)")
	return diffText(asYAML(a), asYAML(b))
}

// diffText returns a unified diff, with no file header, or "" if the texts are equal. The library anchors on lines that
// occur once in each text, so its time is about linear, and the diff is not always the shortest.
func diffText(before, after string) string {
	_, hunks, _ := strings.Cut(string(diff.Diff("before", []byte(before), "after", []byte(after))), "\n+++ after\n")
	return hunks
}

// ForDisplay returns a copy of an object as DiffObjects compares it. It does not mask a Secret.
func ForDisplay(o *unstructured.Unstructured) *unstructured.Unstructured {
	if o == nil {
		return nil
	}
	out, err := normalised(o)
	if err != nil {
		// Show only the name of what cannot be masked reliably.
		out = &unstructured.Unstructured{}
		out.SetGroupVersionKind(o.GroupVersionKind())
		out.SetName(o.GetName())
	}
	unstructured.RemoveNestedField(out.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	return out
}

func secretData(o *unstructured.Unstructured) map[string]any {
	if o == nil || o.GroupVersionKind() != gvr.Secret {
		return nil
	}
	data, _ := o.Object["data"].(map[string]any)
	return data
}

// maskData masks each value of a Secret, and adds the suffix changed to the mask of one that differs from other's.
func maskData(o *unstructured.Unstructured, other map[string]any, changed string) {
	data := maps.Clone(secretData(o))
	if data == nil {
		return
	}
	for key, value := range data {
		data[key] = redact.Mask
		if theirs, both := other[key]; both && !contains(theirs, value) {
			data[key] = redact.Mask + changed
		}
	}
	o.Object["data"] = data
}

func asYAML(o *unstructured.Unstructured) string {
	if o == nil {
		return ""
	}
	// Unlike sigs.k8s.io/yaml, this encoder folds no line, which would spread one change over several.
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	_ = encoder.Encode(o.Object) // It has been through JSON already.
	return text.String()
}
