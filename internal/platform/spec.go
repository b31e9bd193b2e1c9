package platform

import (
	"reflect"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/kustomize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// FileTypes returns what each of a platform's files is decoded into, once rendered. The editors' schemas are made from
// these types, with their fields' comments and the tags required and enum.
func FileTypes() (platformYAML, bundle, migration reflect.Type) {
	return reflect.TypeFor[config](), reflect.TypeFor[bundleSpec](), reflect.TypeFor[migrationSpec]()
}

// bundleSpec is a bundle's file, once rendered.
type bundleSpec struct {
	// Namespaces are made even if no step uses them.
	Namespaces []namespaceSpec `json:"namespaces"`
	// Secrets are generated once, and never replaced.
	Secrets []secretSpec `json:"secrets"`
	// Waits wait for what something else makes.
	Waits []waitSpec `json:"waits"`
	// Releases are Helm releases.
	Releases []releaseSpec `json:"releases"`
	// Objects are steps of plain manifests.
	Objects []objectsSpec `json:"objects"`
	// Jobs run again only when their spec changes.
	Jobs []jobSpec `json:"jobs"`
	// Tests are Jobs that a rollout's checks may name.
	Tests []testSpec `json:"tests"`
}

type namespaceSpec struct {
	Name       string `json:"name" required:"true"`
	Privileged bool   `json:"privileged"`
}

// stepSpec is what every kind of step may say.
type stepSpec struct {
	// Name is a DNS label that no other step has.
	Name string `json:"name" required:"true"`
	// Namespace is made if it is missing, and gets the record's pull secrets.
	Namespace string `json:"namespace"`
	// DependsOn names the steps that must be ready first.
	DependsOn []string `json:"dependsOn"`
	// Optional turns the step off unless the record enables it.
	Optional bool `json:"optional"`
	// Bootstrap runs the step before migrations and the other steps, and before Flux is installed.
	Bootstrap bool `json:"bootstrap"`
	// RemoveFirst removes the step before the cluster's machines go.
	RemoveFirst bool `json:"removeFirst"`
	// Privileged lets the namespace run privileged pods.
	Privileged bool `json:"privileged"`
	// Timeout is 5m by default.
	Timeout *metav1.Duration `json:"timeout"`
}

type releaseSpec struct {
	stepSpec    `json:",inline"`
	releaseBody `json:",inline"`
	// Chart is the chart's name.
	Chart string `json:"chart" required:"true"`
	// Source may be left out for a chart in the folder, or if there is only one source.
	Source string `json:"source"`
	// Version is exact or a range. The default is the newest at publish.
	Version string `json:"version"`
	Digest  string `json:"digest"`
	// ReleaseName is Helm's name for the release. The default is the step's.
	ReleaseName string `json:"releaseName"`
	// ValuesFiles are files inside the chart that stand in for its values.yaml.
	ValuesFiles []string `json:"valuesFiles"`
}

// releaseBody is the part of a release that platform.yaml's releaseDefaults may fill. Its fields are HelmRelease's.
type releaseBody struct {
	Values             map[string]any                `json:"values"`
	ValuesFrom         []helmv2.ValuesReference      `json:"valuesFrom"`
	Interval           *metav1.Duration              `json:"interval"`
	MaxHistory         *int                          `json:"maxHistory"`
	Install            *helmv2.Install               `json:"install"`
	Upgrade            *helmv2.Upgrade               `json:"upgrade"`
	Test               *helmv2.Test                  `json:"test"`
	Rollback           *helmv2.Rollback              `json:"rollback"`
	Uninstall          *helmv2.Uninstall             `json:"uninstall"`
	DriftDetection     *helmv2.DriftDetection        `json:"driftDetection"`
	CommonMetadata     *helmv2.CommonMetadata        `json:"commonMetadata"`
	PostRenderers      []helmv2.PostRenderer         `json:"postRenderers"`
	PostRenderStrategy helmv2.PostRenderStrategy     `json:"postRenderStrategy"`
	WaitStrategy       *helmv2.WaitStrategy          `json:"waitStrategy"`
	HealthCheckExprs   []kustomize.CustomHealthCheck `json:"healthCheckExprs"`
	StorageNamespace   string                        `json:"storageNamespace"`
}

type objectsSpec struct {
	stepSpec  `json:",inline"`
	Manifests []unstructured.Unstructured `json:"manifests"`
	// Files are plain manifests under files/.
	Files []string `json:"files"`
	// Kustomization is a folder under files/ that has a kustomization.yaml.
	Kustomization string `json:"kustomization"`
	// Ready is a CEL expression over self. The default is kstatus.
	Ready string `json:"ready"`
}

type jobSpec struct {
	stepSpec `json:",inline"`
	// Spec is a Job's spec.
	Spec runtime.RawExtension `json:"spec" required:"true"`
}

type secretSpec struct {
	stepSpec `json:",inline"`
	// Type is random by default.
	Type SecretType `json:"type" enum:"random,rsa,ed25519"`
	// SecretName is the step's name by default.
	SecretName string `json:"secretName"`
	// Key holds the random string or the private key.
	Key string `json:"key"`
	// Length is for type random: 16 to 4096, by default 32.
	Length int `json:"length"`
	// Bits is for type rsa: 2048, 3072 (the default) or 4096.
	Bits int `json:"bits"`
}

// waitSpec waits for one of CRD, Deployment and Object or, with none of them, for its namespace.
type waitSpec struct {
	stepSpec   `json:",inline"`
	CRD        string `json:"crd"`
	Deployment string `json:"deployment"`
	Object     *struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Name       string `json:"name"`
	} `json:"object"`
	// Ready is a CEL expression over self. The default is kstatus.
	Ready string `json:"ready"`
}
