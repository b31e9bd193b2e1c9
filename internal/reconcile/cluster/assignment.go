package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// updateAssignment stores the spec.assigned of withCurrentAssignment. If that changes the record, it returns errStale.
func updateAssignment(ctx context.Context, s *scope) error {
	stored := s.stored.latest()
	next, err := withCurrentAssignment(ctx, s.admin, stored)
	if err != nil || equality.Semantic.DeepEqual(next.Spec.Assigned, stored.Spec.Assigned) {
		return err
	}
	ref := RecordRef(keyOf(stored))
	return s.stored.edit(ctx, func(record *v1.WorkloadCluster) (written *unstructured.Unstructured, err error) {
		patch, err := json.Marshal([]map[string]any{
			{"op": "replace", "path": "/metadata/resourceVersion", "value": record.ResourceVersion},
			{"op": "add", "path": "/spec/assigned", "value": next.Spec.Assigned},
		})
		if err != nil {
			return nil, err
		}
		err = s.admin.Do(ctx, ref, func(ctx context.Context, records dynamic.ResourceInterface) (err error) {
			written, err = records.Patch(ctx, ref.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: object.FieldManager})
			return err
		})
		return written, err
	})
}

// withCurrentAssignment returns a copy of a record whose spec.assigned lacks what has expired, and has every version that
// the record leaves to its channel. A cluster keeps the versions that it has, since only a rollout may move it. It gets the
// others from the channel's current revision.
func withCurrentAssignment(ctx context.Context, admin *object.Client, record *v1.WorkloadCluster) (*v1.WorkloadCluster, error) {
	out := record.DeepCopy()
	if record.Spec.Channel == nil || !record.AwaitsChannel() && record.Annotations[v1.IDAnnotation] != "" {
		out.Spec.Assigned = withoutExpired(&record.Spec)
		return out, nil
	}
	store, err := statestore.Open[state](ctx, admin, stateName(keyOf(record)))
	if err != nil {
		return nil, err
	}
	key, channel := record.ChannelKey(), &v1.Channel{}
	err = admin.GetInto(ctx, object.NewRef(gvr.Channel, key.Namespace, key.Name), channel)
	// A cluster that has followed the channel before can go on without it.
	if assigned := record.Spec.Assigned; object.IsAbsent(err) && (assigned == nil || assigned.Channel != key.String()) {
		return nil, problem.Field("spec.channel", `there is no channel %s; "slipway channel list -A" shows them all`, key)
	} else if object.IgnoreAbsent(err) != nil {
		return nil, err
	}
	if !store.Found() {
		out.Spec.Assigned = nil // No run has begun, so the record takes what the channel has by now.
		return joinChannel(out, nil, channel.Status.Current)
	}
	return joinChannel(out, new(store.Get().Target), channel.Status.Current)
}

// joinChannel returns a copy of a record with an assignment for its channel. given is what its cluster was last given, or
// nil for a new one. current is the channel's revision, which may be nil.
func joinChannel(record *v1.WorkloadCluster, given *v1.Versions, current *v1.Revision) (*v1.WorkloadCluster, error) {
	out, key, written, target := record.DeepCopy(), record.ChannelKey(), record.Spec.Written(), record.Spec.Target()
	has, offered := *cmp.Or(given, &v1.Versions{}), cmp.Or(current, &v1.Revision{}).Versions
	// A cluster that runs no platform gets one only when its record asks.
	wantsPlatform := given == nil || record.Spec.Platform != nil
	if !wantsPlatform {
		offered.Platform = nil
	}
	next := cmp.Or(withoutExpired(&record.Spec), &v1.Assignment{})
	if next.Channel != key.String() {
		next.Channel, next.Rollout = key.String(), ""
	}
	next.Overrides, next.To = written, v1.Versions{Platform: cmp.Or(target.Platform, has.Platform, offered.Platform)}
	var problems []error
	switch platform := next.To.Platform; {
	case platform == nil:
	case record.Spec.Assigned != nil && record.Spec.Assigned.Channel != "":
		next.To.Values = record.Spec.Assigned.To.Values
	case has.Platform != nil:
		var err error
		next.To.Values, err = valuesToKeep(record, has)
		problems = append(problems, err)
	case offered.Platform != nil && offered.Platform.Name == platform.Name:
		next.To.Values = offered.Values
	}

	lacks := func(missing bool, field, what string) {
		if missing && current == nil {
			problems = append(problems, problem.Field(field, `channel %s has no revision yet; "slipway channel status %s -n %s" says why`,
				key, key.Name, key.Namespace))
		} else if missing {
			problems = append(problems, problem.Field(field, "channel %s has no %s; set it here, or in the channel", key, what))
		}
	}
	if template := record.Spec.Template; template != nil {
		named := func(ref *v1.VersionedRef) *v1.VersionedRef {
			if ref != nil && ref.Name != template.Name {
				return nil
			}
			return ref
		}
		next.To.Template = cmp.Or(target.Template, named(has.Template), named(offered.Template))
		next.To.KubernetesVersion = cmp.Or(target.KubernetesVersion, has.KubernetesVersion, offered.KubernetesVersion)
		lacks(next.To.Template == nil, "spec.template.version", "version of template "+template.Name)
		lacks(next.To.KubernetesVersion == "", "spec.kubernetesVersion", "Kubernetes version")
	}
	// Without a revision, it is unknown whether the cluster should have a platform.
	lacks(next.To.Platform == nil && wantsPlatform && (record.Spec.Platform != nil || current == nil), "spec.platform", "platform")
	// A pinned version is not assigned, or the Rollback of an earlier assignment would consent to a downgrade to it.
	if sameVersion(next.To.Platform, written.Platform) {
		next.To.Platform = nil
	}
	if next.Manual != nil {
		next.Manual.From = record.Spec.RolledBackFrom()
	}
	out.Spec.Assigned = next
	return out, errors.Join(problems...)
}

// valuesToKeep returns the shared values with which a cluster joins a channel: those that it had from one, or that rollouts have
// set. The latter would go from over the record's own values to under them, so they must not overlap.
func valuesToKeep(record *v1.WorkloadCluster, has v1.Versions) (*apiextensionsv1.JSON, error) {
	if record.Spec.Assigned == nil {
		return has.Values, nil
	}
	before := record.Spec.DeepCopy()
	before.Channel, before.Platform = nil, cmp.Or(before.Platform, &v1.PlatformSelection{})
	before.Platform.VersionedRef = *has.Platform
	set, own := before.Target().Values, before.Platform.Values
	if set != nil && (len(before.Platform.ValuesFrom) > 0 || !v1.SameValues(v1.MergeValues(own, set), v1.MergeValues(set, own))) {
		return nil, problem.Field("spec.platform.values", "a rollout has set %s over the record's own, which joining a channel would undo; "+
			"copy them here from spec.assigned.to.values", v1.Versions{Values: set}.Describe())
	}
	return set, nil
}

// withoutExpired returns a copy of spec.assigned without each part whose overridden field the record's author has edited.
// Otherwise reverting the edit would bring the assignment back.
func withoutExpired(spec *v1.WorkloadClusterSpec) *v1.Assignment {
	next, written := spec.Assigned.DeepCopy(), spec.Written()
	if next == nil {
		return nil
	}
	if !sameVersion(next.Overrides.Platform, written.Platform) {
		next.Overrides.Platform = nil
	}
	if !sameVersion(next.Overrides.Template, written.Template) {
		next.Overrides.Template = nil
	}
	if strings.TrimPrefix(next.Overrides.KubernetesVersion, "v") != strings.TrimPrefix(written.KubernetesVersion, "v") {
		next.Overrides.KubernetesVersion = ""
	}
	if standing := spec.Target().Values; !v1.SameValues(standing, next.To.Values) {
		next.To.Values = standing
	}
	if !spec.PlatformAssigned() {
		next.Platform = nil
	}
	if !spec.TemplateAssigned() {
		next.Template = nil
	}
	if spec.Channel == nil {
		next.Channel = ""
	}
	return next
}

// rollingBack reports whether a rollout or "slipway rollback" is rolling the platform back, which needs no Downgrade in
// spec.allow. An expired assignment does not count, even if the record's author later writes the same version.
func rollingBack(s *scope) bool {
	spec := s.stored.latest().Spec
	return spec.PlatformVersionAssigned() && spec.Assigned.Rollback
}
