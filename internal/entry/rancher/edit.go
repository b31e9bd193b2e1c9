package rancher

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

// lastAppliedAnnotation holds a lastApplied. It is on the record, and not in Rancher's metadata, so that it is written in
// the same request as the spec: Rancher loses the metadata of a call that fails or is killed.
const lastAppliedAnnotation = "slipway.dev/rancher-options"

// lastApplied describes the options of the last stored call, so that the next call can tell which ones have changed.
type lastApplied struct {
	Format int `json:"format"`
	// Digests has an entry for each option that was not empty.
	Digests map[string]string `json:"digests"`
}

func readLastApplied(record *v1.WorkloadCluster) (last lastApplied, err error) {
	if text, ok := record.Annotations[lastAppliedAnnotation]; ok {
		err = readVersioned("the annotation "+lastAppliedAnnotation, text, &last)
	}
	return last, err
}

// digests hashes parsed values, so that spacing and the order of keys are no change.
func digests(record *v1.WorkloadCluster) map[string]string {
	sums := map[string]string{}
	for _, o := range options() {
		if o.field == nil {
			continue
		}
		// Marshal cannot fail on a record's fields, which came from JSON.
		data, _ := json.Marshal(o.field(record))
		switch string(data) {
		case `null`, `""`, `false`, `[]`, `{}`:
		default:
			sum := sha256.Sum256(data)
			sums[o.name] = hex.EncodeToString(sum[:8])
		}
	}
	return sums
}

// newRecord returns the record for a cluster that has none yet.
func (r *request) newRecord(namespace, name string) *v1.WorkloadCluster {
	record := r.record.DeepCopy()
	record.Namespace, record.Name = namespace, name
	record.Spec.DeletionPolicy = v1.DeletionDelete
	return r.annotate(record)
}

// applyTo returns a copy of the stored record with the options that differ from its lastApplied. Other fields keep their
// stored values, so an edit with kubectl survives.
func (r *request) applyTo(stored *v1.WorkloadCluster) (*v1.WorkloadCluster, error) {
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
	for _, o := range options() {
		if now[o.name] != last.Digests[o.name] {
			reflect.ValueOf(o.field(record)).Elem().Set(reflect.ValueOf(o.field(given)).Elem())
		}
	}
	return r.annotate(record), nil
}

func (r *request) checkEdit(stored *v1.WorkloadCluster, last lastApplied) error {
	var problems []error
	fixed := func(option, given, current string) {
		if given != "" && given != current {
			problems = append(problems, problem.Field(option, "cannot change once the cluster exists; set it back to %q", current))
		}
	}
	fixed(namespaceOption, r.namespace, stored.Namespace)
	fixed(nameOption, r.name, stored.Name)
	// Rancher silently drops an option that is a list of objects and not a JSON string. Reading that as an empty list
	// would delete every machine, or drop the cluster's Secrets.
	for _, option := range r.blankLists {
		if last.Digests[option] != "" {
			problems = append(problems, problem.Field(option, `did not arrive, or is blank; give the list as a JSON string, or "[]" to empty it`))
		}
	}
	return errors.Join(problems...)
}

// annotate sets the record's kind and the driver's annotations, and removes the empty parts that expand added.
func (r *request) annotate(record *v1.WorkloadCluster) *v1.WorkloadCluster {
	given, _ := json.Marshal(lastApplied{Format: format, Digests: digests(r.record)})
	record.APIVersion, record.Kind = v1.GroupVersion.WithKind(v1.WorkloadClusterKind).ToAPIVersionAndKind()
	record.Annotations = map[string]string{v1.RancherAnnotation: r.clusterID, lastAppliedAnnotation: string(given)}
	spec := &record.Spec
	if spec.ControlPlane.Replicas == nil && len(spec.ControlPlane.Variables) == 0 {
		spec.ControlPlane = nil
	}
	if spec.Platform.Name == "" {
		spec.Platform = nil
	}
	return record
}

// editable returns the part of a stored record that the driver may apply. spec.assigned and spec.holds have other field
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
	record.Annotations = maps.Clone(stored.Annotations)
	maps.DeleteFunc(record.Annotations, func(key, _ string) bool { return key != v1.RancherAnnotation && key != lastAppliedAnnotation })
	return record
}
