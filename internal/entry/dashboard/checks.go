package dashboard

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// checkView names no address, since a URL or a path may hold a token.
type checkView struct {
	Name, Kind string
	// Source is the query or the expression, and Bound says what passes.
	Source, Bound string
	Readings      []readingView
}

type readingView struct {
	v1.CheckReading
	// Bar is the value and Marks are the bounds, in per cent of one scale. There are no Marks if the value cannot be drawn.
	Bar   float64
	Marks []float64
}

func checksOf(rollout *v1.Rollout) (views []checkView) {
	for _, check := range rollout.Spec.Checks {
		v := checkView{Name: check.Name, Source: check.Expression, Bound: "must hold"}
		switch {
		case check.Prometheus != nil:
			v.Kind, v.Source, v.Bound = "Prometheus", check.Prometheus.Query, describeBounds(check.Prometheus)
		case check.Job != nil:
			v.Kind, v.Bound = "Test "+check.Job.Name, "must succeed"
		case check.HTTP != nil:
			v.Kind, v.Source = "Service "+check.HTTP.Service.Namespace+"/"+check.HTTP.Service.Name, cmp.Or(check.Expression, "a status from 200 to 299")
		case check.Object.Kind == "Secret":
			v.Kind, v.Source = "Secret "+check.Object.Name, ""
		default:
			v.Kind = check.Object.Kind + " " + check.Object.Name
		}
		for _, reading := range rollout.Status.Readings {
			if reading.Check == check.Name {
				v.Readings = append(v.Readings, readingView{CheckReading: reading})
			}
		}
		if check.Prometheus != nil {
			scale(v.Readings, check.Prometheus)
		}
		views = append(views, v)
	}
	return views
}

func describeBounds(check *v1.PrometheusCheck) string {
	var parts []string
	if check.Min != nil {
		parts = append(parts, fmt.Sprintf("at least %g", *check.Min))
	}
	if check.Max != nil {
		parts = append(parts, fmt.Sprintf("at most %g", *check.Max))
	}
	text := strings.Join(parts, " and ")
	if check.Compare != "" {
		text += ", as a " + strings.ToLower(string(check.Compare)) + " to clusters that have not moved, or else to before the move"
	}
	return text
}

// scale draws all readings of a check on one scale, which has room for zero, the bounds and every value.
func scale(readings []readingView, check *v1.PrometheusCheck) {
	var bounds []float64
	for _, bound := range []*float64{check.Min, check.Max} {
		if bound != nil {
			bounds = append(bounds, *bound)
		}
	}
	values, low, high := map[int]float64{}, 0.0, 0.0
	for i, reading := range readings {
		if value, err := strconv.ParseFloat(reading.Value, 64); err == nil && !math.IsInf(value, 0) && !math.IsNaN(value) {
			values[i], low, high = value, min(low, value), max(high, value)
		}
	}
	for _, bound := range bounds {
		low, high = min(low, bound), max(high, bound)
	}
	at := func(value float64) float64 { return 1 + 85*(value-low)/cmp.Or(high-low, 1) }
	for i, value := range values {
		readings[i].Bar = at(value)
		for _, bound := range bounds {
			readings[i].Marks = append(readings[i].Marks, at(bound))
		}
	}
}
