package v1alpha1

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnAssignmentStandsUntilItsVersionIsEdited(t *testing.T) {
	base := func(version string) *VersionedRef { return &VersionedRef{Name: "base", Version: version} }
	assigned := &Assignment{
		To:        Versions{Platform: base("1.3.0"), KubernetesVersion: "v1.34.3"},
		Overrides: Versions{Platform: base("1.2.0"), KubernetesVersion: "v1.33.1"},
	}
	for name, c := range map[string]struct {
		platform, kubernetes string
		want                 Versions
	}{
		"the old file is applied again":     {"1.2.0", "v1.33.1", assigned.To},
		"the old file has no v":             {"1.2.0", "1.33.1", assigned.To},
		"only the platform is edited":       {"2.0.0", "v1.33.1", Versions{Platform: base("2.0.0"), KubernetesVersion: "v1.34.3"}},
		"only Kubernetes is edited":         {"1.2.0", "v1.35.0", Versions{Platform: base("1.3.0"), KubernetesVersion: "v1.35.0"}},
		"the file catches up with the move": {"1.3.0", "v1.34.3", assigned.To},
	} {
		spec := WorkloadClusterSpec{KubernetesVersion: c.kubernetes, Platform: &PlatformSelection{VersionedRef: *base(c.platform)}, Assigned: assigned}
		assert.Equal(t, c.want, spec.Target(), name)
		assert.Equal(t, c.want, (&WorkloadCluster{Spec: spec}).Effective().Spec.Written(), name)
	}
	assert.Equal(t, Versions{}, (&WorkloadClusterSpec{Assigned: assigned}).Target(), "an assignment adds nothing that the spec lacks")
}
