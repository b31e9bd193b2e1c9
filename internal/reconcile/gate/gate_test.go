package gate

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func cluster(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "shop", Name: name}
}

func evaluate(t *testing.T, e *Evaluator, move Move, checks ...v1.Check) Result {
	t.Helper()
	gates, err := Compile("spec.checks", checks)
	require.NoError(t, err)
	result, _, err := e.Evaluate(t.Context(), gates, move)
	require.NoError(t, err)
	return result
}

// perCluster is a query that gives each cluster a value of its own.
func perCluster(values map[string]string) string {
	var series []string
	for name, value := range values {
		series = append(series, fmt.Sprintf(`label_replace(vector(%s), "cluster", %q, "", "")`, value, name))
	}
	return `sum((` + strings.Join(series, " or ") + `) and on(cluster) label_replace(vector(1), "cluster", "${cluster}", "", ""))`
}

func TestAQueryOfARealPrometheus(t *testing.T) {
	server, e := harness.Prometheus(t), &Evaluator{Namespace: v1.SystemNamespace}
	began := time.Now().Add(-time.Hour)
	down := httptest.NewServer(nil)
	down.Close()
	const two = `label_replace(vector(%s), "a", "x", "", "") or label_replace(vector(%s), "a", "y", "", "")`
	for name, test := range map[string]struct {
		check                 v1.PrometheusCheck
		unmoved               []string
		failure, inconclusive string
	}{
		"within bounds":       {check: v1.PrometheusCheck{Query: "vector(0.5)", Min: new(0.5), Max: new(0.5)}},
		"above":               {check: v1.PrometheusCheck{Query: "0.25", Max: new(0.01)}, failure: "the value is 0.25, which is above the max of 0.01"},
		"below":               {check: v1.PrometheusCheck{Query: "vector(0)", Min: new(1.0)}, failure: "the value is 0, which is below the min of 1"},
		"infinite":            {check: v1.PrometheusCheck{Query: "vector(1) / 0", Max: new(1.0)}, failure: "the value is +Inf"},
		"no data":             {check: v1.PrometheusCheck{Query: "rate(absent_total[${elapsed}])", Max: new(1.0)}, inconclusive: "the query has no data"},
		"NaN":                 {check: v1.PrometheusCheck{Query: "vector(0) / 0", Max: new(1.0)}, inconclusive: "the value is NaN"},
		"the server is down":  {check: v1.PrometheusCheck{URL: down.URL, Query: "1", Max: new(0.0)}, inconclusive: "no answer from Prometheus"},
		"a mistake":           {check: v1.PrometheusCheck{Query: "sum(", Max: new(0.0)}, inconclusive: "Prometheus refuses the query"},
		"a range":             {check: v1.PrometheusCheck{Query: "up[1m]", Max: new(0.0)}, inconclusive: "gives a range"},
		"one series of two":   {check: v1.PrometheusCheck{Query: fmt.Sprintf(two, "NaN", "3"), Max: new(1.0)}, failure: `the value of {a="y"} is 3`},
		"NaN beside a number": {check: v1.PrometheusCheck{Query: fmt.Sprintf(two, "NaN", "0"), Max: new(1.0)}, inconclusive: "is NaN"},
		"worse than the median of the unmoved": {
			check:   v1.PrometheusCheck{Query: perCluster(map[string]string{"moved": "6", "a": "1", "b": "2", "c": "100", "d": "NaN"}), Compare: v1.CompareRatio, Max: new(2.0)},
			unmoved: []string{"a", "b", "c", "d", "silent"},
			failure: "the value is 6, and 2 in clusters that have not moved; the ratio of 3 is above the max of 2",
		},
		"no errors on either side": {
			check:   v1.PrometheusCheck{Query: perCluster(map[string]string{"moved": "0", "a": "0"}), Compare: v1.CompareRatio, Max: new(1.1)},
			unmoved: []string{"a"},
		},
		"the last cluster is compared with its past": {
			check:   v1.PrometheusCheck{Query: perCluster(map[string]string{"moved": fmt.Sprintf("time() > bool %d", began.Unix()+60)}), Compare: v1.CompareDifference, Max: new(0.5)},
			failure: "the value is 1, and 0 before the move",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.check.URL == "" {
				test.check.URL = server
			}
			move := Move{Cluster: cluster("moved"), Began: began}
			for _, name := range test.unmoved {
				move.Unmoved = append(move.Unmoved, cluster(name))
			}
			check := v1.Check{Name: "errors", Prometheus: &test.check}
			assert.Zero(t, evaluate(t, e, move, check), "before the soak, a query would measure the former version")

			move.Soaking = time.Now().Add(-time.Minute)
			result := evaluate(t, e, move, check)
			assert.Contains(t, result.Failure, test.failure)
			assert.Contains(t, result.Inconclusive, test.inconclusive)
			assert.Equal(t, []bool{test.failure == "", test.inconclusive == ""}, []bool{result.Failure == "", result.Inconclusive == ""}, result)
		})
	}
}

// withService returns an Evaluator whose clusters are the admin cluster, with a Service named web. No pod runs there, so a server in
// front of it answers the requests for that Service's proxy. "make test-real" sends them through a real API server.
func withService(t *testing.T, web http.Handler) (*Evaluator, v1.ServiceRef) {
	config := harness.Admin(t)
	namespace := harness.Namespace(t, config)
	admin, err := object.NewClient(config)
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	service, err := object.From(&map[string]any{
		"apiVersion": "v1", "kind": gvr.Service.Kind, "metadata": map[string]any{"namespace": namespace, "name": "web"},
		"spec": map[string]any{"clusterIP": "None", "ports": []any{map[string]any{"name": "http", "port": int64(8080)}}},
	})
	require.NoError(t, err)
	_, err = admin.Apply(t.Context(), service, object.Owner{ID: "test"})
	require.NoError(t, err)

	target, _ := url.Parse(config.Host)
	front, api, prefix := http.NewServeMux(), httputil.NewSingleHostReverseProxy(target), "/api/v1/namespaces/"+namespace+"/services/web:8080/proxy"
	api.Transport = admin.HTTPClient().Transport
	front.Handle("/", api)
	front.Handle(prefix+"/", http.StripPrefix(prefix, web))
	server := httptest.NewServer(front)
	t.Cleanup(server.Close)
	connect := func(context.Context, types.NamespacedName) (*rest.Config, error) {
		return &rest.Config{Host: server.URL}, nil
	}
	return &Evaluator{Admin: admin, Namespace: namespace, Connect: connect}, v1.ServiceRef{Namespace: namespace, Name: "web"}
}

func TestARequestToAService(t *testing.T) {
	prometheus, _ := url.Parse(harness.Prometheus(t))
	web := http.NewServeMux()
	web.Handle("/api/v1/query", httputil.NewSingleHostReverseProxy(prometheus))
	web.HandleFunc("/health", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"queue": 7, "deep": %q}`, r.FormValue("deep"))
	})
	web.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 2<<20)) })
	web.Handle("/away", http.RedirectHandler("/api/v1/secrets", http.StatusFound))
	e, service := withService(t, web)
	for _, test := range []struct{ name, path, expression, failure string }{
		{"web", "/health", "", ""},
		{"web", "/health?deep=yes", "self.json.deep == 'yes' && self.headers['content-type'].startsWith('text/')", ""},
		{"web", "/health", "self.json.queue < 5", `self.json.queue < 5 is false; the answer was 200 "{\"queue\": 7,`},
		{"web", "/missing", "", "the answer was 404"},
		{"web", "/away", "", "the answer was 302"},
		{"web", "/large", "", "at most 1 MiB"},
		{"other", "/health", "", "does not exist"},
	} {
		check := v1.Check{Name: "up", Expression: test.expression, HTTP: &v1.HTTPCheck{Service: v1.ServiceRef{Namespace: service.Namespace, Name: test.name, Path: test.path}}}
		failure := evaluate(t, e, Move{}, check).Failure
		assert.Contains(t, failure, test.failure)
		assert.Equal(t, test.failure == "", failure == "", failure)
	}

	own := v1.Check{Name: "errors", Prometheus: &v1.PrometheusCheck{Service: &service, Query: "2", Max: new(1.0)}}
	assert.Equal(t, "check errors: the value is 2, which is above the max of 1", evaluate(t, e, Move{Soaking: time.Now()}, own).Failure)
}

func TestAMistakeInACheckIsRefusedByName(t *testing.T) {
	at := func(path string) v1.ServiceRef { return v1.ServiceRef{Namespace: "shop", Name: "web", Path: path} }
	for want, checks := range map[string][]v1.Check{
		"http.service.path: must begin with a slash": {
			{HTTP: &v1.HTTPCheck{Service: at("health")}}, {HTTP: &v1.HTTPCheck{Service: at("/../../../secrets")}},
			{HTTP: &v1.HTTPCheck{Service: at("/%2e%2e%2f")}}, {HTTP: &v1.HTTPCheck{Service: at("https://example.com/")}},
		},
		"prometheus.service.path: must begin":   {{Prometheus: &v1.PrometheusCheck{Service: new(at("/.."))}}},
		"prometheus.url: url must begin":        {{Prometheus: &v1.PrometheusCheck{URL: "prometheus:9090"}}},
		"prometheus.min: is above max":          {{Prometheus: &v1.PrometheusCheck{Min: new(2.0), Max: new(1.0)}}},
		"prometheus.query: must use ${cluster}": {{Prometheus: &v1.PrometheusCheck{URL: "http://127.0.0.1", Query: "up", Compare: v1.CompareRatio}}},
		"expression: is required with object":   {{Object: v1.CheckedObject{Kind: "Node"}}},
		"expression: is only for":               {{Job: &v1.LocalRef{Name: "smoke"}, Expression: "true"}},
	} {
		for _, check := range checks {
			_, err := Compile("spec.checks", []v1.Check{check})
			assert.ErrorContains(t, err, "spec.checks[0]."+want)
		}
	}
}

func TestAReadingHasTheValueThatWasJudged(t *testing.T) {
	bounded := &v1.PrometheusCheck{Min: new(0.0), Max: new(10.0)}
	vector := func(values ...float64) (samples model.Vector) {
		for _, value := range values {
			samples = append(samples, &model.Sample{Value: model.SampleValue(value)})
		}
		return samples
	}
	assert.Equal(t, 9.0, worst(bounded, vector(5, 9, 2)))
	assert.Equal(t, -3.0, worst(bounded, vector(11, math.NaN(), -3)))
	assert.Equal(t, 2.0, worst(&v1.PrometheusCheck{Min: new(1.0)}, vector(5, 2)))
	assert.Equal(t, 5.0, worst(&v1.PrometheusCheck{Max: new(9.0)}, vector(5, 2)))
}
