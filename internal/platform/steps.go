package platform

import (
	"cmp"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway.dev/slipway/pkg/object"
)

const maxSteps = 2000

// draft is a step on its way into a Bundle.
type draft struct {
	Step
	spec stepSpec
	at   place
	// values are a release's, which an override may yet change.
	values map[string]any
}

// drafts turns every entry of a bundle's file into a step, wanted or not.
func (r *renderer) drafts(at place, spec bundleSpec, defaults releaseBody) ([]*draft, error) {
	if count := len(spec.Secrets) + len(spec.Waits) + len(spec.Releases) + len(spec.Objects) + len(spec.Jobs); count > maxSteps {
		return nil, at.problem("has %d steps, over the limit of 2,000", count)
	}
	var drafts []*draft
	var problems []error
	add := func(list string, index int, common stepSpec, fill func(*draft) error) {
		d := &draft{spec: common, at: at.item(list, index), Step: Step{
			Name:        common.Name,
			DependsOn:   common.DependsOn,
			Bootstrap:   common.Bootstrap || slices.Contains(r.platform.config.Bootstrap, common.Name),
			RemoveFirst: common.RemoveFirst || slices.Contains(r.platform.config.RemoveFirst, common.Name),
		}}
		var err error
		d.Timeout, err = timeout(d.at, common.Timeout)
		problems = append(problems, checkLabel(d.at.field("name"), d.Name), err)
		if common.Namespace != "" || list != "objects" && list != "waits" {
			problems = append(problems, checkLabel(d.at.field("namespace"), common.Namespace))
		}
		drafts, problems = append(drafts, d), append(problems, fill(d))
	}
	for i, s := range spec.Secrets {
		add("secrets", i, s.stepSpec, s.fill)
	}
	for i, s := range spec.Waits {
		add("waits", i, s.stepSpec, s.fill)
	}
	for i, s := range spec.Releases {
		add("releases", i, s.stepSpec, func(d *draft) error { return r.fillRelease(d, s, defaults) })
	}
	for i, s := range spec.Objects {
		add("objects", i, s.stepSpec, func(d *draft) error { return s.fill(d, r.platform.Files) })
	}
	for i, s := range spec.Jobs {
		add("jobs", i, s.stepSpec, func(d *draft) (err error) {
			d.Job, err = job(d.at, s.Name, s.Namespace, s.Spec)
			return err
		})
	}
	for i, namespace := range spec.Namespaces {
		problems = append(problems, checkLabel(at.item("namespaces", i).field("name"), namespace.Name))
	}
	return drafts, errors.Join(problems...)
}

func timeout(at place, given *metav1.Duration) (time.Duration, error) {
	if given == nil {
		return DefaultTimeout, nil
	}
	if given.Duration <= 0 {
		return DefaultTimeout, at.field("timeout").problem("must be more than zero, such as 10m")
	}
	return given.Duration, nil
}

func checkExpression(at place, expression string) error {
	if expression == "" {
		return nil
	}
	if _, err := object.Expression(expression); err != nil {
		return at.problem("%v", err)
	}
	return nil
}

func (s secretSpec) fill(d *draft) error {
	secret := &Secret{Name: cmp.Or(s.SecretName, s.Name), Namespace: s.Namespace, Type: cmp.Or(s.Type, SecretRandom)}
	d.Secret = secret
	var problems []error
	refuse := func(wrong bool, field, message string) {
		if wrong {
			problems = append(problems, d.at.field(field).problem("%s", message))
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
		return d.at.field("type").problem("must be random, rsa or ed25519, not %q", s.Type)
	}
	refuse(s.Length != 0 && secret.Type != SecretRandom, "length", "is only for type random")
	refuse(s.Bits != 0 && secret.Type != SecretRSA, "bits", "is only for type rsa")
	refuse(len(validation.IsConfigMapKey(secret.Key)) > 0 || secret.Key == secret.PublicKey, "key", "must be letters, digits, -, _ and ., and not the public key's name")
	refuse(s.SecretName != "" && len(validation.IsDNS1123Subdomain(s.SecretName)) > 0, "secretName", "is not a valid name for a Secret")
	refuse(len(s.DependsOn) > 0, "dependsOn", "secrets are stored before any other step starts; remove it")
	return errors.Join(problems...)
}

func (s waitSpec) fill(d *draft) error {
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
		return d.at.problem("give one of crd, deployment and object, or a namespace alone")
	case s.Deployment != "" && s.Namespace == "":
		return d.at.field("namespace").problem("is required with deployment")
	case s.Privileged:
		return d.at.field("privileged").problem("a wait writes nothing; remove it")
	case targets[0].Name == "":
		return d.at.field("object.name").problem("is required")
	}
	d.Wait = &Wait{Target: targets[0], Ready: s.Ready}
	return errors.Join(targets[0].check(d.at.field("object")), checkExpression(d.at.field("ready"), s.Ready))
}

func (s objectsSpec) fill(d *draft, files map[string]string) error {
	all, err := manifests(d.at, s.Manifests, s.Files, files)
	d.Objects = &Objects{Manifests: all, Namespace: s.Namespace, Ready: s.Ready}
	if s.Privileged && s.Namespace == "" {
		err = errors.Join(err, d.at.field("namespace").problem("is required with privileged"))
	}
	return errors.Join(err, checkExpression(d.at.field("ready"), s.Ready))
}
