package v1alpha1

// Check is a gate that each cluster of a rollout must pass. Set one of object, http, job and prometheus.
//
// +kubebuilder:validation:XValidation:rule="[has(self.object), has(self.http), has(self.job), has(self.prometheus)].exists_one(x, x)",message="set exactly one of object, http, job and prometheus"
type Check struct {
	// Name tells the check apart in messages.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Object is read in the cluster. The check fails while it is absent.
	// +optional
	Object CheckedObject `json:"object,omitzero"`

	// HTTP is a GET request to a Service in the cluster, through its API server.
	// +optional
	HTTP *HTTPCheck `json:"http,omitempty"`

	// Expression is CEL that must be true. "self" is the object, or the answer's status, headers, body and json. With
	// http, the default is a status from 200 to 299.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Expression string `json:"expression,omitempty"`

	// Job names one of the platform's tests. It runs once for each move, when the cluster is ready.
	// +optional
	Job *LocalRef `json:"job,omitempty"`

	// Prometheus is a query whose result must be within bounds throughout the soak.
	// +optional
	Prometheus *PrometheusCheck `json:"prometheus,omitempty"`
}

// CheckedObject names an object in a workload cluster.
type CheckedObject struct {
	// APIVersion is the object's group and version, such as apps/v1.
	// +kubebuilder:validation:MinLength=1
	APIVersion string `json:"apiVersion"`

	// Kind is the object's kind.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`

	// Namespace is left out for a cluster-scoped object.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Name is the object's name.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// HTTPCheck is a request to a Service.
type HTTPCheck struct {
	// Service is where the request goes.
	Service ServiceRef `json:"service"`
}

// ServiceRef is an address in a workload cluster.
type ServiceRef struct {
	// Namespace is the Service's namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`

	// Name is the Service's name.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Port is the Service's port. The default is its first.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`

	// Scheme is http by default. The API server does not verify the Service's certificate.
	// +optional
	// +kubebuilder:validation:Enum=http;https
	Scheme string `json:"scheme,omitempty"`

	// Path begins with a slash, and may have a query. For Prometheus it is what comes before /api/v1.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Path string `json:"path,omitempty"`
}

// PrometheusCheck is an instant query with bounds. No data, NaN and a server that does not answer are inconclusive: the
// rollout waits.
//
// +kubebuilder:validation:XValidation:rule="[has(self.service), has(self.url), has(self.secretRef)].exists_one(x, x)",message="set exactly one of service, url and secretRef"
// +kubebuilder:validation:XValidation:rule="has(self.min) || has(self.max)",message="set min, max or both"
type PrometheusCheck struct {
	// Service is the Prometheus in each cluster.
	// +optional
	Service *ServiceRef `json:"service,omitempty"`

	// URL is a central server that needs no login.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	URL string `json:"url,omitempty"`

	// SecretRef names a Secret of type slipway.dev/endpoint, with the url of a central server and its login.
	// +optional
	SecretRef *LocalRef `json:"secretRef,omitempty"`

	// Query is PromQL. ${cluster} and ${namespace} stand for the record's, and ${elapsed} for the length of its soak so far.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Query string `json:"query"`

	// Min is the lowest value that passes.
	// +optional
	Min *float64 `json:"min,omitempty"`

	// Max is the highest value that passes.
	// +optional
	Max *float64 `json:"max,omitempty"`

	// Compare applies the bounds to the value's ratio to, or difference from, that of the clusters that have not moved yet.
	// +optional
	Compare Comparison `json:"compare,omitempty"`
}

// Comparison says how a moved cluster's value is set against that of the clusters that have not moved.
//
// +kubebuilder:validation:Enum=Ratio;Difference
type Comparison string

// The comparisons.
const (
	CompareRatio      Comparison = "Ratio"
	CompareDifference Comparison = "Difference"
)
