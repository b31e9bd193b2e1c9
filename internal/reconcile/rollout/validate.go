package rollout

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The operator's image has no zone files.

	"github.com/robfig/cron/v3"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/gate"
)

// rules are the compiled windows and checks of a spec. Both may be edited while the rollout runs.
type rules struct {
	windows windows
	gates   []gate.Gate
}

// compile reports problems under the field at, which holds the windows and the checks.
func compile(at string, spec *v1.RolloutSpec, now time.Time) (r rules, err error) {
	var windowsErr error
	r.windows, windowsErr = parseWindows(at, spec.Windows, now)
	r.gates, err = gate.Compile(at+".checks", spec.Checks)
	return r, errors.Join(windowsErr, err)
}

// maxValues keeps a rollout's State within its limit, since that has the values of each cluster.
const maxValues = 16 << 10

// Validate returns the problems in a rollout's name and spec. It contacts no cluster.
func Validate(rollout *v1.Rollout) error {
	spec := &rollout.Spec
	problems := []error{
		ValidateStrategy("spec", spec), validSelector("spec.selector", &spec.Selector), ValidateValues("spec.to.values", spec.To.Values),
	}
	bad := func(field, format string, a ...any) { problems = append(problems, problem.Field(field, format, a...)) }

	if len(rollout.Name) > 63 || len(validation.IsDNS1123Subdomain(rollout.Name)) > 0 {
		bad("metadata.name", "%q must be 1 to 63 lower-case letters, digits, hyphens and dots", rollout.Name)
	}
	if spec.To.Describe() == "" {
		bad("spec.to", "set at least one of platform, kubernetesVersion, template and values")
	}
	if k := spec.To.KubernetesVersion; k != "" {
		// ParseSemantic accepts surrounding spaces, which the CRD refuses in a record's version.
		if _, err := version.ParseSemantic(k); err != nil || k != strings.TrimSpace(k) {
			bad("spec.to.kubernetesVersion", "%q is not a full version, such as v1.34.3", k)
		}
	}
	return errors.Join(problems...)
}

// ValidateValues refuses values that are too large to roll out.
func ValidateValues(field string, values *apiextensionsv1.JSON) error {
	if values != nil && len(values.Raw) > maxValues {
		return problem.Field(field, "is %d bytes as JSON, over the limit of 16 KiB; move values into the platform's defaults", len(values.Raw))
	}
	return nil
}

// ValidateStrategy returns the problems in the part of a spec that a Channel has too, under the field at.
func ValidateStrategy(at string, spec *v1.RolloutSpec) error {
	_, err := compile(at, spec, time.Now())
	problems := []error{err}
	bad := func(field, format string, a ...any) { problems = append(problems, problem.Field(field, format, a...)) }
	if spec.MaxFailures < 0 {
		bad(at+".maxFailures", "cannot be negative")
	}
	if !slices.Contains([]v1.FailurePolicy{"", v1.RollbackStage, v1.RollbackAll, v1.Halt}, spec.OnFailure) {
		bad(at+".onFailure", "use RollbackStage, RollbackAll or Halt, not %q", spec.OnFailure)
	}
	if spec.Timeout != nil && spec.Timeout.Duration < time.Second {
		bad(at+".timeout", "must be at least 1s")
	}
	var names []string
	for i, stage := range stagesOf(spec) {
		field := fmt.Sprintf("%s.stages[%d]", at, i)
		if slices.Contains(names, stage.Name) {
			bad(field+".name", "two stages are named %q", stage.Name)
		}
		if stage.Soak != nil && stage.Soak.Duration < 0 {
			bad(field+".soak", "cannot be negative")
		}
		names = append(names, stage.Name)
		problems = append(problems, validSelector(field+".selector", stage.Selector),
			validAmount(field+".upTo", stage.UpTo), validAmount(field+".maxConcurrent", stage.MaxConcurrent))
	}
	for _, name := range spec.Approved {
		if !slices.Contains(names, name) {
			bad(at+".approved", "there is no stage %q%s", name, problem.Suggest(name, names))
		}
	}
	return errors.Join(problems...)
}

func validSelector(field string, selector *metav1.LabelSelector) error {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return problem.Field(field, "%v", err)
	}
	return nil
}

func validAmount(field string, amount *intstr.IntOrString) error {
	if amount == nil {
		return nil
	}
	if n := scaled(amount, 100, true, 0); n < 1 || (n > 100 && strings.HasSuffix(amount.StrVal, "%")) {
		return problem.Field(field, "%s must be a count of at least 1, or a share from 1%% to 100%%", amount)
	}
	return nil
}

// windows are the times at which clusters may start.
type windows []window

type window struct {
	schedule cron.Schedule
	zone     *time.Location
	duration time.Duration
}

func parseWindows(at string, specs []v1.Window, now time.Time) (windows, error) {
	var parsed windows
	var problems []error
	for i, spec := range specs {
		bad := func(field, format string, a ...any) {
			problems = append(problems, problem.Field(fmt.Sprintf("%s.windows[%d].%s", at, i, field), format, a...))
		}
		zone, err := time.LoadLocation(spec.TimeZone)
		if err != nil || zone == time.Local {
			bad("timeZone", "%q is not an IANA time zone, such as Europe/Berlin", spec.TimeZone)
			continue
		}
		schedule, err := parseCron(spec.Cron)
		switch {
		case err != nil:
			bad("cron", `%q is not five cron fields, such as "0 22 * * 1-4": %v`, spec.Cron, err)
		case schedule.Next(now).IsZero():
			bad("cron", "%q never comes", spec.Cron)
		case spec.Duration.Duration <= 0:
			bad("duration", "say how long the window stays open, such as 6h")
		default:
			parsed = append(parsed, window{schedule: schedule, zone: zone, duration: spec.Duration.Duration})
		}
	}
	return parsed, errors.Join(problems...)
}

func parseCron(text string) (cron.Schedule, error) {
	// The cron library accepts a prefix such as TZ=UTC, and panics if nothing follows it.
	if strings.Contains(text, "=") {
		return nil, errors.New("the zone goes in timeZone")
	}
	return cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(text)
}

// opens returns when the next window opens, or zero if clusters may start now.
func (all windows) opens(now time.Time) (first time.Time) {
	for _, w := range all {
		next := w.schedule.Next(now.Add(-w.duration).In(w.zone))
		if next.IsZero() { // The cron library looks only five years ahead.
			next = now.AddDate(1, 0, 0)
		}
		if !next.After(now) {
			return time.Time{}
		}
		if first.IsZero() || next.Before(first) {
			first = next
		}
	}
	return first
}
