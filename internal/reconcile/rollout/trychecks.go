package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// Connect returns the configuration of a record's cluster.
type Connect func(context.Context, Key) (*rest.Config, error)

// tryChecks evaluates the rollout's checks on the first cluster that would move. A check that can never hold is a blocker.
// One that does not hold yet is a warning, because the move may be what makes it hold.
func (p *Plan) tryChecks(ctx context.Context, connect Connect, checks []check) {
	first := slices.IndexFunc(p.Clusters, func(c Cluster) bool { return c.Stage != NoStage && p.Deferred[c.Key()] == "" })
	if first < 0 || len(checks) == 0 {
		return
	}
	c := &p.Clusters[first]
	untried := func(err error) {
		p.Warnings = append(p.Warnings, fmt.Sprintf("the checks were not tried on %s: %v", c.Key(), err))
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client, err := connect.client(ctx, c.Key())
	if err != nil {
		untried(err)
		return
	}
	defer client.Close()
	for _, check := range checks {
		never, notYet, err := check.try(ctx, client, c.To.Platform != nil)
		switch about := fmt.Sprintf("check %s on %s in %s", check.name, check.ref, c.Key()); {
		case err != nil:
			untried(err)
			return
		case never != "":
			p.Blockers = append(p.Blockers, about+" cannot hold: "+never)
		case notYet != "":
			p.Warnings = append(p.Warnings, about+" does not hold before the move: "+notYet)
		}
	}
}

// client returns a client that is closed when ctx ends. Discovery takes no context, so only Close can interrupt it.
func (connect Connect) client(ctx context.Context, key Key) (*object.Client, error) {
	config, err := connect(ctx, key)
	if err != nil {
		return nil, err
	}
	client, err := object.NewClient(config)
	if err == nil {
		context.AfterFunc(ctx, client.Close)
	}
	return client, err
}

// try says why a check can never hold, or why it does not hold yet. movesPlatform says that the move may add CRDs.
func (c check) try(ctx context.Context, client *object.Client, movesPlatform bool) (never, notYet string, err error) {
	kind := c.ref.GroupVersionKind()
	namespaced, err := client.Namespaced(kind)
	switch {
	case meta.IsNoMatchError(err):
		why := fmt.Sprintf("the cluster serves no kind %s in %s%s", kind.Kind, c.ref.APIVersion, suggestKind(client, kind))
		// A CRD's group always has a dot.
		if movesPlatform && strings.Contains(kind.Group, ".") && !scheme.Scheme.IsGroupRegistered(kind.Group) {
			return "", why, nil
		}
		return why, "", nil
	case err != nil:
		return "", "", err
	case namespaced && c.ref.Namespace == "":
		return "a " + kind.Kind + " has a namespace; set object.namespace", "", nil
	}
	live, err := client.Find(ctx, c.ref)
	if err != nil {
		return "", "", err
	}
	switch holds, state, err := c.holds(live); {
	case err != nil:
		return err.Error(), "", nil
	case !holds:
		return "", state, nil
	}
	return "", "", nil
}

func suggestKind(client *object.Client, kind schema.GroupVersionKind) string {
	served, err := client.Discovery().ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil {
		served = &metav1.APIResourceList{}
	}
	var kinds []string
	for _, resource := range served.APIResources {
		kinds = append(kinds, resource.Kind)
	}
	return problem.Suggest(kind.Kind, kinds)
}
