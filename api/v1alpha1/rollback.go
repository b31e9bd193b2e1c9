package v1alpha1

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PlatformSettings are the fields of a PlatformSelection that a rollback restores beside the version. None names a Secret,
// because the admission policy that guards Secrets does not read spec.assigned.
type PlatformSettings struct {
	// Bundle replaces spec.platform.bundle.
	// +optional
	Bundle string `json:"bundle,omitempty"`

	// Enable replaces spec.platform.enable.
	// +optional
	// +listType=atomic
	Enable []string `json:"enable,omitempty"`

	// Disable replaces spec.platform.disable.
	// +optional
	// +listType=atomic
	Disable []string `json:"disable,omitempty"`

	// Values replaces spec.platform.values.
	// +optional
	// +kubebuilder:validation:Type=object
	Values *apiextensionsv1.JSON `json:"values,omitempty"`

	// Overrides replaces spec.platform.overrides.
	// +optional
	Overrides map[string]Override `json:"overrides,omitempty"`
}

// Settings returns the selection's settings, which share its content.
func (p *PlatformSelection) Settings() PlatformSettings {
	return PlatformSettings{Bundle: p.Bundle, Enable: p.Enable, Disable: p.Disable, Values: p.Values, Overrides: p.Overrides}
}

// SetSettings replaces the selection's settings.
func (p *PlatformSelection) SetSettings(s PlatformSettings) {
	p.Bundle, p.Enable, p.Disable, p.Values, p.Overrides = s.Bundle, s.Enable, s.Disable, s.Values, s.Overrides
}

// ManualRollback says what "slipway rollback" has replaced.
type ManualRollback struct {
	// Time is when it last ran. A rollout that began earlier leaves the cluster alone.
	Time metav1.Time `json:"time"`

	// From holds the versions that it replaced, of the kinds that it changed. Cancelling it brings them back.
	// +optional
	From Versions `json:"from,omitzero"`
}

// AssignedPlatform holds settings that stand in for the written ones.
type AssignedPlatform struct {
	// To holds the settings to use.
	To PlatformSettings `json:"to"`

	// Overrides is a digest of the platform's written version and settings. To stands only while they are unchanged.
	Overrides string `json:"overrides"`
}

// AssignedTemplate holds variables that stand in for the written ones.
type AssignedTemplate struct {
	// Variables replaces spec.variables.
	// +optional
	Variables map[string]string `json:"variables,omitempty"`

	// Overrides is a digest of the template's written version and variables. Variables stands only while they are unchanged.
	Overrides string `json:"overrides"`
}

// PlatformDigest returns the value for AssignedPlatform.Overrides, or "" if the spec has neither a platform nor a channel.
func (s *WorkloadClusterSpec) PlatformDigest() string {
	if s.Platform == nil && s.Channel == nil {
		return ""
	}
	selection := cmp.Or(s.Platform, &PlatformSelection{})
	return digest(selection.VersionedRef, selection.Settings())
}

// TemplateDigest returns the value for AssignedTemplate.Overrides, or "" if the spec has no template.
func (s *WorkloadClusterSpec) TemplateDigest() string {
	if s.Template == nil {
		return ""
	}
	return digest(s.Template, AssignedTemplate{Variables: s.Variables})
}

// PlatformAssigned reports whether spec.assigned has platform settings that still stand.
func (s *WorkloadClusterSpec) PlatformAssigned() bool {
	return s.Assigned != nil && s.Assigned.Platform != nil && s.Target().Platform != nil && s.Assigned.Platform.Overrides == s.PlatformDigest()
}

// TemplateAssigned reports whether spec.assigned has variables that still stand.
func (s *WorkloadClusterSpec) TemplateAssigned() bool {
	return s.Assigned != nil && s.Assigned.Template != nil && s.Template != nil && s.Assigned.Template.Overrides == s.TemplateDigest()
}

// RolledBackFrom returns the versions that "slipway rollback" has replaced, of the kinds for which that still stands.
func (s *WorkloadClusterSpec) RolledBackFrom() (from Versions) {
	if s.Assigned == nil || s.Assigned.Manual == nil {
		return from
	}
	from.Values = s.Assigned.Manual.From.Values
	if s.PlatformVersionAssigned() {
		from.Platform = s.Assigned.Manual.From.Platform
	}
	if s.templateVersionAssigned() {
		from.Template = s.Assigned.Manual.From.Template
	}
	return from
}

// RolledBack reports whether something that "slipway rollback" assigned still stands.
func (s *WorkloadClusterSpec) RolledBack() bool {
	return s.PlatformAssigned() || s.TemplateAssigned() || s.RolledBackFrom() != Versions{}
}

// digest encodes twice, so that the order of the keys in raw JSON does not count. Values from JSON always encode.
func digest(parts ...any) string {
	var decoded any
	encoded, _ := json.Marshal(parts)
	_ = json.Unmarshal(encoded, &decoded)
	encoded, _ = json.Marshal(decoded)
	return fmt.Sprintf("%.12x", sha256.Sum256(encoded))
}
