package release

import (
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/base/problem"
)

func parsed[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func TestNextAction(t *testing.T) {
	var (
		failedInstall = observation{status: "failed"}
		failedUpgrade = observation{status: "failed", canRollBack: true}
		failed        = func(kind action, times int) attempts {
			return attempts{kind: kind, failures: times, unremediated: true}
		}
		remediated = func(kind action, times int) attempts { return attempts{kind: kind, failures: times} }
	)
	for name, c := range map[string]struct {
		seen  observation
		tried attempts
		spec  string
		want  action
	}{
		"absent":                             {want: actionInstall},
		"uninstalled with its history kept":  {seen: observation{status: "uninstalled", moved: true}, want: actionInstall},
		"killed while uninstalling":          {seen: observation{status: "uninstalling"}, want: actionUnlock},
		"pending and live":                   {seen: observation{status: "pending-upgrade", busy: true}, want: actionWait},
		"pending and stale":                  {seen: observation{status: "pending-rollback"}, want: actionUnlock},
		"as wanted":                          {seen: observation{status: "deployed", matches: true, labelled: true}, want: actionNone},
		"as wanted but unlabelled":           {seen: observation{status: "deployed", matches: true}, want: actionLabel},
		"untested":                           {seen: observation{status: "deployed", matches: true, labelled: true, untested: true}, want: actionTest},
		"drifted":                            {seen: observation{status: "deployed", matches: true, labelled: true, objects: objectDiffs{{drifted: true}}}, want: actionCorrectDrift},
		"changed":                            {seen: observation{status: "deployed"}, want: actionUpgrade},
		"moved":                              {seen: observation{status: "deployed", moved: true}, want: actionUninstall},
		"an earlier run's failed install":    {seen: failedInstall, spec: "install: {remediation: {retries: 1}}", want: actionInstall},
		"an earlier run's failed upgrade":    {seen: observation{status: "failed", canRollBack: true, matches: true}, want: actionUpgrade},
		"no retries":                         {seen: failedUpgrade, tried: failed(actionUpgrade, 1), want: actionGiveUp},
		"install with a retry left":          {failedInstall, failed(actionInstall, 1), "install: {remediation: {retries: 1}}", actionUninstall},
		"install after its remediation":      {observation{}, remediated(actionInstall, 1), "install: {remediation: {retries: 1}}", actionInstall},
		"install's last failure stays":       {failedInstall, failed(actionInstall, 2), "install: {remediation: {retries: 1}}", actionGiveUp},
		"upgrade's last failure goes back":   {failedUpgrade, failed(actionUpgrade, 2), "upgrade: {remediation: {retries: 1}}", actionRollback},
		"unless told not to":                 {failedUpgrade, failed(actionUpgrade, 2), "upgrade: {remediation: {retries: 1, remediateLastFailure: false}}", actionGiveUp},
		"out of retries after the rollback":  {observation{status: "deployed"}, remediated(actionUpgrade, 2), "upgrade: {remediation: {retries: 1}}", actionGiveUp},
		"upgrade remediated by uninstalling": {failedUpgrade, failed(actionUpgrade, 1), "upgrade: {remediation: {retries: 1, strategy: uninstall}}", actionUninstall},
		"unlimited retries go on":            {observation{}, remediated(actionInstall, 3), "install: {remediation: {retries: -1}}", actionInstall},
		"unlimited retries end by count":     {failedInstall, failed(actionInstall, 4), "install: {remediation: {retries: -1}}", actionGiveUp},
		"unlimited retries end by time":      {observation{}, attempts{kind: actionInstall, failures: 1, elapsed: 5 * time.Minute}, "install: {remediation: {retries: -1}}", actionGiveUp},
		"unlimited retries end rolled back":  {failedUpgrade, failed(actionUpgrade, 4), "upgrade: {remediation: {retries: -1}}", actionRollback},
		"RetryOnFailure never remediates":    {failedUpgrade, failed(actionUpgrade, 1), "upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1s}}", actionUpgrade},
		"nor waits longer than the timeout":  {failedUpgrade, failed(actionUpgrade, 1), "upgrade: {strategy: {name: RetryOnFailure}}", actionGiveUp},
		"a failure that could not be stored": {observation{status: "pending-upgrade"}, failed(actionUpgrade, 1), "", actionUnlock},
	} {
		policy := retryPolicyOf(Release{Spec: parsed[helmv2.HelmReleaseSpec](t, c.spec)}, c.tried.kind)
		assert.Equal(t, c.want, nextAction(c.seen, c.tried, policy), name)
	}
}

func TestValidateNamesEachFieldThatCannotBeHonoured(t *testing.T) {
	for spec, want := range map[string]string{
		"kubeConfig: {}":                                   "kubeConfig",
		"serviceAccountName: a":                            "serviceAccountName",
		"suspend: true":                                    "slipway hold",
		"chartRef: {}":                                     "chartRef",
		"releaseName: Not_A_Name":                          "releaseName",
		"timeout: 0s":                                      "timeout",
		"maxHistory: -1":                                   "maxHistory",
		"waitStrategy: {name: legacy}":                     "waitStrategy.name",
		"dependsOn: [{name: a, readyExpr: 'true'}]":        "dependsOn[0].readyExpr",
		"rollback: {recreate: true}":                       "rollback.recreate",
		"upgrade: {crds: Replace}":                         "upgrade.crds",
		"upgrade: {force: true, serverSideApply: enabled}": "upgrade.force",
		"upgrade: {remediation: {strategy: pray}}":         "upgrade.remediation.strategy",
		"install: {strategy: {name: RetryOnFailure}, remediation: {}}": "install.remediation",
		"values: [1]":                                          "values: must be a map",
		"values: {a: [9007199254740993]}":                      "values.a[0]",
		"valuesFrom: [{kind: Pod, name: a}]":                   "valuesFrom[0].kind",
		"valuesFrom: [{kind: Secret, name: a, literal: true}]": "valuesFrom[0].literal",
		"driftDetection: {ignore: [{paths: [spec.replicas]}]}": "JSON pointer",
		"healthCheckExprs: [{apiVersion: v1, current: '1 +'}]": "healthCheckExprs",
	} {
		err := Validate(parsed[helmv2.HelmReleaseSpec](t, spec))
		assert.ErrorContains(t, err, want, spec)
		assert.True(t, problem.Is(err), spec)
	}
	assert.NoError(t, Validate(WithDefaults(parsed[helmv2.HelmReleaseSpec](t, "upgrade: {force: true}"))))
}

func TestMatchesLocally(t *testing.T) {
	for _, c := range []struct {
		desired, live string
		want          bool
	}{
		{"spec: {a: 1}", "{spec: {a: 1, defaulted: 2}, status: {a: 3}}", true},
		{"spec: {a: 1}", "spec: {a: 2}", false},
		{"spec: {replicas: 0}", "spec: {replicas: 3}", false},
		{"spec: {paused: false, list: [], map: {}, none: null}", "spec: {}", true},
		{"{caBundle: '', rules: []}", "{caBundle: abc, rules: [a]}", true},
		{"args: [a]", "args: [a, b]", false},
		{"limits: {cpu: 0.5, memory: 1024Mi}", "limits: {cpu: 500m, memory: 1Gi}", true},
		{"data: {size: 1024Mi}", "data: {size: 1Gi}", false},
		{"nodeSelector: {a: b}", "nodeSelector: {a: b, c: d}", false},
		{"metadata: {labels: {a: b}}", "metadata: {}", false},
		{"{apiVersion: v1, kind: Secret, stringData: {a: b}}", "{apiVersion: v1, kind: Secret, data: {a: Yg==}}", true},
		{"{apiVersion: v1, kind: Secret, stringData: {a: c}}", "{apiVersion: v1, kind: Secret, data: {a: Yg==}}", false},
	} {
		desired, live := parsed[map[string]any](t, c.desired), parsed[map[string]any](t, c.live)
		assert.Equal(t, c.want, matchesLocally(&unstructured.Unstructured{Object: desired}, &unstructured.Unstructured{Object: live}), "%s in %s", c.desired, c.live)
	}
}

func TestTargetOfFollowsFluxsNaming(t *testing.T) {
	for spec, want := range map[string]string{
		"{}":                       "home/app",
		"{targetNamespace: there}": "home/there-app",
		"{releaseName: r, storageNamespace: s, targetNamespace: there}":            "s/r",
		"{targetNamespace: a-namespace-with-a-name-that-is-far-too-long-for-helm}": "home/a-namespace-with-a-name-that-is-far-too--fc37d3240d32",
	} {
		got, local := TargetOf(&unstructured.Unstructured{Object: parsed[map[string]any](t, "{metadata: {namespace: home, name: app}, spec: "+spec+"}")})
		assert.True(t, local)
		assert.Equal(t, want, got.String())
	}
}
