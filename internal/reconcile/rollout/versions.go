package rollout

import (
	"cmp"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// covers reports whether have has every version that want sets.
func covers(have, want v1.Versions) bool {
	same := func(have, want *v1.VersionedRef) bool { return want == nil || (have != nil && *have == *want) }
	return same(have.Platform, want.Platform) && same(have.Template, want.Template) &&
		(want.KubernetesVersion == "" || withV(have.KubernetesVersion) == withV(want.KubernetesVersion))
}

// only returns the versions in v of the kinds that mask sets.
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
	return out
}

// overlay returns base with each version that top sets.
func overlay(base, top v1.Versions) v1.Versions {
	return v1.Versions{
		Platform:          cmp.Or(top.Platform, base.Platform),
		Template:          cmp.Or(top.Template, base.Template),
		KubernetesVersion: cmp.Or(top.KubernetesVersion, base.KubernetesVersion),
	}
}

func withV(version string) string {
	if version == "" {
		return ""
	}
	return "v" + strings.TrimPrefix(version, "v")
}

// Assigned returns a copy of the record with the spec.assigned that moves it to the given versions. It keeps the other
// kinds of version that earlier rollouts assigned.
func Assigned(record *v1.WorkloadCluster, rollout Key, to v1.Versions, rollback bool) *v1.WorkloadCluster {
	out := record.DeepCopy()
	if earlier := out.Spec.Assigned; earlier != nil {
		to = overlay(only(out.Spec.Target(), earlier.To), to)
	}
	out.Spec.Assigned = &v1.Assignment{Rollout: rollout.String(), To: to, Overrides: only(out.Spec.Written(), to), Rollback: rollback}
	return out
}
