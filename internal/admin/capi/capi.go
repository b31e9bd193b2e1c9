// Package capi reconciles a record's Cluster API objects in the admin cluster. Read prepare.go first, and then apply.go.
//
// A reconcile calls [Render], [Prepare], [Prepared.Apply] and [Prepared.Finish], in that order. A deletion calls [Remove] or
// [Orphan], which need only the stored [State].
//
// The subpackages contact no cluster: render makes the objects, readiness says whether they are ready, contract reads their
// fields, and catalog makes ClusterTemplates.
package capi

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/pkg/object"
)

type (
	// Input is what a cluster's objects are made from.
	Input = render.Input
	// Desired is what the admin cluster should hold for one record.
	Desired = render.Desired
)

// Render makes a record's objects without contacting a cluster.
func Render(ctx context.Context, in Input) (*Desired, error) { return render.Render(ctx, in) }

// SameContent reports whether two templates are the same, however each one's text is stored. The list of workers follows
// from the rest, and is not compared.
func SameContent(a, b *v1.ClusterTemplate) bool {
	plain := func(t *v1.ClusterTemplate) *v1.ClusterTemplateSpec {
		spec := t.Spec.DeepCopy()
		spec.Workers = nil
		if text, err := render.Text(spec); err == nil {
			spec.Text, spec.Compressed = text, nil
		}
		return spec
	}
	return equality.Semantic.DeepEqual(plain(a), plain(b))
}

// State is the inventory of a record's objects, which is stored between reconciles.
type State struct {
	// Objects lists every object that may exist. Each is listed before it is created.
	Objects []object.Ref `json:"objects,omitempty"`
	// Cluster is the Cluster among them.
	Cluster *object.Ref `json:"cluster,omitempty"`
	// Created is true once the Cluster has existed. After that, an absent Cluster is an error, and is not created again.
	Created bool `json:"created,omitempty"`
}

// StateStore holds the stored State, and the function that stores a new one.
type StateStore struct {
	State State
	Save  func(context.Context, State) error
}

// update stores next, unless it is stored already.
func (s *StateStore) update(ctx context.Context, next State) error {
	if equality.Semantic.DeepEqual(s.State, next) {
		return nil
	}
	if err := s.Save(ctx, next); err != nil {
		return err
	}
	s.State = next
	return nil
}

// except returns the refs that name none of the objects that others name.
func except(refs, others []object.Ref) []object.Ref {
	return filter(refs, func(ref object.Ref) bool { return !slices.ContainsFunc(others, ref.Same) })
}

// filter returns the refs for which keep is true.
func filter(refs []object.Ref, keep func(object.Ref) bool) []object.Ref {
	return slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool { return !keep(ref) })
}

func refsOf(objects contract.Set) []object.Ref {
	refs := make([]object.Ref, len(objects))
	for i, o := range objects {
		refs[i] = object.RefOf(o)
	}
	return refs
}
