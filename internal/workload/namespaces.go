package workload

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	enforceLabel = "pod-security.kubernetes.io/enforce"
	privileged   = "privileged"
)

// ownNamespaces returns the namespaces that have a task, and are not left to a step or a controller to make.
func (d *desired) ownNamespaces() []platform.Namespace {
	return slices.DeleteFunc(slices.Clone(d.namespaces), func(n platform.Namespace) bool { return n.External })
}

func (d *desired) makesNamespace(name string) bool {
	return slices.ContainsFunc(d.namespaces, func(n platform.Namespace) bool { return n.Name == name && !n.External })
}

// namespaceReady names the task after which a namespace is ready for pods, if there is one.
func (d *desired) namespaceReady(name string) []string {
	switch {
	case len(d.pullSecrets.Manifests(name)) > 0:
		return []string{pullSecretPrefix + name}
	case d.makesNamespace(name):
		return []string{namespacePrefix + name}
	}
	return nil
}

func (d *desired) namespaceManifest(n platform.Namespace) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{}
	manifest.SetGroupVersionKind(gvr.Namespace)
	manifest.SetName(n.Name)
	for _, o := range d.delivery.info().manifests {
		if object.RefOf(o) == object.RefOf(manifest) {
			manifest = o.DeepCopy()
		}
	}
	if n.Privileged {
		manifest.SetLabels(labels.Merge(manifest.GetLabels(), labels.Set{enforceLabel: privileged}))
	}
	return manifest
}

// namespaceAction is what a run does about one namespace.
type namespaceAction int

const (
	useNamespace namespaceAction = iota
	applyNamespace
	// cannotLabelNamespace is useNamespace, for one that should be privileged and is someone else's.
	cannotLabelNamespace
)

func decideNamespace(n platform.Namespace, live *unstructured.Unstructured, owner object.Owner) namespaceAction {
	if live == nil {
		return applyNamespace
	}
	ours, labelled := object.OwnedBy(live, owner.ID), live.GetLabels()[enforceLabel] == privileged
	switch {
	case n.Privileged == labelled:
		return useNamespace
	// Flux's manifests may bring a label of their own.
	case ours && (n.Privileged || n.Name != flux.Namespace):
		return applyNamespace
	case !n.Privileged:
		return useNamespace
	case owner.Adopt || n.Name == v1.SystemNamespace:
		return applyNamespace
	}
	return cannotLabelNamespace
}

// namespaceTasks returns a task for each of the run's own namespaces. One list replaces a read of each.
func namespaceTasks(ctx context.Context, s *scope, d *desired) (tasks []task, _ error) {
	if len(d.namespaces) == 0 {
		return nil, nil
	}
	all, err := s.client.List(ctx, gvr.Namespace, "", "")
	live := map[string]*unstructured.Unstructured{}
	for _, o := range all {
		live[o.GetName()] = o
	}
	for _, n := range d.ownNamespaces() {
		tasks = append(tasks, namespaceTask(s, n, d.namespaceManifest(n), live[n.Name]))
	}
	return tasks, err
}

func namespaceTask(s *scope, n platform.Namespace, manifest, live *unstructured.Unstructured) task {
	action, owner := decideNamespace(n, live, s.owner), s.owner
	// Begin creates Slipway's own namespace, with no owner, between this decision and the write.
	owner.Adopt = owner.Adopt || n.Name == v1.SystemNamespace
	var skip error
	// A namespace with no label has the cluster's default level, which is usually privileged.
	if action == cannotLabelNamespace && live.GetLabels()[enforceLabel] != "" {
		skip = graph.Skip("%s", notLabelled(n.Name))
	}
	return task{
		name: namespacePrefix + n.Name, supporting: true, skip: skip,
		plan: func(ctx context.Context) ([]object.Change, error) {
			switch action {
			case applyNamespace:
				change, err := s.client.Diff(ctx, manifest, owner)
				return []object.Change{change}, err
			case cannotLabelNamespace:
				return []object.Change{{Ref: object.RefOf(manifest), Action: object.Keep, Note: notLabelled(n.Name)}}, nil
			}
			return nil, nil
		},
		run: func(ctx context.Context) error {
			switch {
			case live != nil && live.GetDeletionTimestamp() != nil:
				return fmt.Errorf("%s is being deleted; try again when it is gone", object.RefOf(live))
			case action != applyNamespace:
				return nil
			}
			_, err := s.client.Apply(ctx, manifest, owner)
			// Something else has created it since the list was read, so it is used as it is.
			if isForeign(err) {
				return nil
			}
			return err
		},
	}
}

func notLabelled(namespace string) string {
	return fmt.Sprintf("Slipway did not make namespace %s, so it is not labelled %s=%s; label it yourself, or add Adopt to spec.allow",
		namespace, enforceLabel, privileged)
}
