package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/internal/base/deadline"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// waiter implements Helm's Waiter on the object.Client's shared watches. Helm's own starts new watches for each wait.
type waiter struct {
	kube      *kubeClient
	hooksOnly bool
}

func waitStrategy(disabled bool) kube.WaitStrategy {
	if disabled {
		return kube.HookOnlyStrategy
	}
	return kube.StatusWatcherStrategy
}

func (k *kubeClient) GetWaiter(strategy kube.WaitStrategy) (kube.Waiter, error) {
	return waiter{kube: k, hooksOnly: strategy == kube.HookOnlyStrategy}, nil
}

func (k *kubeClient) GetWaiterWithOptions(strategy kube.WaitStrategy, _ ...kube.WaitOption) (kube.Waiter, error) {
	return k.GetWaiter(strategy)
}

func (w waiter) Wait(list kube.ResourceList, timeout time.Duration) error {
	return w.ready(list, false, timeout)
}

func (w waiter) WaitWithJobs(list kube.ResourceList, timeout time.Duration) error {
	return w.ready(list, true, timeout)
}

func (w waiter) ready(list kube.ResourceList, jobs bool, timeout time.Duration) error {
	if w.hooksOnly {
		return nil
	}
	return waitReady(w.kube.ctx, w.kube.target, objectsIn(list), jobs, timeout)
}

// WatchUntilReady waits for hooks: Jobs and Pods must run to their end.
func (w waiter) WatchUntilReady(list kube.ResourceList, timeout time.Duration) error {
	return w.kube.target.cluster.waitAll(w.kube.ctx, objectsIn(list), timeout, func(o *unstructured.Unstructured) object.Check {
		switch {
		case o.GroupVersionKind() == gvr.Pod:
			return podEnded
		case o.GroupVersionKind() == gvr.Job:
			return jobEnded(o)
		case isCRD(o):
			return object.Ready
		default:
			return nil
		}
	})
}

// WaitForDelete waits for deleted hooks even with hooksOnly, because Helm is about to create them again.
func (w waiter) WaitForDelete(list kube.ResourceList, timeout time.Duration) error {
	return w.kube.target.cluster.waitAll(w.kube.ctx, objectsIn(list), timeout, func(o *unstructured.Unstructured) object.Check {
		uid, deleted := w.kube.deleted[identityOf(o)]
		if !deleted || w.hooksOnly && !isHook(o) {
			return nil
		}
		return func(live *unstructured.Unstructured) (bool, string, error) {
			if live != nil && live.GetUID() != uid { // A controller has created another of the same name.
				return true, "", nil
			}
			return object.Gone(live)
		}
	})
}

// waitHealthy waits for the objects of a release that needs no change, as an upgrade would, because they may have
// stopped being ready since it was deployed.
func waitHealthy(ctx context.Context, t target, diffs objectDiffs) error {
	install, upgrade := t.Spec.Install, t.Spec.Upgrade
	if install.DisableWait || upgrade.DisableWait {
		return nil
	}
	var objects []*unstructured.Unstructured
	for _, diff := range diffs {
		if diff.live != nil {
			objects = append(objects, diff.live)
		} else if diff.drifted && t.correctsDrift() { // Flux has yet to create it again.
			objects = append(objects, diff.desired)
		}
	}
	return waitReady(ctx, t, objects, !install.DisableWaitForJobs && !upgrade.DisableWaitForJobs, t.timeout(upgrade.Timeout))
}

// waitReady checks objects by the spec's healthCheckExprs, or else by kstatus. It waits for Jobs only if jobs is set.
func waitReady(ctx context.Context, t target, objects []*unstructured.Unstructured, jobs bool, timeout time.Duration) error {
	custom, err := compileHealthRules(t.Spec.HealthCheckExprs)
	if err != nil {
		return err
	}
	return t.cluster.waitAll(ctx, objects, timeout, func(o *unstructured.Unstructured) object.Check {
		paused, _, _ := unstructured.NestedBool(o.Object, "spec", "paused")
		switch check := custom.checkFor(o); {
		case check != nil:
			return check
		case o.GroupVersionKind() == gvr.Job && jobs:
			return jobEnded(o)
		case o.GroupVersionKind() == gvr.Job, o.GroupVersionKind() == gvr.Deployment && paused:
			return nil
		default:
			return object.Ready
		}
	})
}

// waitAll waits for all objects concurrently, so that the first failure ends the wait. It skips those with a nil Check.
func (c *cluster) waitAll(ctx context.Context, objects []*unstructured.Unstructured, timeout time.Duration,
	checkOf func(*unstructured.Unstructured) object.Check,
) error {
	limited, cancel := deadline.WithTimeout(ctx, timeout)
	defer cancel()
	group, groupCtx := errgroup.WithContext(limited)
	for _, o := range objects {
		check := checkOf(o)
		if check == nil {
			continue
		}
		group.Go(func() error { return c.client.WaitFrom(groupCtx, o, check) })
	}
	err := group.Wait()
	if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		return errors.New(err.Error()) // Callers must not mistake the release's timeout for their own deadline.
	}
	return err
}

func podEnded(o *unstructured.Unstructured) (bool, string, error) {
	if o == nil {
		return false, "", errors.New("it was deleted before it ended")
	}
	phase, _, _ := unstructured.NestedString(o.Object, "status", "phase")
	if phase == "Failed" {
		return false, "", errors.New("failed")
	}
	return phase == "Succeeded", "has not ended: " + phase, nil
}

func jobEnded(job *unstructured.Unstructured) object.Check {
	return func(o *unstructured.Unstructured) (bool, string, error) {
		if o == nil && hasJobTTL(job) {
			return true, "", nil
		}
		return object.Ready(o)
	}
}

// hasJobTTL reports whether o is a Job that Kubernetes deletes once it has ended.
func hasJobTTL(o *unstructured.Unstructured) bool {
	ttl, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "ttlSecondsAfterFinished")
	return o.GroupVersionKind() == gvr.Job && ttl != nil
}

// healthRules are a spec's healthCheckExprs. An empty kind stands for its whole group.
type healthRules map[schema.GroupKind]healthRule

// healthRule holds expressions whose variables are an object's top-level fields.
type healthRule struct {
	inProgress, failed, current cel.Program
	text                        kustomize.HealthCheckExpressions
}

func compileHealthRules(checks []kustomize.CustomHealthCheck) (healthRules, error) {
	if len(checks) == 0 {
		return nil, nil
	}
	env, err := cel.NewEnv(cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(), ext.Sets(), ext.Encoders())
	if err != nil {
		return nil, err
	}
	var errs []error
	compile := func(text string) cel.Program {
		if text == "" {
			return nil
		}
		ast, issues := env.Parse(text)
		if issues.Err() != nil {
			errs = append(errs, issues.Err())
			return nil
		}
		program, err := env.Program(ast, cel.CostLimit(1_000_000))
		errs = append(errs, err)
		return program
	}
	rules := healthRules{}
	for _, check := range checks {
		if check.APIVersion == "" || check.Current == "" {
			errs = append(errs, errors.New("each needs an apiVersion and a `current` expression"))
		}
		rules[schema.FromAPIVersionAndKind(check.APIVersion, check.Kind).GroupKind()] = healthRule{
			inProgress: compile(check.InProgress), failed: compile(check.Failed), current: compile(check.Current),
			text: check.HealthCheckExpressions,
		}
	}
	return rules, errors.Join(errs...)
}

// checkFor returns the Check for an object, or nil when no rule covers it.
func (rules healthRules) checkFor(o *unstructured.Unstructured) object.Check {
	kind := o.GroupVersionKind().GroupKind()
	for _, key := range []schema.GroupKind{kind, {Group: kind.Group}} {
		if rule, found := rules[key]; found {
			return rule.check
		}
	}
	return nil
}

func (rule healthRule) check(o *unstructured.Unstructured) (bool, string, error) {
	if o == nil {
		return object.Exists(o)
	}
	if observed, found, _ := unstructured.NestedInt64(o.Object, "status", "observedGeneration"); found && observed != o.GetGeneration() {
		return false, "its controller has not seen this generation", nil
	}
	// An expression that cannot be evaluated, usually because the object has no status yet, counts as false.
	holds := func(program cel.Program) bool {
		if program == nil {
			return false
		}
		result, _, err := program.Eval(o.Object)
		return err == nil && result.Value() == true
	}
	switch {
	case holds(rule.inProgress):
		return false, "in progress: " + rule.text.InProgress, nil
	case holds(rule.failed):
		return false, "", fmt.Errorf("failed: %s", rule.text.Failed)
	default:
		return holds(rule.current), "not yet " + rule.text.Current, nil
	}
}
