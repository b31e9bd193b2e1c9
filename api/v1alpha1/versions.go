package v1alpha1

import "strings"

// Versions are the three things that a rollout can move. Any may be absent.
type Versions struct {
	// Platform is a platform's name and version.
	// +optional
	Platform *VersionedRef `json:"platform,omitempty"`

	// KubernetesVersion is a version such as v1.34.3.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`

	// Template is a cluster template's name and version.
	// +optional
	Template *VersionedRef `json:"template,omitempty"`
}

// Assignment is what rollouts or "slipway rollback" have told a cluster to run. Each of its parts stands only while the
// spec still has what it overrides. So applying an old file again undoes nothing, and editing that part by hand wins.
//
// +structType=atomic
type Assignment struct {
	// Rollout is the namespace and name of the rollout that last wrote this.
	// +optional
	Rollout string `json:"rollout,omitempty"`

	// To holds the versions to run.
	// +kubebuilder:validation:XValidation:rule="!has(self.kubernetesVersion) || self.kubernetesVersion.matches('^v?[0-9]+[.][0-9]+[.][0-9]+([-+][-+.0-9A-Za-z]+)?$')",message="kubernetesVersion must be a full version, such as v1.34.3"
	To Versions `json:"to"`

	// Overrides holds the spec's versions at the time of writing. One that the spec has left is dropped, so that
	// going back to it does not revive the assignment.
	Overrides Versions `json:"overrides"`

	// Rollback marks a move back, which needs no Downgrade consent.
	// +optional
	Rollback bool `json:"rollback,omitempty"`

	// Manual is set by "slipway rollback".
	// +optional
	Manual *ManualRollback `json:"manual,omitempty"`

	// Platform holds the settings of spec.platform that "slipway rollback" has restored.
	// +optional
	Platform *AssignedPlatform `json:"platform,omitempty"`

	// Template holds the variables that "slipway rollback" has restored.
	// +optional
	Template *AssignedTemplate `json:"template,omitempty"`
}

// Written returns the versions as the user wrote them, whatever is assigned.
func (s *WorkloadClusterSpec) Written() Versions {
	v := Versions{KubernetesVersion: withV(s.KubernetesVersion), Template: s.Template.DeepCopy()}
	if s.Platform != nil {
		v.Platform = s.Platform.VersionedRef.DeepCopy()
	}
	return v
}

// Target returns the versions that the cluster should run: the written ones, under any assignment that still stands.
func (s *WorkloadClusterSpec) Target() Versions {
	v, a := s.Written(), s.Assigned
	if a == nil {
		return v
	}
	if a.To.Platform != nil && same(v.Platform, a.Overrides.Platform) {
		v.Platform = a.To.Platform.DeepCopy()
	}
	if a.To.Template != nil && same(v.Template, a.Overrides.Template) {
		v.Template = a.To.Template.DeepCopy()
	}
	if a.To.KubernetesVersion != "" && v.KubernetesVersion != "" && v.KubernetesVersion == withV(a.Overrides.KubernetesVersion) {
		v.KubernetesVersion = withV(a.To.KubernetesVersion)
	}
	return v
}

// Effective returns a copy of the record whose spec has what is assigned in place of what is written.
func (c *WorkloadCluster) Effective() *WorkloadCluster {
	out, target := c.DeepCopy(), c.Spec.Target()
	out.Spec.KubernetesVersion, out.Spec.Template = target.KubernetesVersion, target.Template
	if target.Platform != nil {
		out.Spec.Platform.VersionedRef = *target.Platform
	}
	if c.Spec.PlatformAssigned() {
		out.Spec.Platform.SetSettings(out.Spec.Assigned.Platform.To)
	}
	if c.Spec.TemplateAssigned() {
		out.Spec.Variables = out.Spec.Assigned.Template.Variables
	}
	return out
}

func same(a, b *VersionedRef) bool { return a != nil && b != nil && *a == *b }

func withV(version string) string {
	if version == "" {
		return ""
	}
	return "v" + strings.TrimPrefix(version, "v")
}

// Describe returns a phrase such as "platform base 1.2.0, Kubernetes v1.34.3".
func (v Versions) Describe() string {
	var parts []string
	if v.Platform != nil {
		parts = append(parts, "platform "+v.Platform.String())
	}
	if v.KubernetesVersion != "" {
		parts = append(parts, "Kubernetes "+withV(v.KubernetesVersion))
	}
	if v.Template != nil {
		parts = append(parts, "template "+v.Template.String())
	}
	return strings.Join(parts, ", ")
}
