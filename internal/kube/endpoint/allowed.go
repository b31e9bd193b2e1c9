package endpoint

import (
	"context"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// The chart's value allowedAddresses is stored in this ConfigMap, so that the operator and the command line obey one list.
const (
	allowedName = "slipway-allowed-addresses"
	allowedKey  = "addresses.yaml"
)

// allowed is one entry of the list.
type allowed struct {
	// URL allows its own path, and those below it.
	URL string `json:"url"`
	// Namespaces may use it. With none, all may.
	Namespaces []string `json:"namespaces"`
}

// CheckAllowed returns a problem unless a namespace may reach an address. Slipway's own may reach any.
func CheckAllowed(ctx context.Context, admin *object.Client, namespace string, address *url.URL) error {
	if namespace == v1.SystemNamespace {
		return nil
	}
	return CheckListed(ctx, admin, namespace, address)
}

// CheckListed returns a problem unless the list has an address for a namespace, even for Slipway's own.
func CheckListed(ctx context.Context, admin *object.Client, namespace string, address *url.URL) error {
	var stored corev1.ConfigMap
	if err := admin.GetInto(ctx, object.NewRef(gvr.ConfigMap, v1.SystemNamespace, allowedName), &stored); object.IgnoreAbsent(err) != nil {
		return err
	}
	var list []allowed
	if err := yaml.UnmarshalStrict([]byte(stored.Data[allowedKey]), &list); err != nil {
		return problem.New("%s in ConfigMap %s/%s must be a list of url and namespaces: %v", allowedKey, v1.SystemNamespace, allowedName, err)
	}
	if !slices.ContainsFunc(list, func(a allowed) bool { return a.covers(namespace, address) }) {
		return problem.New("namespace %s may not reach this address at %s://%s; an administrator can add it to the chart's allowedAddresses",
			namespace, address.Scheme, address.Host)
	}
	return nil
}

func (a allowed) covers(namespace string, address *url.URL) bool {
	prefix, err := Parse(a.URL)
	return err == nil && (len(a.Namespaces) == 0 || slices.Contains(a.Namespaces, namespace)) &&
		prefix.Scheme == address.Scheme && strings.EqualFold(prefix.Host, address.Host) &&
		strings.HasPrefix(address.EscapedPath()+"/", strings.TrimSuffix(prefix.EscapedPath(), "/")+"/")
}
