package input

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/pkg/driver"
)

// RolloutFlags describe a rollout to "rollout plan" and "rollout start": by a file, or by one flag for each field.
type RolloutFlags struct {
	file string
	// spec holds the flags that cannot be given with --filename.
	spec *pflag.FlagSet

	platform, template, kubernetes, selector, canary, maxConcurrent, onFailure, shard string
	values, texts                                                                     []string
	all, includeUnhealthy                                                             bool
	soak, timeout                                                                     time.Duration
	maxFailures                                                                       int32
}

// AddTo adds the flags to a command.
func (f *RolloutFlags) AddTo(cmd *cobra.Command) {
	f.spec = pflag.NewFlagSet("", pflag.ContinueOnError)
	cmd.Flags().StringVarP(&f.file, "filename", "f", "", "a `file` with one Rollout, or - for stdin")
	f.spec.StringVar(&f.platform, "platform", "", "the platform to move to, as `NAME@VERSION`")
	f.spec.StringVar(&f.template, "template", "", "the template to move to, as `NAME@VERSION`")
	f.spec.StringVar(&f.kubernetes, "kubernetes-version", "", "the Kubernetes `version` to move to")
	f.spec.StringArrayVar(&f.values, "set", nil, "a platform value to roll out, as `a.b=VALUE`; text unless it is true, false, null or a whole number")
	f.spec.StringArrayVar(&f.texts, "set-string", nil, "a platform value to roll out as text, as `a.b=VALUE`")
	f.spec.StringVarP(&f.selector, "selector", "l", "", "the `labels` of the records to move (default all in the namespace)")
	f.spec.BoolVarP(&f.all, "all-namespaces", "A", false, "move records in every namespace; the same as -n slipway-system")
	f.spec.StringVar(&f.canary, "canary", "", "the `labels` of the records that go first (default any one)")
	f.spec.DurationVar(&f.soak, "soak", v1.DefaultSoak, "how long the clusters of the first two stages must stay healthy")
	f.spec.StringVar(&f.maxConcurrent, "max-concurrent", "25%", "the `count` or share of clusters that change at once in the last stage")
	f.spec.Int32Var(&f.maxFailures, "max-failures", 0, "the `count` of clusters that may fail")
	f.spec.StringVar(&f.onFailure, "on-failure", string(v1.RollbackStage), "the `policy`: RollbackStage, RollbackAll or Halt")
	f.spec.DurationVar(&f.timeout, "cluster-timeout", 0, "how long one cluster may take (default 30m, or 2h if machines are replaced)")
	f.spec.BoolVar(&f.includeUnhealthy, "include-unhealthy", false, "also move clusters that are not ready beforehand")
	f.spec.StringVar(&f.shard, "shard", "", "the `shard` whose operator runs the rollout")
	cmd.Flags().AddFlagSet(f.spec)
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
}

// Load returns the validated rollout, and contacts no cluster. args may hold a name, which replaces the rollout's own.
func (f *RolloutFlags) Load(ctx context.Context, stdin io.Reader, admin *admincluster.Connector, args []string) (*v1.Rollout, error) {
	if f.file != "" {
		return f.fromFile(ctx, stdin, admin, args)
	}
	r, err := f.fromFlags()
	if err != nil {
		return nil, err
	}
	r.Namespace = admin.Namespace()
	if f.all {
		if flag := admin.NamespaceFlag; flag != "" && flag != v1.SystemNamespace {
			return nil, problem.Field("--all-namespaces", "would move the clusters outside --namespace %s too; drop one of them", flag)
		}
		r.Namespace = v1.SystemNamespace
	}
	if len(args) > 0 {
		r.Name = args[0]
	}
	return r, driver.ValidateRollout(r)
}

func (f *RolloutFlags) fromFile(ctx context.Context, stdin io.Reader, admin *admincluster.Connector, args []string) (*v1.Rollout, error) {
	var conflicts []error
	f.spec.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			conflicts = append(conflicts, problem.Field("--"+flag.Name, "cannot be given with --filename; put it in the file"))
		}
	})
	docs, err := Documents(ctx, stdin, f.file)
	if err := errors.Join(append(conflicts, err)...); err != nil {
		return nil, err
	}
	if len(docs) != 1 {
		return nil, problem.At(f.file, 0, "has %d documents; give exactly one Rollout", len(docs))
	}
	doc := docs[0]
	r, err := kinds.Rollout(doc)
	if err != nil {
		return nil, err
	}
	r.Namespace = cmp.Or(r.Namespace, admin.Namespace())
	if flag := admin.NamespaceFlag; flag != "" && flag != r.Namespace {
		return nil, problem.At(doc.File, doc.Line("metadata.namespace"), "the namespace is %s, but --namespace says %s", r.Namespace, flag)
	}
	if len(args) > 0 {
		r.Name = args[0]
	}
	return r, doc.Locate(driver.ValidateRollout(r))
}

func (f *RolloutFlags) fromFlags() (*v1.Rollout, error) {
	var problems []error
	version := func(flag, value string) *v1.VersionedRef {
		if value == "" {
			return nil
		}
		ref, _ := parseRef(value)
		if ref.Name == "" || ref.Version == "" {
			problems = append(problems, problem.Field(flag, "write NAME@VERSION, such as base@1.3.0, not %q", value))
			return nil
		}
		return &ref
	}
	selector := func(flag, value string) *metav1.LabelSelector {
		parsed, err := parseSelector(value)
		if err != nil {
			problems = append(problems, problem.Field(flag, "%v", err))
		}
		return &parsed
	}
	spec := v1.RolloutSpec{
		Selector: *selector("--selector", f.selector), Stages: v1.DefaultStages(f.soak),
		To: v1.Versions{
			Platform: version("--platform", f.platform), Template: version("--template", f.template), KubernetesVersion: f.kubernetes,
		},
		MaxFailures: f.maxFailures, OnFailure: v1.FailurePolicy(f.onFailure), IncludeUnhealthy: f.includeUnhealthy,
	}
	holder := &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{Platform: &v1.PlatformSelection{}}}
	problems = append(problems, (&RecordFlags{values: f.values, texts: f.texts}).setValues(holder))
	spec.To.Values = holder.Spec.Platform.Values
	if f.platform+f.template+f.kubernetes == "" && len(f.values)+len(f.texts) == 0 {
		problems = append(problems,
			problem.New("say what to move to, with --platform, --kubernetes-version, --template or --set, or give a file with -f"))
	}
	if f.canary != "" {
		spec.Stages[0].UpTo, spec.Stages[0].Selector = nil, selector("--canary", f.canary)
	}
	spec.Stages[len(spec.Stages)-1].MaxConcurrent = new(intstr.Parse(f.maxConcurrent))
	if f.timeout != 0 {
		spec.Timeout = &metav1.Duration{Duration: f.timeout}
	}
	r := &v1.Rollout{TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.RolloutKind}, Spec: spec}
	r.Name = rolloutName(spec.To)
	if f.shard != "" {
		r.Labels = map[string]string{v1.ShardLabel: f.shard}
	}
	return r, errors.Join(problems...)
}

// rolloutName is the same for the same target, so that running a command again continues the same rollout.
func rolloutName(to v1.Versions) string {
	var parts []string
	for _, ref := range []*v1.VersionedRef{to.Platform, to.Template} {
		if ref != nil {
			parts = append(parts, ref.ObjectName())
		}
	}
	if to.KubernetesVersion != "" {
		version := strings.TrimPrefix(to.KubernetesVersion, "v")
		parts = append(parts, "kubernetes-"+strings.ToLower(strings.ReplaceAll(version, "+", "-")))
	}
	name, values := strings.Join(parts, "-"), ""
	if to.Values != nil {
		values = fmt.Sprintf("-values-%.4x", sha256.Sum256(to.Values.Raw))
	}
	return strings.TrimLeft(strings.TrimRight(name[:min(len(name), 63-len(values))], "-.")+values, "-")
}

// parseSelector reads a selector as kubectl takes it. Unlike metav1.ParseToLabelSelector, it accepts "!=", and keeps
// both terms when two name the same label.
func parseSelector(text string) (selector metav1.LabelSelector, err error) {
	terms, err := labels.ParseToRequirements(text)
	if err != nil {
		return selector, fmt.Errorf("%q is not a selector such as env=prod,ring!=canary: %w", text, err)
	}
	operators := map[selection.Operator]metav1.LabelSelectorOperator{
		selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn,
		selection.In:        metav1.LabelSelectorOpIn,
		selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
		selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
	}
	for _, term := range terms {
		operator, known := operators[term.Operator()]
		values := term.Values().List()
		_, repeated := selector.MatchLabels[term.Key()]
		switch {
		case !known:
			return selector, fmt.Errorf("%q compares numbers, which a rollout's selector cannot", term.String())
		case operator == metav1.LabelSelectorOpIn && len(values) == 1 && !repeated:
			selector.MatchLabels = labels.Merge(selector.MatchLabels, labels.Set{term.Key(): values[0]})
		default:
			expression := metav1.LabelSelectorRequirement{Key: term.Key(), Operator: operator, Values: values}
			selector.MatchExpressions = append(selector.MatchExpressions, expression)
		}
	}
	return selector, nil
}
