package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func TestAssignStages(t *testing.T) {
	canary := v1.Stage{Name: "canary", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"ring": "canary"}}}
	half, rest := v1.Stage{Name: "half", UpTo: new(intstr.FromString("50%"))}, v1.Stage{Name: "rest"}
	// A letter is a cluster: c is labelled as a canary, z is offline, k also gets a new Kubernetes, and upper case has the
	// target already. In want, a digit is a cluster's stage.
	for name, test := range map[string]struct {
		stages              []v1.Stage
		fleet, want, refuse string
	}{
		"the default":                           {stages: v1.DefaultStages(0), fleet: strings.Repeat("a", 21), want: "011" + strings.Repeat("2", 18)},
		"the default for a few":                 {stages: v1.DefaultStages(0), fleet: "aaa", want: "022"},
		"shares count earlier stages":           {stages: []v1.Stage{canary, half, rest}, fleet: "aaacaac", want: "1120220"},
		"an offline cluster goes last":          {stages: v1.DefaultStages(0), fleet: "za", want: "20"},
		"a whole change goes first":             {stages: v1.DefaultStages(0), fleet: "aka", want: "202"},
		"a cluster at the target gets no stage": {stages: v1.DefaultStages(0), fleet: "Aaa", want: "-02"},
		"a current canary is watched":           {stages: []v1.Stage{canary, rest}, fleet: "Ca", want: "01"},
		"no canary":                             {stages: []v1.Stage{canary, rest}, fleet: "aa", refuse: `spec.stages[0].selector: "ring=canary" matches none`},
		"clusters left over":                    {stages: []v1.Stage{half}, fleet: "aaaa", refuse: "no stage takes fleet/2, fleet/3"},
	} {
		t.Run(name, func(t *testing.T) {
			var fleet []candidate
			for i, kind := range test.fleet {
				c := candidate{Cluster: Cluster{Namespace: "fleet", Name: fmt.Sprint(i), From: platformAt("1.0.0"), To: platformAt("2.0.0")}, available: kind != 'z'}
				if kind == 'c' || kind == 'C' {
					c.labels = labels.Set{"ring": "canary"}
				}
				if kind == 'k' {
					c.From.KubernetesVersion, c.To.KubernetesVersion = "v1.33.5", "v1.34.3"
				}
				if kind < 'a' {
					c.From = c.To
				}
				fleet = append(fleet, c)
			}
			_, placed, err := assignStages(test.stages, fleet)
			if test.refuse != "" {
				require.ErrorContains(t, err, test.refuse)
				return
			}
			require.NoError(t, err)
			stageOf := map[string]int{}
			for _, c := range placed {
				stageOf[c.Name] = c.Stage
			}
			got := ""
			for _, c := range fleet {
				got += fmt.Sprint(stageOf[c.Name])[:1]
			}
			require.Equal(t, test.want, got)
		})
	}
}

func TestMaxConcurrentRoundsDownToAtLeastOne(t *testing.T) {
	quarter := v1.Stage{MaxConcurrent: new(intstr.FromString("25%"))}
	require.Equal(t, 2, resolveStage(quarter, 11).MaxConcurrent)
	require.Equal(t, 1, resolveStage(quarter, 2).MaxConcurrent)
	require.Equal(t, 5, resolveStage(v1.Stage{}, 59).MaxConcurrent)
}

// An earlier rollout that halted leaves such a cluster: its record names the target, and it failed there.
func TestAClusterThatIsNotReadyAtTheTargetIsNotDone(t *testing.T) {
	rollout := &v1.Rollout{Spec: v1.RolloutSpec{To: platformAt("2.0.0")}}
	candidateAt := func(version string) candidate {
		record := &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{Platform: &v1.PlatformSelection{VersionedRef: *platformAt(version).Platform}}}
		return (&Plan{Deferred: map[Key]string{}}).addCandidate(rollout, record, nil)
	}
	for want, fleet := range map[int][]candidate{0: {candidateAt("2.0.0"), candidateAt("1.0.0")}, 2: {candidateAt("2.0.0")}} {
		_, placed, err := assignStages(v1.DefaultStages(0), fleet)
		require.NoError(t, err)
		for _, c := range placed {
			require.Equal(t, v1.MovePending, c.State)
			require.Equal(t, want, c.Stage)
		}
	}
}
