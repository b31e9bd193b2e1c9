package v1alpha1

import (
	"encoding/json"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Site says how the clusters of one place reach charts and images. The same platform version runs with and without one.
//
// +structType=atomic
type Site struct {
	// Mirror is a registry and perhaps a path, such as registry.site.example/mirror. An image or a chart from HOST/PATH is taken
	// from MIRROR/HOST/PATH, which is where "slipway platform import" puts it. Its login comes from the record's imagePullSecrets.
	// +optional
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?(:[0-9]+)?(/[a-z0-9]+([-._][a-z0-9]+)*)*$`
	Mirror string `json:"mirror,omitempty"`

	// ImagesOnly leaves charts to their own sources, for a mirror that Slipway itself cannot reach.
	// +optional
	ImagesOnly bool `json:"imagesOnly,omitempty"`

	// PlainHTTP takes charts from the mirror without TLS.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`

	// CA holds PEM certificates that Slipway, Flux and the agent trust, for the mirror or for a proxy that ends TLS.
	// +optional
	// +kubebuilder:validation:MaxLength=12000
	CA string `json:"ca,omitempty"`

	// Proxy is the URL of the proxy through which Flux and the agent leave the site. It may hold no login.
	// +optional
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`^https?://[^/@?#$ ]+/?$`
	Proxy string `json:"proxy,omitempty"`

	// NoProxy lists the hosts, domains and CIDRs that they reach directly, beside the cluster's own.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[-.:/*0-9A-Za-z]+$`
	NoProxy []string `json:"noProxy,omitempty"`
}

// siteKey holds a channel's site among the values of its revisions. A change to it therefore goes through the same stages as
// one to the values, and is rolled back like one.
const siteKey = "slipway.dev/site"

// WithSite returns shared values with another site, or with none.
func WithSite(values *apiextensionsv1.JSON, site *Site) *apiextensionsv1.JSON {
	decoded := decodeValues(values)
	if _, had := decoded[siteKey]; !had && site == nil {
		return values
	}
	if delete(decoded, siteKey); site != nil {
		decoded[siteKey] = site
	}
	return MergeValues(encodeValues(decoded))
}

// SiteIn returns the site among shared values, or nil.
func SiteIn(values *apiextensionsv1.JSON) *Site {
	var all map[string]json.RawMessage
	var site *Site
	if values == nil || json.Unmarshal(values.Raw, &all) != nil || json.Unmarshal(all[siteKey], &site) != nil {
		return nil
	}
	return site
}

// EffectiveSite returns the record's own site, or else the one that its channel has rolled out to it, or nil.
func (s *WorkloadClusterSpec) EffectiveSite() *Site {
	if s.Site != nil {
		return s.Site
	}
	return SiteIn(s.SharedValues())
}
