package gate

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

func (g Gate) ref() object.Ref {
	return object.Ref{APIVersion: g.Object.APIVersion, Kind: g.Object.Kind, Namespace: g.Object.Namespace, Name: g.Object.Name}
}

// checkObject returns why the expression does not hold for the object, or "". That never quotes the object.
func (g Gate) checkObject(ctx context.Context, cluster *object.Client) (failure string, _ error) {
	live, err := cluster.Get(ctx, g.ref())
	if apierrors.IsForbidden(err) {
		return err.Error(), nil
	}
	if object.IgnoreAbsent(err) != nil {
		return "", err
	}
	switch holds, state, err := g.holds(live); {
	case err != nil:
		return err.Error(), nil
	case !holds:
		return state, nil
	}
	return "", nil
}

func (g Gate) tryObject(ctx context.Context, cluster *object.Client, movesPlatform bool) (never, notYet string, err error) {
	ref := g.ref()
	kind := ref.GroupVersionKind()
	namespaced, err := cluster.Namespaced(kind)
	switch {
	case meta.IsNoMatchError(err):
		why := fmt.Sprintf("the cluster serves no kind %s in %s%s", kind.Kind, ref.APIVersion, suggestKind(cluster, kind))
		// A CRD's group always has a dot.
		if movesPlatform && strings.Contains(kind.Group, ".") && !scheme.Scheme.IsGroupRegistered(kind.Group) {
			return "", why, nil
		}
		return why, "", nil
	case err != nil:
		return "", "", err
	case namespaced && ref.Namespace == "":
		return "a " + kind.Kind + " has a namespace; set object.namespace", "", nil
	}
	live, err := cluster.Find(ctx, ref)
	if err != nil {
		return "", "", err
	}
	switch holds, state, err := g.holds(live); {
	case err != nil:
		return err.Error(), "", nil
	case !holds:
		return "", state, nil
	}
	return "", "", nil
}

func suggestKind(cluster *object.Client, kind schema.GroupVersionKind) string {
	served, err := cluster.Discovery().ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil {
		served = &metav1.APIResourceList{}
	}
	var kinds []string
	for _, resource := range served.APIResources {
		kinds = append(kinds, resource.Kind)
	}
	return problem.Suggest(kind.Kind, kinds)
}
