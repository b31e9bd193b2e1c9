package channel

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// The property test of channels is in package rollout, because it runs the decisions of both.

type simulation struct {
	State
	Input
	status v1.ChannelStatus
	// supportsFrom is the lowest Kubernetes on which platform 2.0.0 runs.
	supportsFrom string
}

func versions(platform, kubernetes string) v1.Versions {
	return v1.Versions{Platform: &v1.VersionedRef{Name: "base", Version: platform}, KubernetesVersion: kubernetes}
}

// simulate returns a channel whose clusters are ready at its first revision.
func simulate(clusters int) *simulation {
	s := &simulation{State: State{ID: "test"}, Input: Input{
		Now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), Unannounced: &Unannounced{},
		Channel: &v1.Channel{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "prod"}},
	}}
	s.Published = func(v1.Versions) (func(string) bool, error) {
		return func(kubernetes string) bool { return kubernetes >= s.supportsFrom }, nil
	}
	for range clusters {
		s.add(versions("1.0.0", "v1.31.0"))
	}
	s.edit(versions("1.0.0", "v1.31.0"))
	return s
}

func (s *simulation) add(has v1.Versions) *v1.WorkloadCluster {
	template := &v1.VersionedRef{Name: "local", Version: "1.0.0"}
	record := &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprintf("c%03d", len(s.Members)), Annotations: map[string]string{v1.IDAnnotation: "id"}},
		Spec: v1.WorkloadClusterSpec{
			Channel: &v1.ChannelRef{Name: "prod"}, Template: template,
			Assigned: &v1.Assignment{Channel: "shop/prod", To: has, Overrides: v1.Versions{Template: template}},
		},
	}
	setReady(record, v1.ReasonSucceeded)
	s.Members = append(s.Members, record)
	return record
}

func setReady(record *v1.WorkloadCluster, reason string) {
	record.Status.Conditions = []metav1.Condition{{Type: v1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: "as the test says"}}
	if reason == v1.ReasonSucceeded {
		record.Status.Conditions[0].Status = metav1.ConditionTrue
	}
}

func (s *simulation) wait(d time.Duration) {
	s.Now = s.Now.Add(d)
	s.status, _ = Decide(&s.State, s.Input)
}

func (s *simulation) edit(to v1.Versions) {
	s.Channel.Spec.Platform, s.Channel.Spec.KubernetesVersion = &v1.ChannelPlatform{VersionedRef: *to.Platform}, to.KubernetesVersion
	s.wait(0)
}

// end ends the active rollout, and moves no record.
func (s *simulation) end(phase v1.RolloutPhase) {
	s.Rollout = &v1.Rollout{Status: v1.RolloutStatus{Phase: phase, Stages: []v1.StageStatus{{Counts: v1.RolloutCounts{Done: 1}}}}}
	s.wait(0)
	s.Rollout = nil
}

func TestKubernetesGoesAMinorAtATimeAndThePlatformWhereItRuns(t *testing.T) {
	s := simulate(1)
	s.supportsFrom = "v1.33"
	s.Channel.Spec.KubernetesVia = []string{"v1.32.9"}
	s.edit(versions("2.0.0", "v1.34.3"))
	require.Equal(t, v1.RolloutBlocked, s.status.Phase)
	require.Contains(t, s.status.Message, "add a version of v1.33 to spec.kubernetesVia")

	s.Channel.Spec.KubernetesVia = []string{"1.33.5", "v1.32.9"}
	s.wait(0)
	for _, step := range []string{"Kubernetes v1.32.9", "platform base 2.0.0, Kubernetes v1.33.5", "platform base 2.0.0, Kubernetes v1.34.3"} {
		require.Equal(t, step, s.Active.To.Describe())
		require.Equal(t, "1.0.0", s.status.Current.Versions.Platform.Version, "a step on the way is no revision")
		s.Members[0].Spec.Assigned.To.KubernetesVersion = s.Active.To.KubernetesVersion
		if s.Active.To.Platform != nil {
			s.Members[0].Spec.Assigned.To = s.Active.To
		}
		s.end(v1.RolloutSucceeded)
	}
	require.Equal(t, v1.RolloutSucceeded, s.status.Phase)

	// The channel remembers the way, for a cluster that comes later.
	s.Channel.Spec.KubernetesVia = nil
	s.add(versions("1.0.0", "v1.31.0"))
	s.wait(0)
	require.Equal(t, "Kubernetes v1.32.9", s.Active.To.Describe())
	require.True(t, s.Active.Channel.CatchUp)
}

func TestAChangeThatClustersCannotTakeIsBlocked(t *testing.T) {
	other := versions("1.0.0", "v1.31.0")
	other.Platform.Name = "other"
	for want, to := range map[string]v1.Versions{
		"add Downgrade to the channel's spec.allow": versions("0.9.0", "v1.31.0"),
		"Kubernetes cannot be downgraded":           versions("1.0.0", "v1.30.0"),
		"make another channel for it":               other,
	} {
		s := simulate(1)
		s.edit(to)
		s.wait(time.Hour)
		assert.Equal(t, v1.RolloutBlocked, s.status.Phase)
		assert.Contains(t, s.status.Message, want)
		assert.Len(t, s.status.Events, 1, "it is announced once")
		assert.Nil(t, s.Active)
	}
}

func TestClustersThatJoinANewChannelNeedAllItsStages(t *testing.T) {
	s := simulate(0)
	s.Channel.Spec.Strategy.Stages = []v1.Stage{{Name: "all", Approval: true}}
	s.add(versions("0.9.0", "v1.31.0"))
	s.wait(0)
	require.Equal(t, s.Channel.Spec.Strategy.Stages, s.Active.Stages)

	s.end(v1.RolloutRolledBack)
	require.Nil(t, s.status.Current, "a revision that has only ever failed must not reach new clusters")
}

func TestAClusterThatIsAheadIsNotTakenBackWithoutConsent(t *testing.T) {
	s := simulate(1)
	ahead := s.add(versions("2.0.0", "v1.31.0"))
	ahead.Spec.Assigned.Rollout = "shop/prod-1-test" // A rollout has moved its Kubernetes.
	s.wait(0)
	require.Nil(t, s.Active)
	require.Contains(t, s.status.Differing[0].Message, "add Downgrade to its spec.allow")

	ahead.Spec.Allow = []v1.Consent{v1.AllowDowngrade}
	s.wait(0)
	require.NotNil(t, s.Active)
}

func TestAnOutageOf200ClustersIsOneEventAndSoIsItsEnd(t *testing.T) {
	s := simulate(200)
	for _, reason := range []string{v1.ReasonFailed, v1.ReasonProgressing, v1.ReasonSucceeded} {
		for _, record := range s.Members {
			setReady(record, reason)
			s.wait(250 * time.Millisecond)
		}
		s.Unannounced = &Unannounced{} // The operator restarts.
		s.wait(0)
		s.wait(quietTime)
	}
	setReady(s.Members[0], v1.ReasonFailed)
	s.wait(time.Second)
	setReady(s.Members[0], v1.ReasonSucceeded)
	s.wait(time.Hour)

	require.Len(t, s.status.Events, 2)
	assert.Equal(t, "200 of 200 failed: shop/c000, shop/c001, shop/c002 and 197 more; shop/c000: as the test says", s.status.Events[0].Message)
	assert.Equal(t, "200 recovered: shop/c000, shop/c001, shop/c002 and 197 more; 0 still failing", s.status.Events[1].Message)
}

func TestARevisionRunsWellOnlyWithAClusterAndNoFailure(t *testing.T) {
	s := simulate(0)
	require.NotNil(t, s.status.Current)
	require.Nil(t, s.status.HealthySince, "no cluster runs it")

	s.add(versions("1.0.0", "v1.31.0"))
	second := s.add(versions("1.0.0", "v1.31.0"))
	s.wait(0)
	began := s.status.HealthySince
	require.NotNil(t, began)
	setReady(second, v1.ReasonProgressing)
	s.wait(time.Hour)
	require.Equal(t, began, s.status.HealthySince)

	setReady(second, v1.ReasonFailed)
	s.wait(time.Hour)
	require.Nil(t, s.status.HealthySince)
}

func TestAClusterWithANewerTemplateKeepsIt(t *testing.T) {
	s := simulate(1)
	s.Channel.Spec.Template = &v1.VersionedRef{Name: "local", Version: "1.0.0"}
	s.wait(0)
	ahead := s.add(versions("1.0.0", "v1.31.0"))
	ahead.Spec.Template, ahead.Spec.Assigned.Overrides.Template = &v1.VersionedRef{Name: "local"}, nil
	ahead.Spec.Assigned.To.Template = &v1.VersionedRef{Name: "local", Version: "2.0.0"}
	s.wait(0)
	require.Nil(t, s.Active)
	require.Contains(t, s.status.Differing[0].Message, "local 2.0.0, which is ahead")
}

func TestARetryChecksAClusterThatHasLostItsRollout(t *testing.T) {
	s := simulate(1)
	s.edit(versions("2.0.0", "v1.31.0"))
	s.Members[0].Spec.Assigned.To = s.Active.To // The record was then replaced, so its assignment names no rollout.
	s.end(v1.RolloutHalted)
	s.Channel.Spec.Retries++
	s.wait(0)
	require.NotNil(t, s.Active)
}

func TestAVersionThatAnEmptyChannelOnceHadIsNotTakenAsPassed(t *testing.T) {
	s := simulate(0)
	s.edit(versions("1.0.0", "v1.34.0"))
	s.edit(versions("1.0.0", "v1.31.0"))
	s.add(versions("1.0.0", "v1.31.0"))
	s.edit(versions("1.0.0", "v1.34.0"))
	require.Equal(t, v1.RolloutBlocked, s.status.Phase)
}

func TestAFixThatWaitsForApprovalIsAnnouncedWhileTheChannelStaysPut(t *testing.T) {
	s := simulate(1)
	offer := func(version string) {
		s.Followed = &v1.Channel{Status: v1.ChannelStatus{Current: v1.NewRevision(versions(version, "v1.31.0"), nil), HealthySince: &metav1.Time{Time: s.Now}}}
	}
	offer("2.0.0")
	s.Channel.Spec = v1.ChannelSpec{Follows: &v1.Follows{Channel: "staging", Approval: true}, Approved: s.Followed.Status.Current.Name}
	s.wait(0)
	s.end(v1.RolloutRolledBack)
	offer("2.0.1")
	s.wait(0)
	require.Equal(t, v1.RolloutRolledBack, s.status.Phase)
	require.Contains(t, s.status.Message, "slipway channel approve prod "+s.Followed.Status.Current.Name)
	require.Equal(t, v1.EventAwaitingApproval, s.status.Events[0].Type)
}
