package rancher

import (
	"encoding/base64"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

func kubeconfigWith(user string) string {
	return `kind: Config
apiVersion: v1
clusters: [{name: a, cluster: {server: "https://admin.invalid"}}]
users: [{name: a, user: ` + user + `}]
contexts: [{name: a, context: {cluster: a, user: a}}]
current-context: a
`
}

func TestCredentialsComeFromTheEnvironment(t *testing.T) {
	first, second := kubeconfigWith("{token: first}"), kubeconfigWith("{token: second}")
	encoded := base64.StdEncoding.EncodeToString([]byte(first))
	for name, env := range map[string]map[string]string{
		"plain":          {kubeconfigVariable: first},
		"base64":         {kubeconfigVariable: encoded},
		"wrapped base64": {kubeconfigVariable: encoded[:76] + "\n" + encoded[76:] + "\n"},
		"injected":       {injectedVariable: first},
		"both":           {kubeconfigVariable: first, injectedVariable: second},
	} {
		t.Run(name, func(t *testing.T) {
			env[namespacesVariable] = "a, b"
			got, err := readSettings(func(name string) string { return env[name] })
			require.NoError(t, err)
			assert.Equal(t, "first", got.admin.BearerToken)
			assert.Equal(t, []string{"a", "b"}, got.namespaces)
		})
	}
}

func TestBadSettingsAreExplainedWithoutTheirContent(t *testing.T) {
	good := kubeconfigWith("{token: MARKER}")
	for want, env := range map[string]map[string]string{
		"SLIPWAY_KUBECONFIG is not set": {"KUBECONFIG": "config"},
		"not a file's name":             {kubeconfigVariable: "/etc/MARKER/config"},
		"not valid YAML":                {kubeconfigVariable: "token: [MARKER"},
		"credential plugin":             {kubeconfigVariable: kubeconfigWith("{exec: {command: MARKER}}")},
		"INJECTED_KUBECONFIG: ":         {injectedVariable: kubeconfigWith("{tokenFile: MARKER}")},
		"SLIPWAY_NAMESPACES is not set": {kubeconfigVariable: good},
		"list each namespace in full":   {kubeconfigVariable: good, namespacesVariable: "*"},
		"slipway-system cannot be":      {kubeconfigVariable: good, namespacesVariable: "a,slipway-system"},
	} {
		_, err := readSettings(func(name string) string { return env[name] })
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "MARKER")
	}
}

func TestRancherPassesEveryOptionOnUnchanged(t *testing.T) {
	declared := flags().Options
	assert.Len(t, declared, len(options()), "an option is declared twice")
	for name, flag := range declared {
		assert.Regexp(t, `^[a-z][A-Za-z]+$`, name, "Rancher renames other options")
		assert.NotContains(t, []string{"name", "displayName", "driverName", "labels", "type", metadataKey}, name)
		assert.False(t, flag.Password, name)
	}
	assert.NotEqual(t, "state", metadataKey)
}

func TestRemoveSucceedsWhenNoCreateEverReplied(t *testing.T) {
	t.Setenv(kubeconfigVariable, "")
	t.Setenv(injectedVariable, "")
	a := &adapter{log: slog.New(slog.DiscardHandler)}
	assert.NoError(t, a.Remove(t.Context(), nil))
	assert.NoError(t, a.Remove(t.Context(), &types.ClusterInfo{Status: "Error"}))
}

func TestServeRefusesAnInvalidPort(t *testing.T) {
	for _, port := range []string{"0", "65536", "-1", "http"} {
		assert.ErrorContains(t, Serve(t.Context(), port), "is not a port")
	}
}

func TestProgressReadsAsSentences(t *testing.T) {
	key, seen := driver.Key{Namespace: "team", Name: "shop"}, &progress{}
	assert.Equal(t, "Cluster team/shop is not ready after 1m0s.", seen.summary(key, time.Minute))

	for _, event := range []driver.Event{
		{Step: "platform:apply", State: v1.StepRunning},
		{Step: "network", State: v1.StepRunning, Message: "installing"},
		{Step: "app", State: v1.StepRunning, Message: "waiting for Deployment app:\n0 of 1 ready."},
		{Step: "network", State: v1.StepReady},
		{Step: "db", State: v1.StepFailed, Message: "no such chart"},
		{Step: "web", State: v1.StepPending},
	} {
		seen.add(event)
	}
	assert.Equal(t, "Cluster team/shop is not ready after 1m0s, with 1 of 5 steps done. Step db failed: no such chart. "+
		"Step app: waiting for Deployment app: 0 of 1 ready.", seen.summary(key, time.Minute))

	seen = &progress{}
	for _, name := range strings.Fields("a b c d") {
		seen.add(driver.Event{Step: name, State: v1.StepRunning})
	}
	assert.Contains(t, seen.summary(key, time.Minute), "Step c is under way. And 1 more.")
}
