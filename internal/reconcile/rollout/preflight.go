package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// preflight finds, before any cluster changes, what would stop one from reaching the target or from being rolled back.
// It contacts no workload cluster, since any of them may be offline.
type preflight struct {
	admin   *object.Client
	catalog *catalog
	rollout *v1.Rollout
	// warnings lists what could not be checked.
	warnings []string
}

// findBlockers returns one line for each problem, which names the clusters that have it. It also sets each candidate's
// NoRollback.
func (p *preflight) findBlockers(ctx context.Context, records []*v1.WorkloadCluster, candidates []candidate) ([]string, error) {
	unpublished, err := splitProblems(p.catalog.checkPublished(ctx, p.rollout.Spec.To))
	if err != nil || len(unpublished) > 0 {
		return unpublished, err
	}
	var messages []string
	affected := map[string][]Key{}
	for i, record := range records {
		problems, err := splitProblems(p.checkCluster(ctx, record, &candidates[i].Cluster))
		if err != nil {
			return nil, fmt.Errorf("checking %s: %w", keyOf(record), err)
		}
		for _, message := range problems {
			if affected[message] == nil {
				messages = append(messages, message)
			}
			affected[message] = append(affected[message], keyOf(record))
		}
	}
	for i, message := range messages {
		messages[i] = ListKeys(affected[message]) + ": " + message
	}
	return messages, nil
}

// splitProblems returns the messages of the invalid-input errors that err joins, or else the first other error.
func splitProblems(err error) (problems []string, failure error) {
	for _, each := range flatten(err) {
		if !problem.Is(each) {
			return nil, each
		}
		problems = append(problems, each.Error())
	}
	return problems, nil
}

func (p *preflight) checkCluster(ctx context.Context, record *v1.WorkloadCluster, c *Cluster) error {
	if c.To == (v1.Versions{}) {
		return problem.New("the record sets no version of the kind that the rollout moves (%s); leave it out of spec.selector",
			p.rollout.Spec.To.Describe())
	}
	if !c.Changes() && !c.Recheck {
		return nil
	}
	// The upgrade starts from what the cluster runs, which differs from its record after a failed change.
	before := overlay(record.Spec.Target(), record.Status.Running)
	after := overlay(before, overlay(record.Spec.Target(), c.To))
	var problems []error
	if former := c.back().KubernetesVersion; c.To.KubernetesVersion != "" && withV(former) != c.To.KubernetesVersion {
		problems = append(problems, checkKubernetesStep(before.KubernetesVersion, after.KubernetesVersion))
		c.NoRollback = fmt.Sprintf("Kubernetes cannot be downgraded from %s to %s", c.To.KubernetesVersion, former)
	}
	if c.To.Template != nil && c.To.Template.Name != c.From.Template.Name {
		problems = append(problems, problem.New(
			"the cluster is made from template %s, and cannot move to %s; leave it out of spec.selector", c.From.Template, c.To.Template))
	}
	if after.Platform != nil {
		problems = append(problems, p.checkPlatformStep(ctx, record, c, before, after))
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	return p.render(ctx, Assigned(record, keyOf(p.rollout), c.To, false).Effective(), c.To, after.KubernetesVersion)
}

func checkKubernetesStep(from, to string) error {
	running, err := version.ParseSemantic(from)
	if err != nil {
		return problem.New("the cluster's Kubernetes version, %q, cannot be read", from)
	}
	wanted := version.MustParseSemantic(to)
	switch {
	case wanted.LessThan(running):
		return problem.New("Kubernetes cannot be downgraded from %s to %s; leave the cluster out of spec.selector", from, to)
	case wanted.Major() != running.Major() || wanted.Minor() > running.Minor()+1:
		return problem.New("Kubernetes moves one minor version at a time, so not from %s to %s; roll out v%d.%d first",
			from, to, running.Major(), running.Minor()+1)
	}
	return nil
}

func (p *preflight) checkPlatformStep(ctx context.Context, record *v1.WorkloadCluster, c *Cluster, before, after v1.Versions) error {
	next, err := p.catalog.platform(ctx, *after.Platform, record.Namespace)
	if err != nil {
		return err
	}
	if err := next.CheckUpgrade(*before.Platform); err != nil {
		return err
	}
	if c.Channel != "" && !p.canGoBack(ctx, record, c.Back, next, after.KubernetesVersion) {
		c.Back = v1.Versions{}
	}
	var problems []error
	if IsDowngrade(*before.Platform, *after.Platform) && !c.Downgrade && !record.Spec.Allows(v1.AllowDowngrade) {
		problems = append(problems, problem.New(
			"%s is below %s; add Downgrade to the record's spec.allow, or leave it out of spec.selector", after.Platform, before.Platform))
	}
	if after.KubernetesVersion != "" {
		problems = append(problems, next.Supports(after.KubernetesVersion))
	}
	if c.To.Platform == nil || *c.back().Platform == *c.To.Platform {
		return errors.Join(problems...)
	}
	former, err := p.catalog.platform(ctx, *c.back().Platform, record.Namespace)
	if problem.Is(err) {
		c.NoRollback = cmp.Or(c.NoRollback, err.Error())
		return errors.Join(problems...)
	} else if err != nil {
		return err
	}
	if err := workload.CanRollBack(next, former); err != nil {
		c.NoRollback = cmp.Or(c.NoRollback, err.Error())
	}
	return errors.Join(append(problems, checkOrder(former, next, before.KubernetesVersion, after.KubernetesVersion))...)
}

// canGoBack reports whether a cluster that runs next could be rolled back to its channel's current platform.
func (p *preflight) canGoBack(
	ctx context.Context, record *v1.WorkloadCluster, back v1.Versions, next *platform.Platform, kubernetesVersion string,
) bool {
	if back.Platform == nil {
		return true
	}
	former, err := p.catalog.platform(ctx, *back.Platform, record.Namespace)
	return err == nil && workload.CanRollBack(next, former) == nil && (kubernetesVersion == "" || former.Supports(kubernetesVersion) == nil)
}

// checkOrder refuses a move of both the platform and Kubernetes if neither can go first.
func checkOrder(former, next *platform.Platform, from, to string) error {
	if withV(from) == withV(to) || next.Supports(from) == nil || former.Supports(to) == nil {
		return nil
	}
	return problem.New("neither can go first: platform %s does not run on Kubernetes %s, nor %s on %s; "+
		"roll out a platform version that runs on both", next.Ref(), from, former.Ref(), to)
}

// IsDowngrade reports whether a version is below another.
func IsDowngrade(from, to v1.VersionedRef) bool {
	running, err := version.ParseSemantic(from.Version)
	wanted, err2 := version.ParseSemantic(to.Version)
	return err == nil && err2 == nil && wanted.LessThan(running)
}

func (p *preflight) warn(message string) {
	if !slices.Contains(p.warnings, message) {
		p.warnings = append(p.warnings, message)
	}
}

// render renders a record at its new versions, which finds a missing machine image or values that the new schema refuses.
func (p *preflight) render(ctx context.Context, record *v1.WorkloadCluster, moved v1.Versions, kubernetesVersion string) error {
	var machinesErr, platformErr error
	if moved.Template != nil || moved.KubernetesVersion != "" {
		machinesErr = p.renderMachines(ctx, record)
	}
	if record.Spec.Platform != nil {
		platformErr = p.renderPlatform(ctx, record, kubernetesVersion)
	} else if tests := p.tests(); len(tests) > 0 {
		platformErr = problem.New("a check names the test %q, and the record has no platform to define it", tests[0])
	}
	errs := flatten(errors.Join(machinesErr, platformErr))
	if slices.ContainsFunc(errs, apierrors.IsForbidden) {
		p.warn(fmt.Sprintf("you may not read Secrets in %s, so records that name one were not rendered", record.Namespace))
	}
	return errors.Join(slices.DeleteFunc(errs, apierrors.IsForbidden)...)
}

func (p *preflight) tests() (names []string) {
	for _, check := range p.rollout.Spec.Checks {
		if check.Job != nil {
			names = append(names, check.Job.Name)
		}
	}
	return names
}

func (p *preflight) renderMachines(ctx context.Context, record *v1.WorkloadCluster) error {
	template, err := p.catalog.template(ctx, *record.Spec.Template, record.Namespace)
	if err != nil {
		return err
	}
	variables := map[string]string{}
	for _, source := range record.Spec.VariablesFrom {
		secret, err := p.readSecret(ctx, record, source.SecretRef.Name)
		if err != nil {
			return err
		}
		for name, value := range secret.Data {
			variables[name] = string(value)
		}
	}
	_, err = capi.Render(ctx, capi.Input{Record: record, Template: template, SecretVariables: variables})
	return err
}

func (p *preflight) renderPlatform(ctx context.Context, record *v1.WorkloadCluster, kubernetesVersion string) error {
	next, err := p.catalog.platform(ctx, record.Spec.Platform.VersionedRef, record.Namespace)
	if err != nil {
		return err
	}
	input := workload.Input{
		Record: record, ID: record.Annotations[v1.IDAnnotation], Platform: next, Tests: p.tests(),
		ReadSecret: func(ctx context.Context, name string) (*corev1.Secret, error) { return p.readSecret(ctx, record, name) },
		Cluster:    cluster.RecordFacts(record, cmp.Or(record.Status.Endpoint, "https://"+record.Name+".invalid:6443")),
	}
	input.Cluster.KubernetesVersion = kubernetesVersion
	err = workload.CheckOffline(ctx, input)
	// A team may have no right to read the Cluster, so its CIDRs are read only if the bundle fails without them.
	if name := record.ClusterName(); problem.Is(err) && !errors.Is(err, platform.ErrNeedsCluster) && name != "" {
		switch live, failure := capi.GetCluster(ctx, p.admin, record.Namespace, name); {
		case failure == nil:
			input.Cluster.PodCIDRs, input.Cluster.ServiceCIDRs = cluster.CIDRs(live)
			err = workload.CheckOffline(ctx, input)
		case apierrors.IsForbidden(failure) || object.IsAbsent(failure):
			p.warn(fmt.Sprintf("the Cluster of %s cannot be read, and without its networks platform %s does not render: %v",
				keyOf(record), next.Ref(), err))
			return nil
		default:
			return failure
		}
	}
	if errors.Is(err, platform.ErrNeedsCluster) {
		p.warn(fmt.Sprintf("platform %s reads from the cluster, so it is first rendered when each cluster moves", next.Ref()))
		return nil
	}
	return err
}

func (p *preflight) readSecret(ctx context.Context, record *v1.WorkloadCluster, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	err := p.admin.GetInto(ctx, object.NewRef(gvr.Secret, record.Namespace, name), secret)
	if object.IsAbsent(err) {
		return nil, problem.New("Secret %s/%s does not exist", record.Namespace, name)
	} else if err != nil {
		return nil, err
	}
	if err := cluster.CheckInputSecret(record, secret); err != nil {
		return nil, err
	}
	return secret, nil
}
