package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

const (
	// maxNameLength is the limit of a label's value, which Cluster API's names end up in.
	maxNameLength = 63
	digestLength  = 10
)

// Fit returns a name unchanged if it is within the limit, and otherwise its start followed by a digest of the whole name.
func Fit(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	return strings.TrimRight(name[:limit-digestLength-1], "-._") + "-" + digest(name)
}

// digest returns a short hash of a value. It must never change for the same value, because a new name
// replaces every machine of every cluster.
func digest(value any) string {
	text, _ := json.Marshal(value) // It came from JSON. Keys are sorted.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])[:digestLength]
}

// nameByContent adds a digest of its content to the name of each template that another object refers to. Providers make
// templates immutable, and Cluster API replaces machines when the reference changes.
//
// The digest is taken from the object's counterpart in public, which holds the same objects rendered without any Secret.
// So a changed Secret changes no name, and a name reveals nothing about a Secret.
func nameByContent(objects, public contract.Set) contract.Set {
	counterparts := map[contract.Object]contract.Object{}
	referred := map[contract.Object]bool{}
	for _, o := range objects {
		counterparts[o] = cmp.Or(public.Find(contract.LinkTo(o)), o)
		for _, reference := range contract.References(o) {
			referred[objects.Find(reference.Link)] = true
		}
	}
	waiting := objects.Where(func(o contract.Object) bool {
		return referred[o] && contract.IsTemplate(o.GroupVersionKind().GroupKind())
	})
	for len(waiting) > 0 {
		// A template that refers to another must be named after it, because that name is part of its content.
		ready := waiting.Where(func(o contract.Object) bool { return len(waiting.Reach(o)) == 1 })
		if len(ready) == 0 {
			ready = waiting
		}
		names := map[contract.Object]string{}
		for _, o := range ready {
			name := Fit(o.GetName(), maxNameLength-digestLength-1) + "-" + contentDigest(counterparts[o], counterparts[o].Object["spec"])
			names[o], names[counterparts[o]] = name, name
		}
		objects.Rename(names)
		public.Rename(names)
		waiting = waiting.Without(ready...)
	}
	annotateSecretFields(objects, counterparts)
	annotateClass(objects)
	return objects
}

// WithoutDigest returns the name that a template had before it was named by its content.
func WithoutDigest(name string) string { return digestSuffix.ReplaceAllString(name, "") }

var digestSuffix = regexp.MustCompile(`-[0-9a-f]{10}$`)

func contentDigest(o contract.Object, content any) string {
	return digest([]any{o.GetKind(), content, o.GetAnnotations()[revisionAnnotation]})
}

// ClassAnnotation holds a digest of the ClusterClass, on a topology's control plane. A change to the class therefore raises
// the Cluster's generation, so the Cluster's status shows when the change has been reconciled.
const ClassAnnotation = "slipway.dev/class-digest"

func annotateClass(objects contract.Set) {
	cluster := objects.Cluster()
	for _, o := range objects {
		if contract.Is(o, contract.ClusterClass) && o.GetName() == contract.ClassName(cluster) {
			annotate(section(cluster.Object, "spec.topology.controlPlane"), ClassAnnotation, digest(o.Object["spec"]))
		}
	}
}

// distinct drops repeats of an object, and refuses different objects with one name.
func distinct(objects contract.Set) (contract.Set, error) {
	var problems []error
	first := map[object.Ref]contract.Object{}
	objects = slices.DeleteFunc(objects, func(o contract.Object) bool {
		ref := object.RefOf(o)
		ref.APIVersion = o.GroupVersionKind().Group
		earlier := first[ref]
		if earlier == nil {
			first[ref] = o
		} else if !equal(earlier, o) {
			problems = append(problems, problem.New("two different objects would be %s; "+
				"rename the pool of that name, or one of them with a patch", object.RefOf(o)))
		}
		return earlier != nil
	})
	return objects, errors.Join(problems...)
}
