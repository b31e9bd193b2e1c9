package capi

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/pkg/object"
)

func isTemplate(o contract.Object) bool { return contract.IsTemplate(o.GroupVersionKind().GroupKind()) }

// keepNames returns the desired objects, with the live names of the templates whose contents are as desired. A new name would
// replace machines, and those of a cluster that clusterctl made are not named by their content.
//
// The templates of one control plane, group of workers or ClusterClass keep their names together or not at all: if one of them
// changes, the machines are replaced in any case.
func (a applier) keepNames(ctx context.Context, objects contract.Set, live readiness.Snapshot) (contract.Set, error) {
	if live.Cluster == nil {
		return objects, nil
	}
	objects = slices.Clone(objects)
	var renamed, kept contract.Set
	for i, user := range objects {
		group := append(contract.Set{user}, objects.Where(isTemplate)...).Reach(user)
		if isTemplate(user) || len(group) == 1 {
			continue
		}
		liveUser := slices.Concat(live.Deployments, live.Pools, contract.Set{live.ControlPlane}).Without(nil).Find(contract.LinkTo(user))
		if contract.Is(user, contract.ClusterClass) {
			var err error
			if liveUser, err = a.admin.Find(ctx, object.RefOf(user)); err != nil {
				return nil, err
			}
		}
		copies := withLiveNames(group, liveUser)
		if same, err := a.allAsDesired(ctx, copies); err != nil {
			return nil, err
		} else if same {
			objects[i], renamed, kept = copies[0], append(renamed, group[1:]...), append(kept, copies[1:]...)
			if slices.ContainsFunc(group, func(o contract.Object) bool { return a.desired.Unmatched.Find(contract.LinkTo(o)) != nil }) {
				a.desired.Unmatched = append(a.desired.Unmatched, copies...)
			}
		}
	}
	// A template that two groups shared may still be needed by one of them.
	objects = objects.Without(renamed.Without(objects.Reach(objects.Without(renamed...)...)...)...)
	for _, template := range kept {
		if objects.Find(contract.LinkTo(template)) == nil {
			objects = append(objects, template)
		}
	}
	render.Sort(objects)
	return objects, nil
}

// withLiveNames returns copies of an object and its templates, in which each template has the name that the live object refers
// to in its place. It returns nil if that changes no name, or if the references do not correspond.
func withLiveNames(group contract.Set, live contract.Object) contract.Set {
	if live == nil {
		return nil
	}
	copies, names, differs := group.Copy(), map[contract.Object]string{}, false
	theirs := contract.References(live)
	for _, reference := range contract.References(copies[0]) {
		name := ""
		if i := slices.IndexFunc(theirs, func(other contract.Reference) bool { return other.Kind == reference.Kind }); i >= 0 {
			name = theirs[i].Name
			theirs = slices.Delete(theirs, i, i+1)
		}
		template := copies[1:].Find(reference.Link)
		if template == nil {
			continue
		}
		if name == "" || names[template] != "" && names[template] != name {
			return nil
		}
		names[template], differs = name, differs || name != template.GetName()
	}
	if !differs {
		return nil
	}
	for _, template := range copies[1:] { // Only another template refers to one that has no name yet.
		names[template] = cmp.Or(names[template], render.WithoutDigest(template.GetName()))
	}
	copies.Rename(names)
	return copies
}

// allAsDesired reports whether each template after the group's first object exists with the desired contents, and may be the
// record's.
func (a applier) allAsDesired(ctx context.Context, group contract.Set) (bool, error) {
	for _, template := range group.Where(isTemplate) {
		live, err := a.admin.Find(ctx, object.RefOf(template))
		if live == nil || !a.owner.Adopt && !object.OwnedBy(live, a.owner.ID) {
			return false, err
		}
		same := render.SameMachines(template, live)
		// The digest of an adopted template may be absent, or be that of another record or of another pool that shares it.
		adopted := len(object.Owners(live)) == 0 || render.WithoutDigest(live.GetName()) == live.GetName()
		if !same && adopted && !render.NewRevision(template, live) {
			same, err = a.sameButForDefaults(ctx, template, live)
		}
		if !same || err != nil {
			return false, err
		}
	}
	return len(group) > 0, nil
}

func (a applier) sameButForDefaults(ctx context.Context, desired, live contract.Object) (bool, error) {
	var created [2]any
	for i := range created {
		o, err := a.admin.Defaulted(ctx, desired)
		if object.IsRefusal(err) {
			return false, nil // The dry run of the template reports it.
		} else if err != nil {
			return false, err
		}
		created[i] = o.Object["spec"]
	}
	return sameValue(live.Object["spec"], desired.Object["spec"], created[0], created[1]), nil
}

// sameValue reports whether each field of a live value is as desired, or as the server defaults it. first and second are from
// two dry runs, so a field in which they differ has a random default.
func sameValue(live, desired, first, second any) bool {
	if reflect.DeepEqual(live, desired) || reflect.DeepEqual(live, first) {
		return true
	}
	switch live := live.(type) {
	case map[string]any:
		fields := func(value any) map[string]any { m, _ := value.(map[string]any); return m }
		for key := range sets.KeySet(live).Union(sets.KeySet(fields(desired))) {
			if !sameValue(live[key], fields(desired)[key], fields(first)[key], fields(second)[key]) {
				return false
			}
		}
		return true
	case []any:
		item := func(value any, i int) any {
			if items, _ := value.([]any); len(items) == len(live) {
				return items[i]
			}
			return nil
		}
		for i := range live {
			if !sameValue(live[i], item(desired, i), item(first, i), item(second, i)) {
				return false
			}
		}
		return len(live) > 0
	}
	return live != nil && !reflect.DeepEqual(first, second)
}
