package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

func FuzzWindows(f *testing.F) {
	f.Add("0 22 * * 1-4", "Europe/Berlin", int64(6*time.Hour))
	f.Add("*/5 2,3 29 feb ?", "", int64(time.Minute))
	now := time.Date(2026, 3, 29, 0, 30, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, cron, zone string, duration int64) {
		parsed, err := parseWindows("spec", []v1.Window{{Cron: cron, TimeZone: zone, Duration: metav1.Duration{Duration: time.Duration(duration)}}}, now)
		assert.True(t, err == nil || problem.Is(err), "%v", err)
		opens := parsed.opens(now)
		assert.True(t, opens.IsZero() || opens.After(now), "%v", opens)
	})
}

func FuzzValidate(f *testing.F) {
	f.Add([]byte(`selector: {matchExpressions: [{key: a, operator: Exists}]}
to: {kubernetesVersion: v1.34.3}
stages: [{name: a, upTo: 50%, maxConcurrent: 2, soak: 1m}]
checks: [{name: a, object: {apiVersion: v1, kind: Pod, name: a}, expression: self.a > 1}]`))
	f.Fuzz(func(t *testing.T, spec []byte) {
		r := &v1.Rollout{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		err := yamlfile.Unmarshal("f", spec, &r.Spec)
		if err == nil {
			err = Validate(r)
		}
		assert.True(t, err == nil || problem.Is(err), "%v", err)
	})
}
