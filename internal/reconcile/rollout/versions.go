package rollout

import (
	"cmp"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// covers reports whether have has every version that want sets.
func covers(have, want v1.Versions) bool {
	same := func(have, want *v1.VersionedRef) bool { return want == nil || (have != nil && *have == *want) }
	return same(have.Platform, want.Platform) && same(have.Template, want.Template) &&
		(want.KubernetesVersion == "" || withV(have.KubernetesVersion) == withV(want.KubernetesVersion)) &&
		(want.Values == nil || v1.SameValues(have.Values, want.Values))
}

// only returns the versions in v of the kinds that mask sets. Only a cluster with a platform has values, if empty ones.
func only(v, mask v1.Versions) (out v1.Versions) {
	if mask.Platform != nil {
		out.Platform = v.Platform
	}
	if mask.Template != nil {
		out.Template = v.Template
	}
	if mask.KubernetesVersion != "" {
		out.KubernetesVersion = withV(v.KubernetesVersion)
	}
	if mask.Values != nil && (v.Platform != nil || v.Values != nil) {
		out.Values = orEmpty(v.Values)
	}
	return out
}

// orEmpty tells a move to no values from one that leaves the values alone, which is nil.
func orEmpty(values *apiextensionsv1.JSON) *apiextensionsv1.JSON {
	return cmp.Or(values, &apiextensionsv1.JSON{Raw: []byte("{}")})
}

// without returns the platform, the template and the values in v, unless mask sets them.
func without(v, mask v1.Versions) (out v1.Versions) {
	if mask.Platform == nil {
		out.Platform = v.Platform
	}
	if mask.Template == nil {
		out.Template = v.Template
	}
	if mask.Values == nil {
		out.Values = v.Values
	}
	return out
}

// rolledBackAt returns when "slipway rollback" last ran on a record, or the zero time.
func rolledBackAt(record *v1.WorkloadCluster) time.Time {
	if a := record.Spec.Assigned; a != nil && a.Manual != nil {
		return a.Manual.Time.UTC()
	}
	return time.Time{}
}

// overlay returns base with each version that top sets.
func overlay(base, top v1.Versions) v1.Versions {
	return v1.Versions{
		Platform:          cmp.Or(top.Platform, base.Platform),
		Template:          cmp.Or(top.Template, base.Template),
		KubernetesVersion: cmp.Or(top.KubernetesVersion, base.KubernetesVersion),
		Values:            cmp.Or(top.Values, base.Values),
	}
}

func withV(version string) string {
	if version == "" {
		return ""
	}
	return "v" + strings.TrimPrefix(version, "v")
}

// Assigned returns a copy of the record with the spec.assigned that moves it to the given versions. It keeps the other
// kinds of version that earlier rollouts assigned, and what a manual rollback restored of the other kinds.
func Assigned(record *v1.WorkloadCluster, rollout Key, to v1.Versions, rollback bool) *v1.WorkloadCluster {
	out := record.DeepCopy()
	next := &v1.Assignment{Rollout: rollout.String(), Rollback: rollback}
	if earlier := out.Spec.Assigned; earlier != nil {
		if earlier.Manual != nil {
			next.Manual = &v1.ManualRollback{Time: earlier.Manual.Time, From: without(out.Spec.RolledBackFrom(), to)}
		}
		to, next.Platform, next.Template = overlay(only(out.Spec.Target(), earlier.To), to), earlier.Platform, earlier.Template
	}
	next.To, next.Overrides = to, only(out.Spec.Written(), to)
	if record.Spec.Channel != nil {
		next.Channel, next.Overrides, next.To.Values = record.ChannelKey().String(), out.Spec.Written(), v1.MergeValues(to.Values)
	} else {
		next.To.Values, next.Overrides.Values = out.Spec.OverrideValues(to.Values)
	}
	out.Spec.Assigned = next
	return out
}
