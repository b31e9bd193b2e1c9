package platform

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/distribution/reference"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/signature"
)

const (
	configFile = "platform.yaml"
	// localSource is the source of the charts that are kept in the platform's folder.
	localSource = "local"
)

// config is platform.yaml.
type config struct {
	// Name is a DNS label.
	Name string `json:"name" required:"true"`
	// Version is semantic, such as 1.2.0.
	Version string `json:"version" required:"true"`
	// Description is one line for "slipway platform list".
	Description string `json:"description"`
	// Kubernetes is the range of versions that the platform runs on, such as ">= 1.31, < 1.36".
	Kubernetes string `json:"kubernetes"`
	// UpgradeFrom is the range of the platform's own versions that may move straight up to this one.
	UpgradeFrom string `json:"upgradeFrom"`
	// Namespaces limits the platform to records in these.
	Namespaces []string `json:"namespaces"`
	// DefaultBundle is for a record that names none.
	DefaultBundle string `json:"defaultBundle"`
	// Delivery is Direct or Flux, for a new cluster whose record names neither. The default is Direct.
	Delivery v1.Delivery `json:"delivery"`
	// AllowOverrides lets a record change any release's version and values.
	AllowOverrides bool `json:"allowOverrides"`

	// Sources are chart repositories.
	Sources []source `json:"sources"`
	// Flux sets Flux's version, and how its controllers run.
	Flux flux.Settings `json:"flux"`
	// Agent upgrades the agent of each cluster that has one.
	Agent agentSettings `json:"agent"`
	// Images are those that no manifest has in a container, such as what an operator starts. An export includes them.
	Images []string `json:"images"`

	// Values are the defaults of .Values.
	Values map[string]any `json:"values"`
	// Schema is a JSON Schema that the merged values must meet.
	Schema map[string]any `json:"schema"`
	// Samples are made-up clusters that lint and publish render the bundles for.
	Samples []sample `json:"samples"`

	// Setup is a template of manifests to make before any step.
	Setup string `json:"setup"`
	// ReleaseDefaults is a template of values and policies for every release.
	ReleaseDefaults string `json:"releaseDefaults"`
	// Bootstrap names steps that run before all others, and before Flux.
	Bootstrap []string `json:"bootstrap"`
	// RemoveFirst names steps that are removed before the machines go.
	RemoveFirst []string `json:"removeFirst"`
	// IgnoreDependencies drops edges from bundles that cannot be edited.
	IgnoreDependencies []ignoredDependency `json:"ignoreDependencies"`
	// KeepPrivilegedNamespaces makes a privileged step's namespace even when the step is off.
	KeepPrivilegedNamespaces bool `json:"keepPrivilegedNamespaces"`
}

// agentSettings is the agent section of platform.yaml.
type agentSettings struct {
	// Image is Slipway's own image. Without it, an agent keeps the one that it has.
	Image string `json:"image"`
	// Timeout is how long the new agent may take to connect. The default is 5m.
	Timeout metav1.Duration `json:"timeout"`
}

// source is a chart repository.
type source struct {
	// Name is what releases give as their source.
	Name string `json:"name" required:"true"`
	// URL is oci://host/path or https://host/path.
	URL string `json:"url" required:"true"`
	// PlainHTTP reaches an OCI registry without TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// CA is a certificate to trust, as PEM.
	CA string `json:"ca,omitempty"`
	// SecretRef names a Secret in each record's namespace.
	SecretRef *v1.LocalRef `json:"secretRef,omitempty"`
	// Verify says whose cosign signature each of its charts must have.
	Verify *signature.Policy `json:"verify,omitempty"`
}

// sample is a made-up cluster that lint and publish render the bundles for.
type sample struct {
	// Bundles are those that the sample goes with. The default is all.
	Bundles           []string          `json:"bundles"`
	Values            map[string]any    `json:"values"`
	Labels            map[string]string `json:"labels"`
	KubernetesVersion string            `json:"kubernetesVersion"`
	// Objects are what lookup finds.
	Objects []unstructured.Unstructured `json:"objects"`
}

// ignoredDependency drops an edge from a bundle that cannot be edited. An empty Bundle or Step matches all.
type ignoredDependency struct {
	Bundle    string `json:"bundle"`
	Step      string `json:"step"`
	DependsOn string `json:"dependsOn" required:"true"`
}

// versionPattern is the CRD's pattern for the version of a VersionedRef.
var versionPattern = regexp.MustCompile(`^[0-9]+\.[0-9]+\.[0-9]+(-[0-9a-z]+([-.][0-9a-z]+)*)?$`)

func checkVersion(at location, version string) error {
	if _, err := semver.StrictNewVersion(version); err != nil || !versionPattern.MatchString(version) || len(version) > 63 {
		return at.problem("%q is not a version such as 1.2.0 or 1.2.0-rc.1, in lower case", version)
	}
	return nil
}

func checkRange(at location, versions string) error {
	if _, err := semver.NewConstraint(versions); versions != "" && err != nil {
		return at.problem(`%q is not a range of versions such as ">= 1.2, < 2"`, versions)
	}
	return nil
}

func checkImage(at location, image string) error {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return at.problem("%q is not an image such as registry.example.com/app:1.0", image)
	}
	return nil
}

func checkLabel(at location, name string) error {
	if name == "" {
		return at.problem("is required")
	}
	if len(validation.IsDNS1123Label(name)) > 0 {
		return at.problem("%q must be at most 63 lower-case letters, digits and hyphens, with no hyphen at either end", name)
	}
	return nil
}

func (c *config) check(at location, bundles []string) error {
	problems := []error{
		checkLabel(at.field("name"), c.Name),
		checkVersion(at.field("version"), c.Version),
		checkRange(at.field("kubernetes"), c.Kubernetes),
		checkRange(at.field("upgradeFrom"), c.UpgradeFrom),
	}
	checkBundle := func(at location, name string) {
		if name != "" && !slices.Contains(bundles, name) {
			problems = append(problems, at.problem("there is no bundles/%s.yaml%s", name, problem.Suggest(name, bundles)))
		}
	}
	checkBundle(at.field("defaultBundle"), c.DefaultBundle)
	if !slices.Contains([]v1.Delivery{"", v1.DeliveryDirect, v1.DeliveryFlux}, c.Delivery) {
		problems = append(problems, at.field("delivery").problem("%q is neither Direct nor Flux", c.Delivery))
	}
	for i, namespace := range c.Namespaces {
		problems = append(problems, checkLabel(at.item("namespaces", i), namespace))
	}
	for i, s := range c.Sources {
		problems = append(problems, s.check(at.item("sources", i)))
		if indexOfSource(c.Sources, s.Name) < i {
			problems = append(problems, at.item("sources", i).problem("two sources are named %q; rename one", s.Name))
		}
	}
	for i, image := range c.Images {
		problems = append(problems, checkImage(at.item("images", i), image))
	}
	if c.Agent.Image != "" {
		problems = append(problems, checkImage(at.field("agent.image"), c.Agent.Image))
	}
	if c.Agent.Timeout.Duration < 0 {
		problems = append(problems, at.field("agent.timeout").problem("must be above zero, such as 5m"))
	}
	for i, s := range c.Samples {
		for j, name := range s.Bundles {
			checkBundle(at.item("samples", i).item("bundles", j), name)
		}
	}
	for i, ignored := range c.IgnoreDependencies {
		problems = append(problems, checkLabel(at.item("ignoreDependencies", i).field("dependsOn"), ignored.DependsOn))
	}
	return errors.Join(problems...)
}

func (s source) check(at location) error {
	problems := []error{checkLabel(at.field("name"), s.Name)}
	if err := checkSourceURL(s.Name, s.URL); err != nil {
		problems = append(problems, at.field("url").problem("%v", err))
	}
	if s.Verify != nil && (s.Name == localSource || !s.chartSource().IsOCI()) {
		problems = append(problems, at.field("verify").problem("only charts that others keep in an oci:// registry have cosign signatures; remove it"))
	}
	if s.SecretRef != nil && len(validation.IsDNS1123Subdomain(s.SecretRef.Name)) > 0 {
		problems = append(problems, at.field("secretRef.name").problem("%q is not a Secret's name", s.SecretRef.Name))
	}
	return errors.Join(problems...)
}

// checkSourceURL checks a chart source's URL. Its error never quotes the URL, which may hold a password.
func checkSourceURL(name, address string) error {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Host == "" || !slices.Contains([]string{"oci", "https", "http"}, u.Scheme):
		return errors.New("must be oci://host/path or https://host/path")
	case u.User != nil:
		return errors.New("must not hold a login, because everyone can read a Platform; use secretRef")
	case name == localSource && !strings.HasPrefix(address, "oci://"):
		return fmt.Errorf("must be oci://host/path, because the folder's charts are pushed to source %q", localSource)
	}
	return nil
}
