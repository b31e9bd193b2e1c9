package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
)

// ErrNeedsCluster is joined to the error of an offline render that asked for something that only a cluster has. The same
// render may succeed with a cluster.
var ErrNeedsCluster = errors.New("there was no cluster to ask, and the bundle may render once there is one")

// selectionAt is where a record holds Input.Selection.
var selectionAt = location{path: "spec.platform"}

// Input is everything that a render depends on, apart from the platform. Its functions are nil in an offline render.
type Input struct {
	Selection v1.PlatformSelection
	// SharedValues are those of the record's channel, and may be nil.
	SharedValues *apiextensionsv1.JSON
	// SecretValues is Selection.ValuesFrom, read and merged. Offline it may be nil, and placeholders are used instead.
	SecretValues map[string]any
	Cluster      Cluster

	// Lookup reads an object of the workload cluster or, with no name, a list. It returns an empty map if there is none.
	Lookup func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error)
	// APIVersions lists what the cluster serves, as "apps/v1" and "apps/v1/Deployment". It is called only if needed.
	APIVersions func(ctx context.Context) ([]string, error)
	// Generated returns a secret step's stored data, or the new data that is about to be stored.
	Generated func(ctx context.Context, secret Secret) (map[string][]byte, error)
	// SourceSecret reads a chart source's login from the record's namespace.
	SourceSecret func(ctx context.Context, name string) (map[string][]byte, error)

	// withoutSecrets says that ValuesFrom was not read, although there is a cluster to ask.
	withoutSecrets bool
}

// Cluster is what a bundle sees as .Cluster.
type Cluster struct {
	// Name, Namespace and Labels are the record's.
	Name, Namespace string
	Labels          map[string]string

	KubernetesVersion string
	// APIEndpoint is the API server's address, of which APIHost and APIPort are parts.
	APIEndpoint, APIHost, APIPort string
	PodCIDRs, ServiceCIDRs        []string
	// ImagePullSecrets names the pull secrets that are copied to the bundle's namespaces.
	ImagePullSecrets []string
	Site             Site
}

// Site is what a bundle sees as .Cluster.Site. Each field is empty if the site has no such setting.
type Site struct {
	// Mirror ends in a slash, so that it can stand before the full name of any image.
	Mirror string
	// NoProxy has commas between its entries.
	CA, Proxy, NoProxy string
}

// renderOptions holds what differs between a render for a cluster, for a sample, and with stand-ins.
type renderOptions struct {
	// valuesAt is where to report problems with the values.
	valuesAt location
	// unlocked leaves each chart's version as the bundle gives it, instead of applying the lock.
	unlocked bool
	// allOptional enables every optional step.
	allOptional bool
	// standIns is true if the secrets are stand-ins, which need not meet the schema.
	standIns bool
}

// renderReport is what the phases of a render find besides the Bundle. It is valid even if the render fails.
type renderReport struct {
	warnings []string
	// sensitive is true if a template had access to a secret.
	sensitive bool
	// lackedCluster is true if an offline render asked for something that only a cluster has.
	lackedCluster bool
	// executed is true if the bundle's template ran, and its secret steps are valid.
	executed bool
}

func (r *renderReport) warn(format string, a ...any) {
	if warning := fmt.Sprintf(format, a...); !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

func (r *renderReport) lackCluster(format string, a ...any) {
	r.lackedCluster = true
	r.warn(format, a...)
}

// renderer holds the inputs that the phases of one render share. Only its report changes.
type renderer struct {
	platform *Platform
	in       Input
	options  renderOptions
	bundle   string
	report   *renderReport
}

// Render turns the selected bundle into steps for one cluster. Its error quotes nothing that derives from a secret.
func (p *Platform) Render(ctx context.Context, in Input) (*Bundle, error) {
	in = in.generatingOnce()
	bundle, report, err := p.render(ctx, in, renderOptions{valuesAt: selectionAt.field("values")})
	if report.sensitive {
		bundle, err = p.withStandIns(ctx, in, bundle, err)
	}
	if err != nil && report.lackedCluster {
		return nil, errors.Join(err, ErrNeedsCluster)
	}
	return bundle, err
}

// render checks the record's selection, and renders the bundle once.
func (p *Platform) render(ctx context.Context, in Input, options renderOptions) (*Bundle, *renderReport, error) {
	name, nameErr := p.chooseBundle(in.Selection.Bundle)
	values, valuesErr := p.mergeValues(ctx, in, options)
	problems := []error{nameErr, valuesErr}
	if adopted := in.Selection.AdoptedVersion; adopted != "" {
		problems = append(problems, checkVersion(selectionAt.field("adoptedVersion"), adopted))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, &renderReport{}, err
	}
	report := &renderReport{sensitive: len(in.SecretValues) > 0}
	if in.secretsUnread() {
		report.lackCluster("the Secrets under valuesFrom were not read, so their values are missing or stand-ins")
	}
	r := &renderer{platform: p, in: in, options: options, bundle: name, report: report}
	bundle, err := r.build(ctx, values)
	return bundle, report, err
}

// build executes the templates, parses the steps, selects the enabled ones, and checks and completes their graph.
func (r *renderer) build(ctx context.Context, values map[string]any) (*Bundle, error) {
	e := &executor{renderer: r, values: values, lookups: map[lookupKey]map[string]any{}}
	file, err := e.executeBundle(ctx)
	if err != nil {
		return nil, err
	}
	all, err := r.platform.parseSteps(ctx, file)
	if err != nil {
		return nil, err
	}
	linkErr, overrideErr := r.linkDependencies(all), r.applyOverrides(all)
	migrations, migrationsErr := e.executeMigrations(ctx)
	steps, selectErr := r.selectSteps(all)
	tests, testNamespaces, testsErr := parseTests(file, all)
	if err := errors.Join(linkErr, overrideErr, migrationsErr, selectErr, testsErr); err != nil {
		return nil, err
	}
	steps = r.platform.withSetup(steps, file.setup)
	namespaces, err := planNamespaces(steps, slices.Concat(file.spec.Namespaces, r.platform.keptNamespaces(all), testNamespaces))
	problems := []error{err, checkOrder(file.at.file, steps), r.finishReleases(ctx, steps)}
	if !r.options.allOptional { // Optional steps may be alternatives that write the same object.
		problems = append(problems, checkConflicts(steps))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	bundle := &Bundle{
		Name: r.bundle, Namespaces: namespaces, Migrations: migrations, Tests: tests,
		Warnings: r.report.warnings, Sensitive: r.report.sensitive,
	}
	for _, step := range steps {
		bundle.Steps = append(bundle.Steps, step.Step)
	}
	return bundle, nil
}

// chooseBundle returns the name of the selected bundle, or else of the default one or the only one.
func (p *Platform) chooseBundle(selected string) (string, error) {
	name, at, names := cmp.Or(selected, p.config.DefaultBundle), selectionAt.field("bundle"), strings.Join(p.bundles, ", ")
	switch {
	case name == "" && len(p.bundles) == 1:
		return p.bundles[0], nil
	case name == "":
		return "", at.problem("platform %s has no default bundle; choose one of %s", p.Ref(), names)
	case !slices.Contains(p.bundles, name):
		return "", at.problem("platform %s has no bundle %q, only %s%s", p.Ref(), name, names, problem.Suggest(name, p.bundles))
	}
	return name, nil
}

// secretsUnread reports whether the record has valuesFrom that an offline render could not read.
func (in Input) secretsUnread() bool {
	return (in.Lookup == nil || in.withoutSecrets) && len(in.SecretValues) == 0 && len(in.Selection.ValuesFrom) > 0
}

// mergeValues returns .Values. The record's values override those from its Secrets, which override its channel's, and
// those the platform's.
func (p *Platform) mergeValues(ctx context.Context, in Input, options renderOptions) (map[string]any, error) {
	at, secret := options.valuesAt, in.SecretValues
	given, err := parseValues(at.path, in.Selection.Values)
	for _, source := range in.Selection.ValuesFrom {
		if in.secretsUnread() && source.TargetPath != "" {
			secret = merge(secret, nest(source.TargetPath, placeholder))
		}
	}
	shared, sharedErr := parseValues("spec.assigned.to.values", in.SharedValues)
	values, err := merge(p.config.Values, shared, secret, given), errors.Join(err, sharedErr)
	if options.standIns {
		return values, err
	}
	return values, errors.Join(err, checkNumbers(at, secret), p.checkValues(ctx, at, values, secret, in.secretsUnread()))
}
