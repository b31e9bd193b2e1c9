package options

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
)

// LastAppliedAnnotation describes the options that the record was last written from, so that an edit can tell which have changed.
const LastAppliedAnnotation = "slipway.dev/rancher-options"

// format is the version of lastApplied.
const format = 1

// lastApplied is the content of LastAppliedAnnotation.
type lastApplied struct {
	Format int `json:"format"`
	// Digests has an entry for each option that was not empty.
	Digests map[string]string `json:"digests"`
	// Revision is a digest too. The operator works on a record whose annotations have changed.
	Revision string `json:"revision,omitempty"`
}

func readLastApplied(record *v1.WorkloadCluster) (last lastApplied, err error) {
	text, ok := record.Annotations[LastAppliedAnnotation]
	if !ok {
		return last, nil
	}
	switch err := json.Unmarshal([]byte(text), &last); {
	case last.Format > format:
		return last, problem.New("the annotation %s has format %d, and this Slipway reads up to %d; install the newer Slipway that wrote it",
			LastAppliedAnnotation, last.Format, format)
	case err != nil:
		return last, problem.New("the annotation %s is damaged; restore it from a backup: %v", LastAppliedAnnotation, err)
	}
	return last, nil
}

func (r *Request) lastApplied() lastApplied {
	last := lastApplied{Format: format, Digests: digests(r.record)}
	if r.revision != "" {
		last.Revision = digest([]byte(r.revision))
	}
	return last
}

// IsStoredIn reports whether the record was last written from the same options.
func (r *Request) IsStoredIn(record *v1.WorkloadCluster) bool {
	last, err := readLastApplied(record)
	return err == nil && r.checkEdit(record, last) == nil && reflect.DeepEqual(r.lastApplied(), last)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// digests hashes parsed values, so that spacing and the order of keys are no change.
func digests(record *v1.WorkloadCluster) map[string]string {
	sums := map[string]string{}
	for _, o := range all() {
		if o.field == nil {
			continue
		}
		// Marshal cannot fail on a record's fields, which came from JSON.
		data, _ := json.Marshal(o.field(record))
		switch string(data) {
		case `null`, `""`, `false`, `[]`, `{}`:
		default:
			sums[o.name] = digest(data)
		}
	}
	return sums
}

// NewRecord returns the record for a cluster that has none yet.
func (r *Request) NewRecord(namespace, name string) *v1.WorkloadCluster {
	record := r.record.DeepCopy()
	record.Namespace, record.Name = namespace, name
	record.Spec.DeletionPolicy = v1.DeletionDelete
	return r.annotate(record)
}

// ApplyTo returns a copy of the stored record with the options that differ from its lastApplied. Other fields keep their
// stored values, so an edit with kubectl survives.
func (r *Request) ApplyTo(stored *v1.WorkloadCluster) (*v1.WorkloadCluster, error) {
	last, err := readLastApplied(stored)
	if err != nil {
		return nil, err
	}
	if err := r.checkEdit(stored, last); err != nil {
		return nil, err
	}

	record, given, now := expand(editable(stored)), r.record.DeepCopy(), digests(r.record)
	// Labels that are not in the option are left out of the apply, so that they keep their field manager.
	maps.DeleteFunc(record.Labels, func(key, _ string) bool { _, ours := given.Labels[key]; return !ours })
	for _, o := range all() {
		if now[o.name] != last.Digests[o.name] {
			reflect.ValueOf(o.field(record)).Elem().Set(reflect.ValueOf(o.field(given)).Elem())
		}
	}
	return r.annotate(record), nil
}

func (r *Request) checkEdit(stored *v1.WorkloadCluster, last lastApplied) error {
	var problems []error
	fixed := func(option, given, current string) {
		if given != "" && given != current {
			problems = append(problems, problem.Field(option, "cannot change once the cluster exists; set it back to %q", current))
		}
	}
	fixed(Namespace, r.Namespace, stored.Namespace)
	fixed(RecordName, r.Name, stored.Name)
	// An update through Rancher's API replaces all options. Reading one that it left out as an empty list would delete every
	// machine, or drop the cluster's Secrets.
	for _, option := range r.blankLists {
		if last.Digests[option] != "" {
			problems = append(problems, problem.Field(option, `is missing or blank; give the list as a JSON string, or "[]" to empty it`))
		}
	}
	return errors.Join(problems...)
}

// annotate sets the record's kind and LastAppliedAnnotation, and removes the empty parts that expand added.
func (r *Request) annotate(record *v1.WorkloadCluster) *v1.WorkloadCluster {
	given, _ := json.Marshal(r.lastApplied())
	record.APIVersion, record.Kind = v1.GroupVersion.WithKind(v1.WorkloadClusterKind).ToAPIVersionAndKind()
	record.Annotations = map[string]string{LastAppliedAnnotation: string(given)}
	spec := &record.Spec
	if spec.ControlPlane.Replicas == nil && len(spec.ControlPlane.Variables) == 0 {
		spec.ControlPlane = nil
	}
	if spec.Channel.Name == "" {
		spec.Channel = nil
	}
	if spec.Platform.Name == "" && (spec.Channel == nil || len(platformOptions(spec.Platform)) == 0) {
		spec.Platform = nil
	}
	return record
}

// editable returns the part of a stored record that an edit may apply. spec.assigned and spec.holds have other field
// managers. The UID and generation make driver.Update fail rather than undo a concurrent edit, such as deletionPolicy: Protect.
func editable(stored *v1.WorkloadCluster) *v1.WorkloadCluster {
	record := &v1.WorkloadCluster{
		TypeMeta: stored.TypeMeta,
		ObjectMeta: metav1.ObjectMeta{
			Namespace: stored.Namespace, Name: stored.Name, UID: stored.UID, Generation: stored.Generation, Labels: maps.Clone(stored.Labels),
		},
		Spec: *stored.Spec.DeepCopy(),
	}
	record.Spec.Assigned, record.Spec.Holds = nil, nil
	return record
}
