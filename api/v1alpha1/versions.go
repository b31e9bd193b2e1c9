package v1alpha1

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Versions are the things that a rollout can move. Any may be absent.
//
// +kubebuilder:validation:XValidation:rule="!has(self.platform) || has(self.platform.name) && has(self.platform.version)",message="platform needs a name and a version"
// +kubebuilder:validation:XValidation:rule="!has(self.template) || has(self.template.name) && has(self.template.version)",message="template needs a name and a version"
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

	// Values are platform values. Those of a channel go under a record's own, and those of any other rollout over them.
	// +optional
	// +kubebuilder:validation:Type=object
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
}

// Assignment is what a channel, rollouts or "slipway rollback" have told a cluster to run. Each of its parts stands only while the
// spec still has what it overrides. So applying an old file again undoes nothing, and editing that part by hand wins.
//
// +structType=atomic
type Assignment struct {
	// Rollout is the namespace and name of the rollout that last wrote this.
	// +optional
	Rollout string `json:"rollout,omitempty"`

	// Channel is the namespace and name of the channel that the record followed when this was written. To then also holds
	// the versions that the record leaves out.
	// +optional
	Channel string `json:"channel,omitempty"`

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

// Written returns the versions as the user wrote them, whatever is assigned. It lacks those that are left to a channel.
func (s *WorkloadClusterSpec) Written() Versions {
	v := Versions{KubernetesVersion: withV(s.KubernetesVersion)}
	if s.Template != nil && s.Template.Version != "" {
		v.Template = s.Template.DeepCopy()
	}
	if s.Platform != nil && s.Platform.Version != "" {
		v.Platform = s.Platform.VersionedRef.DeepCopy()
	}
	return v
}

// Target returns the versions that the cluster should run: the written ones, under any assignment that still stands.
// Its Values are only the assigned ones.
func (s *WorkloadClusterSpec) Target() Versions {
	v, a := s.Written(), s.Assigned
	if a == nil {
		return v
	}
	if s.PlatformVersionAssigned() {
		v.Platform = a.To.Platform.DeepCopy()
	}
	if s.templateVersionAssigned() {
		v.Template = a.To.Template.DeepCopy()
	}
	hasKubernetes := v.KubernetesVersion != "" || s.onChannel() && s.Template != nil
	if a.To.KubernetesVersion != "" && hasKubernetes && v.KubernetesVersion == withV(a.Overrides.KubernetesVersion) {
		v.KubernetesVersion = withV(a.To.KubernetesVersion)
	}
	switch {
	case a.To.Values == nil || v.Platform == nil:
	case s.onChannel():
		v.Values = a.To.Values.DeepCopy()
	case s.Channel == nil && a.Channel == "":
		v.Values = encodeValues(standingValues(decodeValues(a.To.Values), decodeValues(a.Overrides.Values), s.writtenValues()))
	}
	return v
}

func (s *WorkloadClusterSpec) onChannel() bool {
	return s.Channel != nil && s.Assigned != nil && s.Assigned.Channel != ""
}

// PlatformVersionAssigned reports whether spec.assigned has a platform version that still stands.
func (s *WorkloadClusterSpec) PlatformVersionAssigned() bool {
	return s.Assigned != nil && s.Assigned.To.Platform != nil && s.stands(s.Written().Platform, s.Assigned.Overrides.Platform)
}

func (s *WorkloadClusterSpec) templateVersionAssigned() bool {
	a, written := s.Assigned, s.Written().Template
	return a != nil && a.To.Template != nil && s.Template != nil && s.stands(written, a.Overrides.Template) &&
		(written != nil || a.To.Template.Name == s.Template.Name)
}

// stands reports whether the record has the version that an assignment overrides, or still leaves it to a channel.
func (s *WorkloadClusterSpec) stands(written, overrides *VersionedRef) bool {
	return same(written, overrides) || written == nil && overrides == nil && s.onChannel()
}

// SharedValues returns the values that the record has from its channel, or nil. Its site is among them.
func (s *WorkloadClusterSpec) SharedValues() *apiextensionsv1.JSON {
	if !s.onChannel() {
		return nil
	}
	return s.Assigned.To.Values
}

// Overridden returns a sentence that says where the cluster is told to run something other than the record says, or "".
func (s *WorkloadClusterSpec) Overridden() string {
	written, target := s.Written(), s.Target()
	if written.Platform == nil || same(written.Platform, target.Platform) {
		written.Platform, target.Platform = nil, nil
	}
	if written.Template == nil || same(written.Template, target.Template) {
		written.Template, target.Template = nil, nil
	}
	if written.KubernetesVersion == "" || written.KubernetesVersion == target.KubernetesVersion {
		written.KubernetesVersion, target.KubernetesVersion = "", ""
	}
	if s.Channel != nil {
		target.Values = nil
	}
	if target == (Versions{}) {
		return ""
	}
	by := "a rollout"
	if s.RolledBackFrom() != (Versions{}) {
		by = "a rollback"
	} else if s.Assigned.Rollout != "" {
		by = "rollout " + s.Assigned.Rollout
	}
	if written == (Versions{}) {
		return fmt.Sprintf("%s has set %s over the record's own", by, target.Describe())
	}
	return fmt.Sprintf("the record says %s, but %s has assigned %s", written.Describe(), by, target.Describe())
}

// Effective returns a copy of the record whose spec has what is assigned in place of what is written. SharedValues stay
// apart, because they go under valuesFrom.
func (c *WorkloadCluster) Effective() *WorkloadCluster {
	out, target := c.DeepCopy(), c.Spec.Target()
	out.Spec.KubernetesVersion, out.Spec.Template = target.KubernetesVersion, cmp.Or(target.Template, out.Spec.Template)
	if c.Spec.TemplateAssigned() {
		out.Spec.Variables = out.Spec.Assigned.Template.Variables
	}
	if target.Platform == nil {
		return out
	}
	selection := cmp.Or(out.Spec.Platform, &PlatformSelection{})
	out.Spec.Platform, selection.VersionedRef = selection, *target.Platform
	if c.Spec.PlatformAssigned() {
		selection.SetSettings(out.Spec.Assigned.Platform.To)
	}
	if target.Values != nil && c.Spec.Channel == nil {
		selection.Values = MergeValues(selection.Values, target.Values)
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
	if keys := slices.Sorted(maps.Keys(decodeValues(WithSite(v.Values, nil)))); len(keys) > 3 {
		parts = append(parts, fmt.Sprintf("values for %s and %d more", strings.Join(keys[:2], ", "), len(keys)-2))
	} else if len(keys) > 0 {
		parts = append(parts, "values for "+strings.Join(keys, ", "))
	}
	if site := SiteIn(v.Values); site != nil {
		parts = append(parts, strings.TrimSpace("site "+cmp.Or(site.Mirror, site.Proxy)))
	}
	return strings.Join(parts, ", ")
}
