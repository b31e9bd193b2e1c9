// Package platformtest is "slipway platform test". It installs, upgrades, rolls back and removes a platform on a sandbox of its
// own. This file has the cases, sandbox.go the sandbox and its clusters, and results.go the report.
package platformtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/driver"
)

// Options say what to test, and on which kind of sandbox.
type Options struct {
	// Platform is a loaded folder.
	Platform *platform.Platform
	// Earlier are the versions to upgrade from.
	Earlier []Version
	// Publish has the Fetcher, the logins and the mirrors. The registry is always the sandbox's.
	Publish platform.PublishOptions

	// Program is the path of slipway-sandbox.
	Program string
	// Real, Outbound and Images are as for "slipway sandbox".
	Real, Outbound bool
	Images         []string
	// WithNetwork gives a cluster a network even if its bundle has a bootstrap step, which is otherwise taken to bring one.
	WithNetwork bool
	// Keep ends the run at the first failure, and leaves the sandbox as it is.
	Keep bool
}

// Version is an earlier version of the platform. Published is nil for a folder.
type Version struct {
	*platform.Platform
	Published *v1.Platform
}

// runner runs the cases of one test.
type runner struct {
	Options
	streams *ui.Streams
	sandbox *sandbox
	results Results
}

// Run returns the results of the cases that have run. Its error is about the sandbox or the input, and is among them too.
func Run(ctx context.Context, streams *ui.Streams, o Options) (Results, error) {
	r := &runner{Options: o, streams: streams}
	err := r.run(ctx)
	if err != nil {
		r.results = append(r.results, Result{Suite: "sandbox", Case: "run", Failure: err.Error()})
	}
	return r.results, err
}

func (r *runner) run(ctx context.Context) (err error) {
	samples, err := r.Platform.Samples()
	if err != nil {
		return err
	}
	if r.sandbox, err = newSandbox(r.Program); err != nil {
		return err
	}
	defer func() {
		if r.stopped() {
			r.streams.Notef(`The sandbox is left running. With SLIPWAY_SANDBOX_DIR=%s, "slipway sandbox status" shows it, and "down" ends it.`, r.sandbox.dir)
		} else {
			err = errors.Join(err, r.sandbox.down(context.WithoutCancel(ctx)))
		}
	}()
	r.streams.Notef("Starting a sandbox in %s.", r.sandbox.dir)
	if err := r.sandbox.up(ctx, r.Options); err != nil {
		return err
	}
	running, err := r.sandbox.admin.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	for _, sample := range samples {
		if !strings.HasPrefix(sample.KubernetesVersion, fmt.Sprintf("v%s.%s.", running.Major, running.Minor)) {
			r.streams.Warn(fmt.Sprintf("%s is for Kubernetes %s, but runs on the sandbox's %s", sample.Name, sample.KubernetesVersion, running.GitVersion))
		}
		err := r.testInstall(ctx, sample)
		for i := 0; err == nil && i < len(r.Earlier) && !r.stopped(); i++ {
			err = r.testUpgrade(ctx, sample, r.Earlier[i])
		}
		if err != nil || r.stopped() {
			return err
		}
	}
	return nil
}

func (r *runner) stopped() bool {
	_, failed, _ := r.results.Count()
	return r.Keep && failed > 0
}

// testCase is one step of a suite. It has run, or else says why it is skipped.
type testCase struct {
	name, skip string
	run        func(context.Context, *cluster) error
}

func (r *runner) testInstall(ctx context.Context, sample platform.Sample) error {
	return r.runSuite(ctx, sample.Name, []platform.Sample{sample},
		testCase{name: "install", run: r.apply(r.Platform, sample)},
		testCase{name: "apply again", run: r.applyAgain},
		testCase{name: "remove", run: r.remove},
	)
}

func (r *runner) testUpgrade(ctx context.Context, sample platform.Sample, from Version) error {
	version := from.Ref().Version
	suite := sample.Name + ", from " + version
	old, found, err := from.SampleLike(sample)
	if !found {
		r.report(Result{Suite: suite, Case: "upgrade", Skipped: "that version has no such bundle"})
		return err
	}
	back := testCase{name: "go back", run: r.apply(from.Platform, old, v1.AllowDowngrade)}
	for _, m := range r.Platform.Migrations() {
		if !m.HasDown && !m.IncludedIn(version) {
			back.skip = fmt.Sprintf("migration %04d-%s has no down", m.Number, m.Name)
		}
	}
	return r.runSuite(ctx, suite, []platform.Sample{old, sample},
		testCase{name: "install " + version, run: r.apply(from.Platform, old)},
		testCase{name: "upgrade", run: r.apply(r.Platform, sample)},
		testCase{name: "apply again", run: r.applyAgain},
		back,
		testCase{name: "remove", run: r.remove},
	)
}

// runSuite runs cases in order on a new cluster that has the samples' objects. After a failure it skips the rest.
func (r *runner) runSuite(ctx context.Context, suite string, samples []platform.Sample, cases ...testCase) error {
	bundle, err := r.Platform.RenderSample(ctx, samples[len(samples)-1])
	if err != nil {
		return err
	}
	bringsNetwork := slices.ContainsFunc(bundle.Steps, func(s platform.Step) bool { return s.Bootstrap && s.Name != platform.SetupStep })
	c, err := r.sandbox.createCluster(ctx, bringsNetwork && !r.WithNetwork, samples)
	if err != nil {
		return fmt.Errorf("making a cluster for %s: %w", suite, err)
	}
	failed := ""
	for _, each := range cases {
		result, began := Result{Suite: suite, Case: each.name, Skipped: cmp.Or(failed, each.skip)}, time.Now()
		if result.Skipped == "" {
			// The values are the samples', so an error can quote no real secret.
			if err := each.run(ctx, c); err != nil {
				result.Failure, failed = driver.Details(err), each.name+" has failed"
			}
		}
		result.Time = time.Since(began)
		r.report(result)
	}
	if r.stopped() || ctx.Err() != nil {
		return ctx.Err()
	}
	return r.sandbox.deleteCluster(ctx, c)
}

func (r *runner) report(result Result) {
	r.results = append(r.results, result)
	r.streams.Printf("%s", result)
}

func (r *runner) apply(p *platform.Platform, sample platform.Sample, allow ...v1.Consent) func(context.Context, *cluster) error {
	return func(ctx context.Context, c *cluster) error {
		selection := sample.Selection
		selection.VersionedRef = p.Ref()
		c.record.Labels, c.record.Spec.Platform, c.record.Spec.Allow = sample.Labels, &selection, allow
		return r.converge(ctx, c)
	}
}

func (r *runner) applyAgain(ctx context.Context, c *cluster) error {
	plan, err := r.sandbox.driver.Plan(ctx, c.record, driver.Sources{})
	if err != nil {
		return err
	}
	if plan.Changed() {
		return errors.New("the same record would change the cluster again:\n" + ansi.Strip(ui.DescribePlan(c.key(), plan, true)))
	}
	return r.converge(ctx, c)
}

func (r *runner) remove(ctx context.Context, c *cluster) error {
	c.record.Spec.Platform, c.record.Spec.Allow = nil, []v1.Consent{v1.AllowEmptyBundle}
	return r.converge(ctx, c)
}

// converge applies the cluster's record. Its error ends with the logs of the pods that failed.
func (r *runner) converge(ctx context.Context, c *cluster) error {
	var logs []error
	record, err := r.sandbox.driver.Apply(ctx, c.record, driver.Sources{}, driver.RunOptions{PodFailed: func(log driver.PodLog) {
		if len(log.Lines) > 0 {
			logs = append(logs, fmt.Errorf("the log of pod %s/%s ends:\n%s", log.Namespace, log.Pod, strings.Join(log.Lines, "\n")))
		}
	}})
	if err == nil && !record.IsReady() {
		err = fmt.Errorf("the cluster is %s: %s", ui.State(record), meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady).Message)
	}
	if err == nil {
		return nil
	}
	return errors.Join(append([]error{err}, logs...)...)
}
