package platform

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/templates"
)

// placeholder is the value of a secret that is not available.
const placeholder = "placeholder-for-a-secret"

// executor executes a platform's templates for one render, and implements the functions that they call.
type executor struct {
	renderer *renderer
	values   map[string]any

	// setup holds platform.yaml's setup objects, which lookup finds even before the cluster has them.
	setup []*unstructured.Unstructured
	// lookups and apiVersions cache the cluster's responses, so that all templates see the same state.
	lookups     map[lookupKey]map[string]any
	apiVersions []string
	// secrets holds the bundle's secret steps. It is nil during the first pass, which finds out what they are.
	secrets map[string]*parsedStep
	// needsSecondPass is true if the first pass asked for a secret, and got a placeholder.
	needsSecondPass bool
	// failure is an error from listing API versions, which the template engine would report as a mistake in the template.
	failure error
}

// bundleFile is a bundle's executed template, with the executed templates of platform.yaml that apply to it.
type bundleFile struct {
	spec     bundleSpec
	at       location
	defaults releaseBody
	setup    []*unstructured.Unstructured
}

// executeBundle executes the bundle's template, and does so again if the template reads a secret that it declares itself.
func (e *executor) executeBundle(ctx context.Context) (bundleFile, error) {
	first, err := e.pass(ctx)
	if err != nil {
		return first, err
	}
	secrets, err := e.renderer.platform.parseSteps(ctx, bundleFile{at: first.at, spec: bundleSpec{Secrets: first.spec.Secrets}})
	if err != nil {
		return first, nil // The caller parses all steps, and reports this problem with the others.
	}
	e.secrets, e.renderer.report.executed = stepsByName(secrets), true
	if !e.needsSecondPass {
		return first, nil
	}
	second, err := e.pass(ctx)
	if err == nil && !reflect.DeepEqual(first.spec.Secrets, second.spec.Secrets) {
		err = second.at.field("secrets").problem("must not depend on secretValue or publicKey")
	}
	return second, err
}

func (e *executor) pass(ctx context.Context) (file bundleFile, err error) {
	p, name := e.renderer.platform, "bundles/"+e.renderer.bundle+".yaml"
	e.setup = nil
	documents, err := e.execute(ctx, configFile, p.embedded("setup", p.config.Setup))
	if err == nil {
		e.setup, err = readManifests(configFile, documents)
	}
	if err == nil {
		_, err = e.document(ctx, configFile, p.embedded("releaseDefaults", p.config.ReleaseDefaults), &file.defaults)
	}
	if err == nil {
		file.at, err = e.document(ctx, name, p.Files[name], &file.spec)
	}
	file.setup = e.setup
	return file, err
}

// embedded pads a template that is a block in platform.yaml with blank lines, so that errors give that file's lines.
func (p *Platform) embedded(field, text string) string {
	if text == "" {
		return ""
	}
	return strings.Repeat("\n", p.configAt.line(field)) + text
}

// document renders a template of one YAML document, and decodes it.
func (e *executor) document(ctx context.Context, file, text string, into any) (location, error) {
	documents, err := e.execute(ctx, file, text)
	if err != nil {
		return location{}, err
	}
	return decode(file, documents, into)
}

func (e *executor) execute(ctx context.Context, file, text string) ([]templates.Document, error) {
	if text == "" {
		return nil, nil
	}
	p, files := e.renderer.platform, map[string]string{file: text}
	for name, partial := range p.Files {
		if isPartial(name) {
			files[name] = partial
		}
	}
	// A template can change the maps that it is given, so each gets its own.
	values, cluster := merge(e.values), e.renderer.in.Cluster.forTemplate()
	documents, err := templates.GoTemplate{
		Name: file, Files: files, Untrusted: []any{values, cluster},
		Data: map[string]any{
			"Values":   values,
			"Cluster":  cluster,
			"Platform": struct{ Name, Version, Bundle string }{p.config.Name, p.config.Version, e.renderer.bundle},
			"Files":    folderFiles{p.Files},
			"Capabilities": capabilities{
				KubeVersion: newKubeVersion(cluster.KubernetesVersion),
				APIVersions: apiVersions{func(name string) (bool, error) { return e.serves(ctx, name) }},
			},
		},
		Funcs: template.FuncMap{
			"lookup": func(apiVersion, kind, namespace, name string) (map[string]any, error) {
				return e.lookup(ctx, lookupKey{apiVersion, kind, namespace, name})
			},
			"secretValue": func(step string) (string, error) { return e.readSecret(ctx, step, false) },
			"publicKey":   func(step string) (string, error) { return e.readSecret(ctx, step, true) },
		},
	}.Documents(ctx)
	if e.failure != nil {
		return nil, fmt.Errorf("%s: %w", file, e.failure)
	}
	return documents, err
}

// forTemplate returns a copy with no nil list or map, which toJson would print as null.
func (c Cluster) forTemplate() Cluster {
	labels := map[string]string{}
	maps.Copy(labels, c.Labels)
	c.Labels = labels
	c.PodCIDRs = append([]string{}, c.PodCIDRs...)
	c.ServiceCIDRs = append([]string{}, c.ServiceCIDRs...)
	c.ImagePullSecrets = append([]string{}, c.ImagePullSecrets...)
	return c
}

// folderFiles is .Files.
type folderFiles struct{ texts map[string]string }

// Get returns the text of one of the platform's files. Unlike in Helm, an unknown name is an error.
func (f folderFiles) Get(name string) (string, error) {
	text, found := f.texts[name]
	if !found {
		return "", fmt.Errorf("the platform has no file %q%s", name, problem.Suggest(name, slices.Collect(maps.Keys(f.texts))))
	}
	return text, nil
}

// capabilities is .Capabilities, in Helm's shape.
type capabilities struct {
	KubeVersion kubeVersion
	APIVersions apiVersions
}

type kubeVersion struct{ Version, GitVersion, Major, Minor string }

func newKubeVersion(text string) kubeVersion {
	version, err := semver.NewVersion(text)
	if err != nil {
		return kubeVersion{}
	}
	full := "v" + version.String()
	return kubeVersion{full, full, strconv.FormatUint(version.Major(), 10), strconv.FormatUint(version.Minor(), 10)}
}

func (v kubeVersion) String() string { return v.Version }

type apiVersions struct{ has func(string) (bool, error) }

// Has reports whether the cluster serves a group and version, or a kind in one.
func (a apiVersions) Has(name string) (bool, error) { return a.has(name) }

// readSecret implements secretValue and, if public is true, publicKey.
func (e *executor) readSecret(ctx context.Context, name string, public bool) (string, error) {
	r := e.renderer
	r.report.sensitive = r.report.sensitive || !public
	if e.secrets == nil {
		e.needsSecondPass = true
		return placeholder, nil
	}
	step := e.secrets[name]
	switch {
	case step == nil:
		return "", problem.New("the bundle has no step %q under secrets%s", name, problem.Suggest(name, slices.Collect(maps.Keys(e.secrets))))
	case !r.isEnabled(step.spec):
		return "", problem.New("the bundle reads the secret %q, so that step must be enabled", name)
	case public && step.Secret.PublicKey == "":
		return "", problem.New("the secret %q is random, and has no public key; use secretValue", name)
	case r.in.Generated == nil:
		return placeholder, nil
	}
	data, err := r.in.Generated(ctx, *step.Secret)
	if err != nil {
		return "", err
	}
	key := step.Secret.Key
	if public {
		key = step.Secret.PublicKey
	}
	value, found := data[key]
	if !found {
		return "", problem.New("Secret %s/%s is never replaced, and has the keys %s but no %q; "+
			"restore the step's type and key, or give it another name",
			step.Secret.Namespace, step.Secret.Name, strings.Join(slices.Sorted(maps.Keys(data)), ", "), key)
	}
	return string(value), nil
}

// lookupKey holds lookup's arguments. An empty name asks for a list, in all namespaces if the namespace is empty too.
type lookupKey struct{ apiVersion, kind, namespace, name string }

func (k lookupKey) matches(o *unstructured.Unstructured) bool {
	return o.GetAPIVersion() == k.apiVersion && o.GetKind() == k.kind && (k.name == "" || o.GetName() == k.name) &&
		(o.GetNamespace() == k.namespace || o.GetNamespace() == "" || k.namespace == "" && k.name == "")
}

// lookup implements the template function. It returns a setup object as platform.yaml has it, even once the cluster has it
// too. Fields that the server adds, such as resourceVersion, would otherwise make the second apply differ from the first.
func (e *executor) lookup(ctx context.Context, key lookupKey) (map[string]any, error) {
	if key.name != "" && slices.ContainsFunc(e.setup, key.matches) {
		return overlay(nil, key, e.setup), nil
	}
	call := fmt.Sprintf("lookup %q %q %q %q", key.apiVersion, key.kind, key.namespace, key.name)
	live, known := e.lookups[key]
	switch {
	case e.renderer.in.Lookup == nil:
		e.renderer.report.lackCluster("%s had no cluster to ask, and found nothing", call)
	case !known:
		var err error
		live, err = e.renderer.in.Lookup(ctx, key.apiVersion, key.kind, key.namespace, key.name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", call, err)
		}
		e.lookups[key] = live
	}
	if key.apiVersion == "v1" && key.kind == "Secret" && len(live) > 0 {
		e.renderer.report.sensitive = true
	}
	return overlay(live, key, e.setup), nil
}

// overlay returns a copy of a lookup's result as it would be if objects were in the cluster.
func overlay(live map[string]any, key lookupKey, objects []*unstructured.Unstructured) map[string]any {
	answer := merge(live)
	for _, o := range objects {
		switch {
		case !key.matches(o):
		case key.name != "":
			return merge(o.Object)
		default:
			items, _ := answer["items"].([]any)
			items = slices.DeleteFunc(items, func(item any) bool { return byNamespaceAndName(item, o.Object) == 0 })
			items = append(items, merge(o.Object))
			slices.SortStableFunc(items, byNamespaceAndName)
			answer["items"] = items
		}
	}
	return answer
}

func byNamespaceAndName(a, b any) int {
	var left, right unstructured.Unstructured
	left.Object, _ = a.(map[string]any)
	right.Object, _ = b.(map[string]any)
	return cmp.Or(strings.Compare(left.GetNamespace(), right.GetNamespace()), strings.Compare(left.GetName(), right.GetName()))
}

func (e *executor) serves(ctx context.Context, name string) (bool, error) {
	if e.renderer.in.APIVersions == nil {
		e.renderer.report.lackCluster(".Capabilities.APIVersions had no cluster to ask, and has nothing")
		return false, nil
	}
	if e.apiVersions == nil {
		served, err := e.renderer.in.APIVersions(ctx)
		if err != nil {
			e.failure = fmt.Errorf("list the cluster's API versions: %w", err)
			return false, e.failure
		}
		e.apiVersions = append([]string{}, served...)
	}
	return slices.Contains(e.apiVersions, name), nil
}
