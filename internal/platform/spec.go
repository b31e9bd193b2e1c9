package platform

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/kustomize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// bundleSpec is a bundle's file, once rendered.
type bundleSpec struct {
	Namespaces []namespaceSpec `json:"namespaces"`
	Secrets    []secretSpec    `json:"secrets"`
	Waits      []waitSpec      `json:"waits"`
	Releases   []releaseSpec   `json:"releases"`
	Objects    []objectsSpec   `json:"objects"`
	Jobs       []jobSpec       `json:"jobs"`
}

type namespaceSpec struct {
	Name       string `json:"name"`
	Privileged bool   `json:"privileged"`
}

// stepSpec is what every kind of step may say.
type stepSpec struct {
	Name        string           `json:"name"`
	Namespace   string           `json:"namespace"`
	DependsOn   []string         `json:"dependsOn"`
	Optional    bool             `json:"optional"`
	Bootstrap   bool             `json:"bootstrap"`
	RemoveFirst bool             `json:"removeFirst"`
	Privileged  bool             `json:"privileged"`
	Timeout     *metav1.Duration `json:"timeout"`
}

type releaseSpec struct {
	stepSpec    `json:",inline"`
	releaseBody `json:",inline"`
	Chart       string   `json:"chart"`
	Source      string   `json:"source"`
	Version     string   `json:"version"`
	Digest      string   `json:"digest"`
	ReleaseName string   `json:"releaseName"`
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
	Ready string   `json:"ready"`
}

type jobSpec struct {
	stepSpec `json:",inline"`
	Spec     runtime.RawExtension `json:"spec"`
}

type secretSpec struct {
	stepSpec   `json:",inline"`
	Type       SecretType `json:"type"`
	SecretName string     `json:"secretName"`
	Key        string     `json:"key"`
	Length     int        `json:"length"`
	Bits       int        `json:"bits"`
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
	Ready string `json:"ready"`
}
