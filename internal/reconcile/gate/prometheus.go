package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/endpoint"
)

// validateQuery returns a problem with a Prometheus check, and its field.
func validateQuery(check *v1.PrometheusCheck) (field string, _ error) {
	switch {
	case check.Min != nil && check.Max != nil && *check.Min > *check.Max:
		return "prometheus.min", errors.New("is above max, so no value could pass")
	case check.Service != nil:
		return "prometheus.service.path", checkPath(check.Service.Path)
	case check.Compare != "" && !strings.Contains(check.Query, "${cluster}"):
		return "prometheus.query", errors.New("must use ${cluster}, or a central server gives the same value for both sides of the comparison")
	case check.URL != "":
		_, err := endpoint.Parse(check.URL)
		return "prometheus.url", err
	}
	return "", nil
}

// checkQuery returns the number that it held against the bounds, and why that is out of them, or "". Any error is inconclusive.
func (e *Evaluator) checkQuery(ctx context.Context, check *v1.PrometheusCheck, move Move) (judged, failure string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	elapsed := time.Since(move.Soaking)
	samples, err := e.query(ctx, check, move.Cluster, elapsed, time.Time{})
	if err != nil {
		return "", "", err
	}
	if check.Compare == "" {
		failure, err = judge(check, samples)
		return fmt.Sprintf("%.4g", worst(check, samples)), failure, err
	}
	value, err := single(samples)
	if err != nil {
		return "", "", err
	}
	base, source, err := e.baseline(ctx, check, move, elapsed)
	if err != nil {
		return "", "", fmt.Errorf("there is nothing to compare with: %w", err)
	}
	compared := compare(check.Compare, value, base)
	if math.IsNaN(compared) {
		return "", "", fmt.Errorf("%.4g cannot be compared with %.4g", value, base)
	}
	if bound := exceeded(check, compared); bound != "" {
		failure = fmt.Sprintf("the value is %.4g, and %.4g %s; the %s of %.4g is %s",
			value, base, source, strings.ToLower(string(check.Compare)), compared, bound)
	}
	return fmt.Sprintf("%.4g", compared), failure, nil
}

// worst returns the value that is furthest beyond a bound, or else nearest to one.
func worst(check *v1.PrometheusCheck, samples model.Vector) float64 {
	excess := func(sample *model.Sample) float64 {
		value := float64(sample.Value)
		if check.Min == nil {
			return value
		} else if check.Max == nil {
			return -value
		}
		return max(value-*check.Max, *check.Min-value)
	}
	return float64(slices.MaxFunc(samples, func(a, b *model.Sample) int { return cmp.Compare(excess(a), excess(b)) }).Value)
}

// judge fails if any series is out of bounds. Otherwise a series that is NaN makes the result inconclusive.
func judge(check *v1.PrometheusCheck, samples model.Vector) (failure string, inconclusive error) {
	for _, sample := range samples {
		value, series := float64(sample.Value), ""
		if len(samples) > 1 {
			series = " of " + sample.Metric.String()
		}
		if math.IsNaN(value) {
			inconclusive = fmt.Errorf("the value%s is NaN", series)
		} else if bound := exceeded(check, value); bound != "" {
			return fmt.Sprintf("the value%s is %.4g, which is %s", series, value, bound), nil
		}
	}
	return "", inconclusive
}

func exceeded(check *v1.PrometheusCheck, value float64) string {
	switch {
	case check.Max != nil && value > *check.Max:
		return fmt.Sprintf("above the max of %g", *check.Max)
	case check.Min != nil && value < *check.Min:
		return fmt.Sprintf("below the min of %g", *check.Min)
	}
	return ""
}

func compare(how v1.Comparison, value, base float64) float64 {
	switch {
	case how == v1.CompareDifference:
		return value - base
	case value == 0 && base == 0:
		return 1 // No errors on either side is no change.
	}
	return value / base
}

// baseline returns the median of the clusters that have not moved. If none has a value, as in the last stage, it returns
// the cluster's own value from before its move.
func (e *Evaluator) baseline(
	ctx context.Context, check *v1.PrometheusCheck, move Move, elapsed time.Duration,
) (value float64, source string, err error) {
	read := func(cluster types.NamespacedName, at time.Time) (float64, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout/3)
		defer cancel()
		samples, err := e.query(ctx, check, cluster, elapsed, at)
		if err != nil {
			return math.NaN(), err
		}
		return single(samples)
	}
	values := make([]float64, len(move.Unmoved))
	var all sync.WaitGroup
	for i, cluster := range move.Unmoved {
		all.Go(func() { values[i], _ = read(cluster, time.Time{}) }) // One with no value is left out.
	}
	all.Wait()
	values = slices.DeleteFunc(values, math.IsNaN)
	if n := len(values); n > 0 {
		slices.Sort(values)
		return (values[(n-1)/2] + values[n/2]) / 2, "in clusters that have not moved", nil
	}
	value, err = read(move.Cluster, move.Began)
	return value, "before the move", err
}

func single(samples model.Vector) (float64, error) {
	switch {
	case len(samples) > 1:
		return math.NaN(), fmt.Errorf("the query gives %d series, and compare needs one; aggregate them", len(samples))
	case math.IsNaN(float64(samples[0].Value)):
		return math.NaN(), errors.New("the value is NaN")
	}
	return float64(samples[0].Value), nil
}

// query returns at least one sample. The zero time means now, by the server's clock.
func (e *Evaluator) query(
	ctx context.Context, check *v1.PrometheusCheck, cluster types.NamespacedName, elapsed time.Duration, at time.Time,
) (model.Vector, error) {
	server, err := e.server(ctx, check, cluster)
	if err != nil {
		return nil, err
	}
	// Both names are DNS labels, so neither can end a string in the query.
	query := strings.NewReplacer("${cluster}", cluster.Name, "${namespace}", cluster.Namespace,
		"${elapsed}", fmt.Sprintf("%ds", max(1, elapsed/time.Second))).Replace(check.Query)
	result, warnings, err := prometheus.NewAPI(server).Query(ctx, query, at)
	if refusal, ok := errors.AsType[*prometheus.Error](err); ok && refusal.Type == prometheus.ErrBadData {
		return nil, problem.New("Prometheus refuses the query: %.300s", refusal.Msg)
	} else if err != nil {
		return nil, fmt.Errorf("no answer from Prometheus: %.300s", endpoint.WithoutURL(err))
	}
	// Thanos and remote storage report a partial answer as a warning.
	if len(warnings) > 0 {
		return nil, fmt.Errorf("the answer may be incomplete: %.300s", warnings[0])
	}
	switch result := result.(type) {
	case *model.Scalar:
		return model.Vector{{Value: result.Value}}, nil
	case model.Vector:
		if len(result) == 0 {
			return nil, errors.New("the query has no data")
		}
		if slices.ContainsFunc(result, func(sample *model.Sample) bool { return sample == nil || sample.Histogram != nil }) {
			return nil, problem.New("the query gives a histogram; make it give a number")
		}
		return result, nil
	}
	return nil, problem.New("the query gives a range or a string; make it give a number")
}

func (e *Evaluator) server(ctx context.Context, check *v1.PrometheusCheck, key types.NamespacedName) (api.Client, error) {
	if check.Service != nil {
		cluster, err := e.client(ctx, key)
		if err != nil {
			return nil, err
		}
		address, client, err := proxy(ctx, cluster, check.Service)
		if err != nil {
			return nil, err
		}
		return api.NewClient(api.Config{Address: address, Client: client})
	}
	open, name := endpoint.FromURL, check.URL
	if check.SecretRef != nil {
		open, name = endpoint.FromSecret, check.SecretRef.Name
	}
	central, err := open(ctx, e.Admin, e.Namespace, name)
	if err != nil {
		return nil, err
	}
	return api.NewClient(api.Config{Address: central.URL.String(), Client: central.Client})
}

func (e *Evaluator) tryQuery(ctx context.Context, check *v1.PrometheusCheck, key types.NamespacedName) (never, notYet string) {
	samples, err := e.query(ctx, check, key, v1.DefaultSoak, time.Time{})
	if err == nil && check.Compare == "" {
		notYet, err = judge(check, samples)
	} else if err == nil {
		_, err = single(samples)
	}
	switch {
	case problem.Is(err):
		return err.Error(), ""
	case err != nil:
		return "", err.Error()
	}
	return "", notYet
}
