package dashboard

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

func parse[T any](t *testing.T, text string, a ...any) *T {
	o := new(T)
	require.NoError(t, yaml.UnmarshalStrict(fmt.Appendf(nil, text, a...), o))
	return o
}

func TestOnlyThePageItselfGetsData(t *testing.T) {
	s := &Server{token: "right", cache: &fleetCache{state: cacheState{Confirmed: time.Now()}}}
	for _, c := range []struct {
		method, url, token, origin string
		want                       int
	}{
		{"GET", "http://127.0.0.1:80/view/fleet.csv", "right", "", http.StatusOK},
		{"GET", "http://localhost:9000/view/fleet.csv", "right", "http://localhost:9000", http.StatusOK},
		{"GET", "http://127.0.0.1:80/clusters/a/b", "", "", http.StatusOK},
		{"GET", "http://127.0.0.1:80/view/fleet.csv?token=right", "", "", http.StatusUnauthorized},
		{"GET", "http://127.0.0.1:80/view/", "wrong", "", http.StatusUnauthorized},
		{"POST", "http://127.0.0.1:80/view/rollouts/a/b", "", "", http.StatusUnauthorized},
		{"POST", "http://127.0.0.1:80/view/rollouts/a/b?confirm=pause.x", "right", "", http.StatusConflict},
		{"POST", "http://127.0.0.1:80/view/rollouts/a/b", "right", "http://127.0.0.1:81", http.StatusForbidden},
		{"GET", "http://127.0.0.1:80/view/fleet.csv", "right", "null", http.StatusForbidden},
		{"GET", "http://rebound.example/view/fleet.csv", "right", "", http.StatusForbidden},
		{"GET", "http://localhost.example/", "", "", http.StatusForbidden},
	} {
		request, response := httptest.NewRequest(c.method, c.url, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+c.token)
		request.Header.Set("Origin", c.origin)
		s.handler().ServeHTTP(response, request)
		assert.Equal(t, c.want, response.Code, "%+v", c)
	}
}

func TestWhatNeedsAttention(t *testing.T) {
	channel := parse[v1.Channel](t, `{metadata: {name: c}, status: {phase: Succeeded, current: {name: r, versions: {platform: {name: p, version: 1.10.0}, values: {a: 1}}}}}`)
	follower := func(version, values string) string {
		return fmt.Sprintf(`{spec: {channel: {name: c}, assigned: {channel: /c, overrides: {}, to: {values: %s}}}, status: {running: {platform: {name: p, version: %s}}}}`, values, version)
	}
	condition := `{status: {conditions: [{type: %s, status: "False", reason: %s, message: why}], unfinished: [%s]}}`
	for text, want := range map[string][]concern{
		"{}": nil,
		fmt.Sprintf(condition, "Ready", "Progressing", ""): nil,
		fmt.Sprintf(condition, "Ready", "Invalid", ""):     {{"Failed", "why"}},
		fmt.Sprintf(condition, "Ready", "Failed", `{name: all, state: Failed, message: "db: full"}, {name: db, state: Failed, message: full}`): {{"Failed", "db: full"}},
		fmt.Sprintf(condition, "Healthy", "Degraded", ""):             {{"Unhealthy", "why"}},
		fmt.Sprintf(condition, "Reachable", "Unreachable", ""):        {{"Unreachable", "why"}},
		`{spec: {suspend: true}, status: {drift: {message: edited}}}`: {{"Held", "the record is suspended"}, {"Drifted", "edited"}},
		`{status: {drift: {corrected: true, message: edited}}}`:       nil,
		follower("1.9.0", "{a: 1}"):                                   {{"Behind", "channel c is at platform p 1.10.0"}},
		follower("1.10.0", "{a: 2}"):                                  {{"Behind", "channel c is at revision r, which has other values"}},
		follower("1.10.0", "{a: 1}"):                                  nil,
		follower("1.11.0", "{a: 2}"):                                  nil,
	} {
		assert.Equal(t, want, assess([]*v1.WorkloadCluster{parse[v1.WorkloadCluster](t, "%s", text)}, []*v1.Channel{channel})[0].Concerns, text)
	}
}

func TestPagesHaveEachClusterOnceAndBarsAddUp(t *testing.T) {
	var all []*v1.WorkloadCluster
	for i := range 250 {
		all = append(all, parse[v1.WorkloadCluster](t, `{metadata: {name: c%d, labels: {ring: r%d}}, status: {running: {kubernetesVersion: v1.34.%d}}}`, i, i%3, i%20))
	}
	now, seen := &snapshot{fleet: &fleet{clusters: assess(all, nil)}}, map[string]int{}
	for next := "/?group=" + url.QueryEscape("label:ring"); next != ""; {
		v := fleetPage(httptest.NewRequest(http.MethodGet, next, nil), now).Data.(*fleetView)
		for _, section := range v.Sections {
			for _, c := range section.Clusters {
				seen[c.Name]++
				assert.Equal(t, section.Group, c.Labels["ring"])
			}
		}
		shares := v.Groups[0].Shares[1]
		require.Len(t, shares, maxShares+1)
		assert.InDelta(t, 100, shares[maxShares].Start+shares[maxShares].Width, 0.01)
		next = v.Next
	}
	for _, record := range all {
		assert.Equal(t, 1, seen[record.Name], record.Name)
	}
}

func TestAnExportKeepsTextAsText(t *testing.T) {
	for cell, want := range map[string]string{
		"shop": "shop", "": "", "v1.34.3": "v1.34.3", "a; b": "a; b", "march-shop": "march-shop",
		"=cmd()": "'=cmd()", "+1": "'+1", "-1": "'-1", "@a": "'@a", "007": "'007", "1e5": "'1e5", "dec-1": "'dec-1", "true": "'true",
		"\t=a": "'=a", "a\n=b": "a =b", "a;=b": "a;'=b",
	} {
		assert.Equal(t, want, asText(cell), "%q", cell)
	}
	var out strings.Builder
	record := parse[v1.WorkloadCluster](t, `{metadata: {name: "0042"}, status: {drift: {message: '=a,"b"'}}}`)
	require.NoError(t, writeCSV(&out, assess([]*v1.WorkloadCluster{record}, nil)))
	rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, []string{"'0042", "Pending", "Drifted", `'=a,"b"`}, rows[1][1:5])
}

func TestValuesThatMayBeSecretAreHidden(t *testing.T) {
	to := parse[v1.Versions](t, `{kubernetesVersion: v1.34.3, values: {replicas: 3, memory: 512Mi, level: debug, tag: v2.1.0, db: {password: short, url: "postgres://u:p@db"},
  env: [{name: A, value: b}], license: Zx81-kq}}`)
	shown := map[string]string{}
	for _, field := range withoutSecrets(driver.CompareVersions(v1.Versions{}, *to)) {
		shown[field.Path] = field.To
	}
	assert.Equal(t, map[string]string{
		"kubernetesVersion": "v1.34.3", "values.replicas": "3", "values.memory": "512Mi", "values.level": "debug", "values.tag": "v2.1.0",
		"values.db.password": "(hidden)", "values.db.url": "(hidden)", "values.env": "(hidden)", "values.license": "(hidden)",
	}, shown)
}

func TestAConfirmationIsNeverTakenForAnother(t *testing.T) {
	approval := func(uid, stage string) string {
		r := parse[v1.Rollout](t, `{metadata: {uid: %s}, status: {phase: AwaitingApproval, stage: %s, stages: [{name: %[2]s}]}}`, uid, stage)
		return subject{rollout: r}.actions()[0].ID
	}
	assert.Equal(t, approval("a", "early"), approval("a", "early"))
	assert.NotEqual(t, approval("a", "early"), approval("a", "prod"))
	assert.NotEqual(t, approval("a", "early"), approval("b", "early"))
}

func TestAConfirmationSaysWhatWillHappen(t *testing.T) {
	said := func(s subject) (all string) {
		for _, a := range s.actions() {
			all += a.Label + ": " + strings.Join(a.Effects, " ") + "\n"
		}
		return all
	}
	rollout := func(spec, phase, events string) *v1.Rollout {
		return parse[v1.Rollout](t, `{spec: {%s}, status: {phase: %s, events: [%s], stages: [{counts: {done: 2}}]}}`, spec, phase, events)
	}
	failed := said(subject{rollout: rollout("paused: true", "Paused", "{type: Started}, {type: Failed}")})
	assert.Contains(t, failed, "Resume: The rollout has failed")
	assert.Contains(t, failed, "Its rollback stops")
	assert.Contains(t, said(subject{rollout: rollout("paused: true", "Paused", "{type: Failed}, {type: Started}")}), "can still move")
	assert.Regexp(t, "^Roll back: .*2 clusters", said(subject{rollout: rollout("", "Halted", "")}))
	assert.Empty(t, said(subject{rollout: rollout("channel: {name: c}", "Halted", "")}))
	assert.Empty(t, said(subject{rollout: rollout("", "Succeeded", "")}))

	follower := parse[v1.Channel](t, `{spec: {follows: {channel: staging, approval: true}, site: {mirror: ours.example}},
  status: {rollout: busy, offered: {name: r, versions: {values: {slipway.dev/site: {mirror: theirs.example}}}}}}`)
	assert.Regexp(t, "site ours.example.*Rollout busy is then aborted", said(subject{channel: follower, isChannel: true}))
}
