package rollout

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func recordAt(version string) *v1.WorkloadCluster {
	return &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1.IDAnnotation: "id"}},
		Spec:       v1.WorkloadClusterSpec{KubernetesVersion: "1.33.0", Platform: &v1.PlatformSelection{VersionedRef: *platformAt(version).Platform}},
	}
}

func TestAnAssignmentKeepsThoseOfOtherKinds(t *testing.T) {
	first := Assigned(recordAt("1.0.0"), Key{Name: "first"}, platformAt("2.0.0"), false)
	second := Assigned(first, Key{Name: "second"}, v1.Versions{KubernetesVersion: "v1.34.3"}, false)
	require.Equal(t, "platform base 2.0.0, Kubernetes v1.34.3", second.Spec.Target().Describe())

	second.Spec.Platform.Version = "3.0.0"
	third := Assigned(second, Key{Name: "third"}, v1.Versions{KubernetesVersion: "v1.34.4"}, false)
	require.Equal(t, "platform base 3.0.0, Kubernetes v1.34.4", third.Spec.Target().Describe(), "an assignment that expired must not come back")
}

func TestWhenARolloutSkipsACluster(t *testing.T) {
	us := Key{Namespace: "fleet", Name: "us"}
	c := &Cluster{ID: "id", From: platformAt("1.1.0"), To: platformAt("2.0.0"), Order: 1}
	before := Assigned(recordAt("1.0.0"), Key{Name: "earlier"}, c.From, false)
	moved := Assigned(before, us, c.To, false)
	edit := func(record *v1.WorkloadCluster, version string) *v1.WorkloadCluster {
		record = record.DeepCopy()
		record.Spec.Platform.Version = version
		record.Generation++
		return record
	}
	remade := before.DeepCopy()
	remade.Annotations[v1.IDAnnotation] = "other"

	for name, test := range map[string]struct {
		record     *v1.WorkloadCluster
		skipReason string
	}{
		"not written yet":        {before, ""},
		"written":                {moved, ""},
		"taken back":             {Assigned(moved, us, c.From, true), ""},
		"Git caught up":          {edit(moved, "2.0.0"), ""},
		"set to another by hand": {edit(before, "1.5.0"), "someone else set it to platform base 1.5.0"},
		"set back by hand":       {edit(moved, "1.1.0"), "someone else set it to platform base 1.1.0"},
		"deleted":                {nil, "its record was deleted"},
		"made again":             {remade, "its record was deleted and made again"},
	} {
		require.Equal(t, test.skipReason, observe(us, c, test.record).skipReason, name)
	}
}

func TestAnExpiredAssignmentOfTheSameNameSkipsNoCluster(t *testing.T) {
	us := Key{Namespace: "fleet", Name: "us"}
	record := Assigned(recordAt("0.9.0"), us, platformAt("2.0.0"), false)
	record.Spec.Platform.Version, record.Spec.Assigned.Overrides, record.Generation = "1.0.0", v1.Versions{}, 7

	sim := simulate(t, v1.RolloutSpec{}, []Stage{stage("all", 1, 0)}, 1)
	sim.seen[0].generation = record.Generation
	sim.answerProbe(0)
	sim.decide()
	sim.expect(v1.RolloutProgressing, ">")
	sim.restart()
	require.Empty(t, observe(us, &sim.state.Clusters[0], record).skipReason)
}
