// Package kinds decodes YAML documents into Slipway's five kinds. It drops the fields that the API server sets, so the
// output of "kubectl get" decodes to the same object as the file that created it. A version may have a leading "v" or not.
package kinds

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// Record reads a WorkloadCluster without spec.assigned and spec.holds. The caller must validate it with variables.Check.
func Record(doc *yamlfile.Document) (*v1.WorkloadCluster, error) {
	doc.Remove("spec.assigned")
	doc.Remove("spec.holds")
	record := &v1.WorkloadCluster{}
	if err := decode(doc, v1.WorkloadClusterKind, record); err != nil {
		return nil, err
	}
	spec := &record.Spec
	spec.KubernetesVersion = KubernetesVersion(spec.KubernetesVersion)
	trimVersions(spec.Template)
	if spec.Platform != nil {
		trimVersions(&spec.Platform.VersionedRef)
		spec.Platform.AdoptedVersion = Version(spec.Platform.AdoptedVersion)
	}
	return record, nil
}

// Template reads a ClusterTemplate.
func Template(doc *yamlfile.Document) (*v1.ClusterTemplate, error) {
	template := &v1.ClusterTemplate{}
	if err := decode(doc, v1.ClusterTemplateKind, template); err != nil {
		return nil, err
	}
	trimVersions(&template.Spec.VersionedRef)
	return template, nil
}

// Platform reads a published Platform.
func Platform(doc *yamlfile.Document) (*v1.Platform, error) {
	platform := &v1.Platform{}
	if err := decode(doc, v1.PlatformKind, platform); err != nil {
		return nil, err
	}
	trimVersions(&platform.Spec.VersionedRef)
	return platform, nil
}

// Rollout reads a Rollout.
func Rollout(doc *yamlfile.Document) (*v1.Rollout, error) {
	rollout := &v1.Rollout{}
	if err := decode(doc, v1.RolloutKind, rollout); err != nil {
		return nil, err
	}
	// After decoding, a missing selector looks the same as one that matches every cluster.
	if !doc.Has("spec.selector") {
		return nil, doc.Locate(problem.Field("spec.selector", `is missing; write "selector: {}" to move every cluster`))
	}
	to := &rollout.Spec.To
	to.KubernetesVersion = KubernetesVersion(to.KubernetesVersion)
	trimVersions(to.Template, to.Platform)
	return rollout, nil
}

// Channel reads a Channel.
func Channel(doc *yamlfile.Document) (*v1.Channel, error) {
	channel := &v1.Channel{}
	if err := decode(doc, v1.ChannelKind, channel); err != nil {
		return nil, err
	}
	spec := &channel.Spec
	// After decoding, a missing time looks the same as one of zero.
	if spec.Follows != nil && !doc.Has("spec.follows.after") {
		return nil, doc.Locate(problem.Field("spec.follows.after", "is missing; say how long the other channel must run a revision, such as 48h"))
	}
	spec.KubernetesVersion = KubernetesVersion(spec.KubernetesVersion)
	for i, version := range spec.KubernetesVia {
		spec.KubernetesVia[i] = KubernetesVersion(version)
	}
	trimVersions(spec.Template)
	if spec.Platform != nil {
		trimVersions(&spec.Platform.VersionedRef)
	}
	return channel, nil
}

// Version returns a template's or a platform's version in its stored form, such as 1.2.0.
func Version(written string) string { return strings.TrimLeft(written, "vV") }

// KubernetesVersion returns a Kubernetes version in its stored form, such as v1.34.3, or "" for "".
func KubernetesVersion(written string) string {
	if written == "" {
		return ""
	}
	return "v" + Version(written)
}

func trimVersions(refs ...*v1.VersionedRef) {
	for _, ref := range refs {
		if ref != nil {
			ref.Version = Version(ref.Version)
		}
	}
}

func decode(doc *yamlfile.Document, kind string, into metav1.Object) error {
	if err := doc.Expect("kind", kind); err != nil {
		return err
	}
	if err := doc.Expect("apiVersion", v1.GroupVersion.String()); err != nil {
		return err
	}
	// These are removed before decoding, so that fields written there by a newer Slipway are not reported as unknown.
	RemoveServerFields(doc)
	err := doc.Decode(into)
	if len(into.GetAnnotations()) == 0 {
		into.SetAnnotations(nil)
	}
	return err
}

// RemoveServerFields drops from a document of any kind what "kubectl get" shows and no author writes.
func RemoveServerFields(doc *yamlfile.Document) {
	doc.Remove("status")
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink",
		"managedFields", "ownerReferences", "finalizers",
		"annotations[kubectl.kubernetes.io/last-applied-configuration]", "annotations[" + v1.IDAnnotation + "]",
	} {
		doc.Remove("metadata." + field)
	}
}
