package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
)

func TestAKubernetesVersionMustBeOneThatARecordCouldHave(t *testing.T) {
	validate := func(version string) error {
		rollout := &v1.Rollout{Spec: v1.RolloutSpec{To: v1.Versions{KubernetesVersion: version}}}
		rollout.Name = "up"
		return Validate(rollout)
	}
	for _, version := range []string{"v1.34.3", "1.34.3", "v1.34.3+rke2r1"} {
		assert.NoError(t, validate(version))
	}
	for _, version := range []string{" 1.34.3", " v1.34.3", "v1.34.3\n", "v1.34", "vv1.34.3"} {
		assert.ErrorContains(t, validate(version), "is not a full version", version)
	}
}

func TestWindowsOpen(t *testing.T) {
	nights, err := parseWindows("spec", []v1.Window{
		{Cron: "0 22 * * 1-4", Duration: metav1.Duration{Duration: 6 * time.Hour}, TimeZone: "Europe/Berlin"},
		{Cron: "0 12 1 1 *", Duration: metav1.Duration{Duration: time.Hour}},
	}, time.Now())
	require.NoError(t, err)
	for now, want := range map[string]string{
		"2026-01-05T20:59:59Z": "2026-01-05T21:00:00Z", // A Monday in winter.
		"2026-01-05T21:00:00Z": "",
		"2026-01-09T02:59:59Z": "", // Thursday's window, on Friday.
		"2026-01-09T03:00:00Z": "2026-01-12T21:00:00Z",
		"2026-03-28T12:00:00Z": "2026-03-30T20:00:00Z", // Summer time begins in between.
		"2026-01-01T11:00:00Z": "2026-01-01T12:00:00Z",
	} {
		at, err := time.Parse(time.RFC3339, now)
		require.NoError(t, err)
		got := ""
		if opens := nights.opens(at); !opens.IsZero() {
			got = opens.UTC().Format(time.RFC3339)
		}
		require.Equal(t, want, got, now)
	}
}

func TestBadWindowsAreRefusedByName(t *testing.T) {
	hour := metav1.Duration{Duration: time.Hour}
	for window, want := range map[v1.Window]string{
		{Cron: "0 22 * *", Duration: hour}:                          "cron: \"0 22 * *\" is not five cron fields",
		{Cron: "@every 1h", Duration: hour}:                         "is not five cron fields",
		{Cron: "TZ=UTC", Duration: hour}:                            "the zone goes in timeZone",
		{Cron: "0 0 30 2 *", Duration: hour}:                        "never comes",
		{Cron: "0 0 * * *"}:                                         "spec.windows[0].duration",
		{Cron: "0 0 * * *", Duration: hour, TimeZone: "Europe/Rom"}: "spec.windows[0].timeZone",
		{Cron: "0 0 * * *", Duration: hour, TimeZone: "Local"}:      "spec.windows[0].timeZone",
	} {
		_, err := parseWindows("spec", []v1.Window{window}, time.Now())
		require.ErrorContains(t, err, want)
		require.True(t, problem.Is(err))
	}
}
