package input

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Set is what the files and flags of one command hold.
type Set struct {
	Records []*Record
	// Templates and Platforms are used in place of the published ones of the same name and version.
	Templates map[v1.VersionedRef]*v1.ClusterTemplate
	Platforms map[v1.VersionedRef]*v1.Platform
	// Folders are those of the Platforms that were packed from a folder.
	Folders  []*PlatformFolder
	Channels []*v1.Channel
	Rollouts []*v1.Rollout
	// Inputs are the Secrets and ConfigMaps.
	Inputs []*unstructured.Unstructured
	// Encrypted names the objects that SOPS has encrypted, which are in no other field.
	Encrypted []object.Ref

	namespaces []string
	// docs has the document of each object that has a namespace.
	docs map[object.Ref]*yamlfile.Document
}

// Record is a record from a file, with the template and platform of the Set that it names.
type Record struct {
	*v1.WorkloadCluster
	Key     driver.Key
	Sources driver.Sources
	doc     *yamlfile.Document
}

// Ref names the record as an object.
func (r *Record) Ref() object.Ref { return object.NewRef(gvr.WorkloadCluster, r.Namespace, r.Name) }

// IsOnlyClusters reports whether the set has nothing but records, and templates and platforms.
func (s *Set) IsOnlyClusters() bool { return len(s.Channels)+len(s.Rollouts)+len(s.Inputs) == 0 }

// Refs names the set's objects that have a namespace, and the Namespaces among its files.
func (s *Set) Refs() []object.Ref {
	refs := slices.AppendSeq(slices.Clone(s.Encrypted), maps.Keys(s.docs))
	for _, name := range s.namespaces {
		refs = append(refs, object.NewRef(gvr.Namespace, "", name))
	}
	return refs
}

// Locate adds to the driver's error the object's file and lines and, unless the object is the set's only one, its name.
func (s *Set) Locate(ref object.Ref, err error) error {
	doc := s.docs[ref]
	if doc != nil {
		err = doc.Locate(err)
	}
	switch {
	case err == nil, ref == object.Ref{}, doc != nil && len(s.docs) == 1:
		return err
	case ref.Kind == v1.WorkloadClusterKind:
		return fmt.Errorf("%s/%s: %w", ref.Namespace, ref.Name, err)
	case ref.Namespace == "":
		return err // The errors of a template or a platform name it.
	}
	return fmt.Errorf("%s: %w", ref, err)
}

// Err returns a plan's refusals as one error, with their files and lines.
func (s *Set) Err(plan *driver.SetPlan) error {
	var all []error
	for _, refusal := range plan.Refusals() {
		all = append(all, s.Locate(refusal.Object, refusal.Err()))
	}
	return errors.Join(all...)
}

// ForDriver returns the set as PlanSet takes it.
func (s *Set) ForDriver() driver.Set {
	set := driver.Set{
		Templates: byVersion(s.Templates), Platforms: byVersion(s.Platforms), Charts: map[string]driver.PackedCharts{},
		Channels: s.Channels, Rollouts: s.Rollouts, Inputs: s.Inputs, Namespaces: s.namespaces,
	}
	for _, r := range s.Records {
		set.Records = append(set.Records, r.WorkloadCluster)
	}
	for _, folder := range s.Folders {
		set.Charts[folder.Loaded.Ref().ObjectName()] = folder.Loaded.ChartArchives()
	}
	for _, ref := range s.Encrypted {
		if ref.GroupVersionKind() == gvr.Secret {
			set.Unread = append(set.Unread, driver.Key{Namespace: ref.Namespace, Name: ref.Name})
		}
	}
	return set
}

func byVersion[T any](all map[v1.VersionedRef]T) (sorted []T) {
	for _, ref := range slices.SortedFunc(maps.Keys(all), byNameAndVersion) {
		sorted = append(sorted, all[ref])
	}
	return sorted
}

// linkSources gives each record the template and platform that it names. With channels, those may come from its channel's spec.
func (s *Set) linkSources(channels []*v1.Channel) {
	for _, r := range s.Records {
		for _, c := range channels {
			if r.ChannelKey() == (driver.Key{Namespace: c.Namespace, Name: c.Name}) {
				r.Sources.Channel = c
			}
		}
		written, offered := r.Spec.Written(), cmp.Or(r.Sources.Channel, &v1.Channel{}).Spec.Versions()
		if template := cmp.Or(written.Template, offered.Template); template != nil && r.Spec.Template != nil {
			r.Sources.Template = s.Templates[*template]
		}
		if platform := cmp.Or(written.Platform, offered.Platform); platform != nil {
			r.Sources.Platform = s.Platforms[*platform]
		}
	}
}
