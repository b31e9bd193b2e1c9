package platform

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/secretdiff"
)

// DefaultTimeout bounds a step, or a migration's action, that names no timeout.
const DefaultTimeout = 5 * time.Minute

// SetupStep names the step that holds platform.yaml's setup objects. It is a bootstrap step, and every other step
// depends on it.
const SetupStep = "platform:setup"

// Bundle is one of a platform's bundles, rendered for one cluster. The record's enable, disable and overrides have been
// applied, and the graph has been checked.
type Bundle struct {
	// Name is the bundle that was chosen.
	Name string
	// Steps holds only what is to be installed, in the file's order. Every DependsOn names one of them.
	Steps []Step
	// Namespaces is sorted by name.
	Namespaces []Namespace
	// Migrations holds all of the platform's migrations, applied or not, in order.
	Migrations []Migration
	// Tests holds the Job of each test, by the test's name.
	Tests map[string]*unstructured.Unstructured
	// Warnings tell the user, for example, that a lookup in an offline render had no cluster to ask.
	Warnings []string
	// Sensitive is true if the render had access to a secret, so that any part of the result may hold it.
	Sensitive bool
	// StandIns holds the same bundle with stand-ins for its secrets, for each style of stand-in with which it renders.
	StandIns map[secretdiff.Style]*Bundle
}

// Namespace is a namespace that the bundle uses. Each gets the record's pull secrets.
type Namespace struct {
	Name string
	// Privileged asks for the label pod-security.kubernetes.io/enforce=privileged.
	Privileged bool
	// External says that something else makes the namespace: a wait step names it, or an objects step holds it. It must
	// not be created or labelled, and its pull secrets are copied once it appears.
	External bool
}

// Step is one node of a bundle's graph. Exactly one of Release, Objects, Job, Secret and Wait is set.
type Step struct {
	// Name is a DNS label, or SetupStep.
	Name      string
	DependsOn []string
	// Namespaces lists those of Bundle.Namespaces that must exist, with their pull secrets, before the step starts.
	// It leaves out a namespace that the step itself makes or waits for.
	Namespaces []string
	// Optional steps are in the bundle only because the record enables them.
	Optional bool
	// Bootstrap steps run before all others, and before Flux is installed. They never depend, even indirectly, on a
	// release that is not a bootstrap step.
	Bootstrap bool
	// RemoveFirst steps are removed, and waited for until they are gone, before the cluster's machines go.
	RemoveFirst bool
	// Timeout bounds the step, from when its dependencies are ready. It is never zero.
	Timeout time.Duration

	Release *release.Release
	Objects *Objects
	// Job is a batch/v1 Job with a name and a namespace. It runs again only when its spec changes.
	Job    *unstructured.Unstructured
	Secret *Secret
	Wait   *Wait
}

// Objects is a step that applies manifests and waits until each is ready. Removing the step waits until they are gone,
// so that an operator's finalizer can uninstall what it made.
type Objects struct {
	// Manifests are in the file's order.
	Manifests []*unstructured.Unstructured
	// Namespace is for manifests of a namespaced kind that name none. Only the cluster knows which kinds those are.
	// It may be empty; a manifest that needs it is then an error.
	Namespace string
	// Ready is a CEL expression over self that every manifest must meet. Empty means kstatus.
	Ready string
}

// SecretType says what a secret step generates.
type SecretType string

// The kinds of generated secret.
const (
	SecretRandom  SecretType = "random"
	SecretRSA     SecretType = "rsa"
	SecretEd25519 SecretType = "ed25519"
)

// Secret is a step that generates a Kubernetes Secret once. It is never replaced, and it depends on no step but
// SetupStep, so it can be stored before the others start.
type Secret struct {
	// Name and Namespace are the Kubernetes Secret's.
	Name, Namespace string
	Type            SecretType
	// Key is the key that holds the random string, or the private key as PEM.
	Key string
	// PublicKey is the key that holds the public key as PEM, which is not secret. It is empty for SecretRandom.
	PublicKey string
	// Size counts characters for SecretRandom, and bits for SecretRSA.
	Size int
}

// Wait is a step that waits for an object that something else makes. It writes nothing.
type Wait struct {
	// Target always has a name, and never a selector.
	Target Target
	// Ready is a CEL expression over self. Empty means kstatus.
	Ready string
}

// Kind returns the kind of step: release, objects, job, secret or wait.
func (s Step) Kind() string {
	switch {
	case s.Release != nil:
		return "release"
	case s.Objects != nil:
		return "objects"
	case s.Job != nil:
		return "job"
	case s.Secret != nil:
		return "secret"
	default:
		return "wait"
	}
}

// Manifests returns the objects of all steps, tests and migrations, apart from those in charts. They are not copies.
func (b *Bundle) Manifests() []*unstructured.Unstructured {
	all := slices.Collect(maps.Values(b.Tests))
	for _, step := range b.Steps {
		if all = append(all, step.Job); step.Objects != nil {
			all = append(all, step.Objects.Manifests...)
		}
	}
	for _, m := range b.Migrations {
		for _, action := range slices.Concat(m.Up, m.Down) {
			all = append(append(all, action.Apply...), action.Job)
		}
	}
	return slices.DeleteFunc(all, func(o *unstructured.Unstructured) bool { return o == nil })
}

// Step returns the step with this name, or nil.
func (b *Bundle) Step(name string) *Step {
	i := slices.IndexFunc(b.Steps, func(s Step) bool { return s.Name == name })
	if i < 0 {
		return nil
	}
	return &b.Steps[i]
}
