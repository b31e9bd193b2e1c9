package platform

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
)

const maxSteps = 2000

// parsedStep is a Step together with what the later phases of a render need from the bundle's file.
type parsedStep struct {
	Step
	spec stepSpec
	at   location
	// values are a release's values, before the record's overrides are applied.
	values map[string]any
}

// parseSteps turns every entry of a bundle's file into a step, enabled or not. It checks the fields that all steps have,
// and a fill function checks the rest and sets the Step's field for that kind.
func (p *Platform) parseSteps(ctx context.Context, file bundleFile) ([]*parsedStep, error) {
	at, spec := file.at, file.spec
	if count := len(spec.Secrets) + len(spec.Waits) + len(spec.Releases) + len(spec.Objects) + len(spec.Jobs); count > maxSteps {
		return nil, at.problem("has %d steps, over the limit of 2,000", count)
	}
	var steps []*parsedStep
	var problems []error
	add := func(list string, index int, common stepSpec, fill func(*parsedStep) error) {
		step := &parsedStep{spec: common, at: at.item(list, index), Step: Step{
			Optional:    common.Optional,
			Name:        common.Name,
			Bootstrap:   common.Bootstrap || slices.Contains(p.config.Bootstrap, common.Name),
			RemoveFirst: common.RemoveFirst || slices.Contains(p.config.RemoveFirst, common.Name),
		}}
		var err error
		step.Timeout, err = timeout(step.at, common.Timeout)
		problems = append(problems, checkLabel(step.at.field("name"), step.Name), err)
		if common.Namespace != "" || list != "objects" && list != "waits" {
			problems = append(problems, checkLabel(step.at.field("namespace"), common.Namespace))
		}
		steps, problems = append(steps, step), append(problems, fill(step))
	}
	for i, s := range spec.Secrets {
		add("secrets", i, s.stepSpec, s.fill)
	}
	for i, s := range spec.Waits {
		add("waits", i, s.stepSpec, s.fill)
	}
	for i, s := range spec.Releases {
		add("releases", i, s.stepSpec, func(step *parsedStep) error { return s.fill(step, p, file.defaults) })
	}
	for i, s := range spec.Objects {
		add("objects", i, s.stepSpec, func(step *parsedStep) error { return s.fill(ctx, step, p) })
	}
	for i, s := range spec.Jobs {
		add("jobs", i, s.stepSpec, s.fill)
	}
	for i, namespace := range spec.Namespaces {
		problems = append(problems, checkLabel(at.item("namespaces", i).field("name"), namespace.Name))
	}
	return steps, errors.Join(problems...)
}

func timeout(at location, given *metav1.Duration) (time.Duration, error) {
	if given == nil {
		return DefaultTimeout, nil
	}
	if given.Duration <= 0 {
		return DefaultTimeout, at.field("timeout").problem("must be more than zero, such as 10m")
	}
	return given.Duration, nil
}

func checkExpression(at location, expression string) error {
	if expression == "" {
		return nil
	}
	if _, err := object.Expression(expression); err != nil {
		return at.problem("%v", err)
	}
	return nil
}

func (s secretSpec) fill(step *parsedStep) error {
	secret := &Secret{Name: cmp.Or(s.SecretName, s.Name), Namespace: s.Namespace, Type: cmp.Or(s.Type, SecretRandom)}
	step.Secret = secret
	var problems []error
	refuse := func(wrong bool, field, message string) {
		if wrong {
			problems = append(problems, step.at.field(field).problem("%s", message))
		}
	}
	switch secret.Type {
	case SecretRandom:
		secret.Key, secret.Size = cmp.Or(s.Key, "value"), cmp.Or(s.Length, 32)
		refuse(secret.Size < 16 || secret.Size > 4096, "length", "must be from 16 to 4096")
	case SecretRSA:
		secret.Key, secret.PublicKey, secret.Size = cmp.Or(s.Key, "private.pem"), "public.pem", cmp.Or(s.Bits, 3072)
		refuse(!slices.Contains([]int{2048, 3072, 4096}, secret.Size), "bits", "must be 2048, 3072 or 4096")
	case SecretEd25519:
		secret.Key, secret.PublicKey = cmp.Or(s.Key, "private.pem"), "public.pem"
	default:
		return step.at.field("type").problem("must be random, rsa or ed25519, not %q", s.Type)
	}
	refuse(s.Length != 0 && secret.Type != SecretRandom, "length", "is only for type random")
	refuse(s.Bits != 0 && secret.Type != SecretRSA, "bits", "is only for type rsa")
	refuse(len(validation.IsConfigMapKey(secret.Key)) > 0 || secret.Key == secret.PublicKey, "key",
		"must be letters, digits, -, _ and ., and not the public key's name")
	refuse(s.SecretName != "" && len(validation.IsDNS1123Subdomain(s.SecretName)) > 0, "secretName", "is not a valid name for a Secret")
	refuse(len(s.DependsOn) > 0, "dependsOn", "secrets are stored before any other step starts; remove it")
	return errors.Join(problems...)
}

func (s waitSpec) fill(step *parsedStep) error {
	var targets []Target
	if s.CRD != "" {
		targets = append(targets, Target{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: s.CRD})
	}
	if s.Deployment != "" {
		targets = append(targets, Target{APIVersion: "apps/v1", Kind: "Deployment", Namespace: s.Namespace, Name: s.Deployment})
	}
	if s.Object != nil {
		targets = append(targets, Target{APIVersion: s.Object.APIVersion, Kind: s.Object.Kind, Namespace: s.Namespace, Name: s.Object.Name})
	}
	if len(targets) == 0 && s.Namespace != "" {
		targets = append(targets, Target{APIVersion: "v1", Kind: "Namespace", Name: s.Namespace})
	}
	switch {
	case len(targets) != 1:
		return step.at.problem("give one of crd, deployment and object, or a namespace alone")
	case s.Deployment != "" && s.Namespace == "":
		return step.at.field("namespace").problem("is required with deployment")
	case s.Privileged:
		return step.at.field("privileged").problem("a wait writes nothing; remove it")
	case targets[0].Name == "":
		return step.at.field("object.name").problem("is required")
	}
	step.Wait = &Wait{Target: targets[0], Ready: s.Ready}
	return errors.Join(targets[0].check(step.at.field("object")), checkExpression(step.at.field("ready"), s.Ready))
}

func (s jobSpec) fill(step *parsedStep) (err error) {
	step.Job, err = job(step.at, s.Name, s.Namespace, s.Spec)
	return err
}

func (s objectsSpec) fill(ctx context.Context, step *parsedStep, p *Platform) (err error) {
	var all []*unstructured.Unstructured
	if s.Kustomization != "" {
		all, err = p.buildKustomization(ctx, step.at.field("kustomization"), s.Kustomization)
	}
	if s.Kustomization == "" || len(s.Manifests)+len(s.Files) > 0 {
		plain, plainErr := manifests(step.at, s.Manifests, s.Files, p.Files)
		all, err = append(all, plain...), errors.Join(err, plainErr)
	}
	step.Objects = &Objects{Manifests: all, Namespace: s.Namespace, Ready: s.Ready}
	if s.Privileged && s.Namespace == "" {
		err = errors.Join(err, step.at.field("namespace").problem("is required with privileged"))
	}
	return errors.Join(err, checkExpression(step.at.field("ready"), s.Ready))
}

// manifests returns the objects in the named files, followed by the inline ones.
func manifests(
	at location, inline []unstructured.Unstructured, names []string, files map[string]string,
) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	var problems []error
	for i, name := range names {
		text, found := files[name]
		if !found || !strings.HasPrefix(name, "files/") {
			problems = append(problems, at.item("files", i).problem("there is no %s under the platform's files/%s",
				name, problem.Suggest(name, slices.Collect(maps.Keys(files)))))
			continue
		}
		documents, err := yamlfile.Parse(name, []byte(text))
		if err == nil {
			var objects []*unstructured.Unstructured
			objects, err = readManifests(name, documents)
			all = append(all, objects...)
		}
		problems = append(problems, err)
	}
	for i := range inline {
		manifest := &inline[i]
		all, problems = append(all, manifest), append(problems, checkManifest(at.item("manifests", i), manifest))
	}
	if len(inline)+len(names) == 0 {
		return nil, at.problem("give it manifests or files")
	}
	return all, errors.Join(problems...)
}

func readManifests[D templates.Document](file string, documents []D) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	var problems []error
	for _, document := range documents {
		manifest, err := document.Object()
		if err == nil {
			all, err = append(all, manifest), checkManifest(location{file: file, line: document.Line}, manifest)
		}
		problems = append(problems, err)
	}
	return all, errors.Join(problems...)
}

func checkManifest(at location, manifest *unstructured.Unstructured) error {
	_, err := schema.ParseGroupVersion(manifest.GetAPIVersion())
	if err != nil || manifest.GetAPIVersion() == "" || manifest.GetKind() == "" || manifest.GetName() == "" {
		return at.problem("a manifest needs apiVersion, kind and metadata.name, each a string")
	}
	if namespace, found, _ := unstructured.NestedFieldNoCopy(manifest.Object, "metadata", "namespace"); found && namespace != "" {
		return checkLabel(at.field("metadata.namespace"), manifest.GetNamespace())
	}
	return nil
}

func job(at location, name, namespace string, raw runtime.RawExtension) (*unstructured.Unstructured, error) {
	var spec map[string]any
	err := kjson.Unmarshal(raw.Raw, &spec)
	containers, _, _ := find(spec, []string{"template", "spec", "containers"})
	if list, _ := containers.([]any); err != nil || len(list) == 0 {
		return nil, at.field("spec").problem("must be a Job's spec, with template.spec.containers")
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "batch/v1",
		"kind":       "Job",
		"metadata":   map[string]any{"name": name, "namespace": namespace},
		// A pod's own default, Always, is not allowed in a Job.
		"spec": merge(nest("template.spec.restartPolicy", "Never"), spec),
	}}, nil
}
