package platform

import (
	"context"
	"errors"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// ErrNeedsCluster marks an offline render that failed after asking for something that only a cluster has. The same
// render may succeed with one.
var ErrNeedsCluster = errors.New("there was no cluster to ask, and the bundle may render once there is one")

// selectionAt is where a record holds Input.Selection.
var selectionAt = place{path: "spec.platform"}

// Input is all that a render depends on, beside the platform. Its functions are nil in an offline render.
type Input struct {
	Selection v1.PlatformSelection
	// SecretValues is Selection.ValuesFrom, read and merged. Offline it may be nil: placeholders then stand in.
	SecretValues map[string]any
	Cluster      Cluster

	// Lookup reads an object of the workload cluster or, with no name, a list. One that is absent is an empty map.
	Lookup func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error)
	// APIVersions lists what the cluster serves, as "apps/v1" and "apps/v1/Deployment". It is called only if needed.
	APIVersions func(ctx context.Context) ([]string, error)
	// Generated returns a secret step's stored data, or the new data that is about to be stored.
	Generated func(ctx context.Context, secret Secret) (map[string][]byte, error)
	// SourceSecret reads a chart source's login from the record's namespace.
	SourceSecret func(ctx context.Context, name string) (map[string][]byte, error)
}

// Cluster is what a bundle sees as .Cluster.
type Cluster struct {
	// Name, Namespace and Labels are the record's.
	Name, Namespace string
	Labels          map[string]string

	KubernetesVersion string
	// APIEndpoint is the API server's address, of which APIHost and APIPort are parts.
	APIEndpoint, APIHost, APIPort string
	PodCIDRs, ServiceCIDRs        []string
	// ImagePullSecrets names the pull secrets that are copied to the bundle's namespaces.
	ImagePullSecrets []string
}
