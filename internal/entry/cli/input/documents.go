package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/sops"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

var slipwayKinds = []string{v1.WorkloadClusterKind, v1.ClusterTemplateKind, v1.PlatformKind, v1.ChannelKind, v1.RolloutKind}

// reader sorts a repository's documents into a Set.
type reader struct {
	*Set
	admin   *admincluster.Connector
	purpose Purpose
	// named is as in repository.
	named map[string]bool
	// others has, for each file in files, what was passed over in it.
	others map[string][]string
	files  []string
}

func (r *reader) add(ctx context.Context, doc *yamlfile.Document) error {
	kind := schema.FromAPIVersionAndKind(doc.Scalar("apiVersion"), doc.Kind())
	isInput, isOurs := kind == gvr.Secret || kind == gvr.ConfigMap, r.isOurs(doc)
	// SOPS encrypts the kind too, unless it is told which fields to take.
	if content, _ := doc.Fragment(); sops.InValue(content) && (isInput || isOurs || sops.InValue(doc.Kind())) {
		return r.addEncrypted(doc, kind)
	}
	switch {
	case isInput:
		return r.addInput(doc)
	case isArtifact(doc) && r.purpose != ForRender:
		p, err := pullArtifact(ctx, doc)
		if err != nil {
			return err
		}
		return doc.Locate(r.addPlatform(p))
	case !isOurs:
		r.passOver(doc, kind)
		return nil
	}
	switch kind.Kind {
	case v1.ClusterTemplateKind:
		return r.addTemplate(ctx, doc)
	case v1.PlatformKind:
		p, err := kinds.Platform(doc)
		if err != nil {
			return err
		}
		return doc.Locate(r.addPlatform(p))
	case v1.ChannelKind:
		channel, err := readChannel(doc, r.admin)
		if err != nil {
			return err
		}
		r.Channels = append(r.Channels, channel)
		return r.register(gvr.Channel, channel, doc)
	case v1.RolloutKind:
		return r.addRollout(doc)
	case v1.WorkloadClusterKind, "":
		record, err := kinds.Record(doc)
		if err == nil {
			r.Records = append(r.Records, &Record{WorkloadCluster: record, doc: doc})
		}
		return err
	}
	return doc.Locate(problem.Field("kind", "is %q, but Slipway's kinds are %s%s",
		kind.Kind, strings.Join(slipwayKinds, ", "), problem.Suggest(kind.Kind, slipwayKinds)))
}

// isOurs reports whether a document was meant for Slipway, so that a mistake in its kind or apiVersion is not passed over. Other
// projects have a Rollout and a Channel too.
func (r *reader) isOurs(doc *yamlfile.Document) bool {
	apiVersion, kind := doc.Scalar("apiVersion"), doc.Kind()
	group, _, _ := strings.Cut(strings.ToLower(apiVersion), "/")
	switch {
	case strings.HasPrefix(group, "slipway"), kind == v1.WorkloadClusterKind, problem.Suggest(group, []string{v1.GroupVersion.Group}) != "":
		return true
	case kind == "":
		return r.named[doc.File] && !isKustomization(doc.File)
	}
	return slices.Contains(slipwayKinds, kind) && !strings.Contains(group, ".")
}

func isKustomization(file string) bool {
	return strings.EqualFold(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)), "kustomization")
}

func (r *reader) passOver(doc *yamlfile.Document, kind schema.GroupVersionKind) {
	// A sync makes the namespaces in its files, and apply does not.
	if kind == gvr.Namespace && r.purpose != ForApply {
		r.namespaces = append(r.namespaces, doc.Scalar("metadata.name"))
	}
	what := cmp.Or(kind.Kind, "no kind")
	if isKustomization(doc.File) {
		what = "-k builds it"
	}
	if r.others[doc.File] == nil {
		r.files = append(r.files, doc.File)
	}
	if !slices.Contains(r.others[doc.File], what) {
		r.others[doc.File] = append(r.others[doc.File], what)
	}
}

// passedOver returns a sentence for each file that has documents of other kinds.
func (r *reader) passedOver() (sentences []string) {
	for _, file := range r.files {
		sentences = append(sentences, fmt.Sprintf("Passed over in %s: %s.", file, strings.Join(r.others[file], ", ")))
	}
	return sentences
}

func (r *reader) addEncrypted(doc *yamlfile.Document, kind schema.GroupVersionKind) error {
	if r.purpose == ForApply {
		command := "sops decrypt FILE"
		if exists(doc.File) {
			command = "sops decrypt " + doc.File
		}
		return problem.At(doc.File, doc.Line(""), "is encrypted with SOPS, and Slipway neither decrypts nor applies ciphertext; "+
			`run "%s | slipway apply -f -", and then apply the other files without it`, command)
	}
	ref := object.NewRef(kind, cmp.Or(doc.Scalar("metadata.namespace"), r.admin.Namespace()), doc.Scalar("metadata.name"))
	if sops.InValue([]any{ref.Kind, ref.Namespace, ref.Name}) {
		ref = object.Ref{Kind: "File", Name: doc.File}
	}
	r.Encrypted = append(r.Encrypted, ref)
	return nil
}

func (r *reader) addInput(doc *yamlfile.Document) error {
	kinds.RemoveServerFields(doc)
	manifest, err := doc.Object()
	if err != nil {
		return err
	}
	if err := setNamespace(manifest, r.admin); err != nil {
		return doc.Locate(err)
	}
	r.Inputs = append(r.Inputs, manifest)
	return r.register(manifest.GroupVersionKind(), manifest, doc)
}

func (r *reader) addRollout(doc *yamlfile.Document) error {
	rollout, err := kinds.Rollout(doc)
	if err != nil {
		return err
	}
	if err := errors.Join(setNamespace(rollout, r.admin), driver.ValidateRollout(rollout)); err != nil {
		return doc.Locate(err)
	}
	r.Rollouts = append(r.Rollouts, rollout)
	return r.register(gvr.Rollout, rollout, doc)
}

// register remembers an object's document, and refuses a second object of its name.
func (s *Set) register(kind schema.GroupVersionKind, o metav1.Object, doc *yamlfile.Document) error {
	ref, noun := object.NewRef(kind, o.GetNamespace(), o.GetName()), kind.Kind
	if kind == gvr.WorkloadCluster {
		noun = "record"
	} else if ref.Name == "" {
		return doc.Locate(problem.Field("metadata.name", "is required"))
	}
	if first := s.docs[ref]; first != nil {
		return problem.At(doc.File, doc.Line("metadata.name"), "the %s %s/%s is also at %s:%d; rename or remove one",
			noun, ref.Namespace, ref.Name, first.File, first.Line("metadata.name"))
	}
	s.docs[ref] = doc
	return nil
}

func setNamespace(o metav1.Object, admin *admincluster.Connector) error {
	if o.GetNamespace() == "" {
		o.SetNamespace(admin.Namespace())
	} else if flag := admin.NamespaceFlag; flag != "" && flag != o.GetNamespace() {
		return problem.Field("metadata.namespace", "is %q, but --namespace is %q; drop one of them", o.GetNamespace(), flag)
	}
	return nil
}

func (s *Set) addTemplate(ctx context.Context, doc *yamlfile.Document) error {
	t, err := kinds.Template(doc)
	if err != nil {
		return err
	}
	if _, err := catalog.Complete(ctx, t); err != nil {
		return doc.Locate(err)
	}
	if first := s.Templates[t.Spec.VersionedRef]; first != nil && !reflect.DeepEqual(first.Spec, t.Spec) {
		return doc.Locate(problem.Field("spec.version", "template %s is given twice, with different contents", t.Spec.VersionedRef))
	}
	s.Templates[t.Spec.VersionedRef] = t
	return nil
}

func (s *Set) addPlatform(p *v1.Platform) error {
	if first := s.Platforms[p.Spec.VersionedRef]; first != nil && !reflect.DeepEqual(first.Spec, p.Spec) {
		return problem.Field("spec.version", "platform %s is given twice, with different contents", p.Spec.VersionedRef)
	}
	s.Platforms[p.Spec.VersionedRef] = p
	return nil
}
