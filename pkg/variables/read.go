// Package variables turns files and flags into checked records. It needs no cluster.
package variables

import (
	"errors"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/internal/yamlfile"
)

// Read returns the checked records in a YAML or JSON file, or every problem with its line and field.
// A record that names no namespace is left without one.
func Read(name string, data []byte) ([]*v1.WorkloadCluster, error) {
	docs, err := yamlfile.Parse(name, data)
	if err != nil {
		return nil, err
	}
	if len(docs) == 0 {
		return nil, problem.At(name, 0, `the file has no record; "slipway new" prints one to start from`)
	}
	records, problems := make([]*v1.WorkloadCluster, len(docs)), make([]error, len(docs))
	for i, doc := range docs {
		if records[i], problems[i] = Decode(doc); problems[i] == nil {
			problems[i] = doc.Locate(Check(records[i]))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return records, nil
}

// Decode reads one record and leaves Check to the caller. It drops what the server, Slipway and rollouts write, so the
// output of "kubectl get" is the same as the file that made the record, and it takes versions with or without a "v".
func Decode(doc *yamlfile.Document) (*v1.WorkloadCluster, error) {
	// Dropped before decoding, so that the fields of a newer Slipway do no harm there.
	for _, field := range []string{"spec.assigned", "spec.holds", "metadata.finalizers", "metadata.annotations[" + v1.IDAnnotation + "]"} {
		doc.Remove(field)
	}
	record := &v1.WorkloadCluster{}
	if err := doc.DecodeKind(v1.GroupVersion.WithKind(v1.WorkloadClusterKind), record); err != nil {
		return nil, err
	}
	if len(record.Annotations) == 0 {
		record.Annotations = nil
	}
	spec := &record.Spec
	if spec.KubernetesVersion != "" {
		spec.KubernetesVersion = "v" + withoutV(spec.KubernetesVersion)
	}
	if spec.Template != nil {
		spec.Template.Version = withoutV(spec.Template.Version)
	}
	if spec.Platform != nil {
		spec.Platform.Version, spec.Platform.AdoptedVersion = withoutV(spec.Platform.Version), withoutV(spec.Platform.AdoptedVersion)
	}
	return record, nil
}

func withoutV(version string) string { return strings.TrimLeft(version, "vV") }
