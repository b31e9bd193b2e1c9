package simulated

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured/unstructuredscheme"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
)

// clusterScoped lists the kinds that have no namespace, since the scheme does not record that.
const clusterScoped = `CertificateSigningRequest ClusterRole ClusterRoleBinding ComponentStatus CSIDriver CSINode DeviceClass
FlowSchema IngressClass IPAddress MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node
PersistentVolume PriorityClass PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy
ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass`

// kind is one resource that is served.
type kind struct {
	schema.GroupVersionKind
	resource   schema.GroupResource
	namespaced bool
	fields     *managedfields.FieldManager
}

// catalog is what all clusters share. It serves every stable kind, so that discovery costs a client about what a real
// server's does.
type catalog struct {
	// kinds are by path, such as apis/apps/v1/deployments.
	kinds map[string]*kind
	// documents are the fixed answers, by path.
	documents map[string][]byte
}

func newCatalog() (*catalog, error) {
	c := &catalog{kinds: map[string]*kind{}, documents: map[string][]byte{"readyz": []byte("ok")}}
	types := applyconfigurations.NewTypeConverter(scheme.Scheme)
	verbs := []string{"create", "delete", "get", "list", "patch", "update", "watch"}
	documents := map[string]any{"version": version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.3"}}
	groups := map[string][]apidiscoveryv2.APIGroupDiscovery{}
	for _, gv := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		// Each group has one version here, and that of autoscaling is v2.
		if gv.Version != cmp.Or(map[string]string{"autoscaling": "v2"}[gv.Group], "v1") {
			continue
		}
		root := "apis"
		if gv.Group == "" {
			root = "api"
		}
		aggregated := apidiscoveryv2.APIVersionDiscovery{Version: gv.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent}
		plain := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: gv.String()}
		known := scheme.Scheme.KnownTypes(gv)
		for _, name := range slices.Sorted(maps.Keys(known)) {
			if known[name+"List"] == nil || name == "APIGroup" {
				continue
			}
			gvk := gv.WithKind(name)
			plural, singular := meta.UnsafeGuessKindToResource(gvk) // The guess is right for every built-in kind.
			fields, err := managedfields.NewDefaultFieldManager(types, oneVersion{scheme.Scheme},
				unstructuredscheme.NewUnstructuredDefaulter(), unstructuredscheme.NewUnstructuredCreator(), gvk, gv, "", nil)
			if err != nil {
				return nil, err
			}
			k := &kind{GroupVersionKind: gvk, resource: plural.GroupResource(), fields: fields}
			k.namespaced = !slices.Contains(strings.Fields(clusterScoped), name)
			c.kinds[path.Join(root, gv.String(), plural.Resource)] = k
			scope := apidiscoveryv2.ScopeCluster
			if k.namespaced {
				scope = apidiscoveryv2.ScopeNamespace
			}
			aggregated.Resources = append(aggregated.Resources, apidiscoveryv2.APIResourceDiscovery{
				Resource: plural.Resource, SingularResource: singular.Resource,
				ResponseKind: new(metav1.GroupVersionKind(gvk)), Scope: scope, Verbs: verbs,
			})
			plain.APIResources = append(plain.APIResources, metav1.APIResource{
				Name: plural.Resource, SingularName: singular.Resource, Kind: name, Namespaced: k.namespaced, Verbs: verbs,
			})
		}
		if len(plain.APIResources) > 0 {
			documents[path.Join(root, gv.String())] = plain
			groups[root] = append(groups[root], apidiscoveryv2.APIGroupDiscovery{
				ObjectMeta: metav1.ObjectMeta{Name: gv.Group}, Versions: []apidiscoveryv2.APIVersionDiscovery{aggregated},
			})
		}
	}
	for root, items := range groups {
		documents[root] = apidiscoveryv2.APIGroupDiscoveryList{
			TypeMeta: metav1.TypeMeta{APIVersion: "apidiscovery.k8s.io/v2", Kind: "APIGroupDiscoveryList"}, Items: items,
		}
	}
	for at, document := range documents {
		var err error
		c.documents[at], err = json.Marshal(document)
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// serveDocument reports whether the request was for a fixed answer. Groups are listed only in the aggregated form.
func (c *catalog) serveDocument(w http.ResponseWriter, r *http.Request) bool {
	at := r.PathValue("path")
	document := c.documents[at]
	if document == nil {
		return false
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if at == "api" || at == "apis" {
		w.Header().Set("Content-Type", discovery.AcceptV2)
	}
	_, _ = w.Write(document)
	return true
}

// oneVersion converts nothing, as each kind is served in one version.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}
