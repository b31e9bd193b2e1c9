package driver

import (
	"context"
	"fmt"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// right is a verb on a resource or, with a name, on one object.
type right struct{ verb, group, resource, name string }

func slipwayRight(verb, resource string) right {
	return right{verb: verb, group: v1.GroupVersion.Group, resource: resource}
}

func secretRight(name string) right { return right{verb: "get", resource: "secrets", name: name} }

// caller asks the admin cluster what a user may do, and remembers the answers. It is safe for concurrent use.
type caller struct {
	api authorization.AuthorizationV1Interface
	// user is nil for the Driver's own.
	user    *authenticationv1.UserInfo
	answers sync.Map
}

func (d *Driver) newCaller(user *authenticationv1.UserInfo) (*caller, error) {
	api, err := authorization.NewForConfigAndClient(d.admin.Config(), d.admin.HTTPClient())
	return &caller{api: api, user: user}, err
}

// may reports whether the user has all of the rights in a namespace or, for "", in all.
func (c *caller) may(ctx context.Context, namespace string, rights ...right) (bool, error) {
	for _, r := range rights {
		asked := authorizationv1.ResourceAttributes{Namespace: namespace, Verb: r.verb, Group: r.group, Resource: r.resource, Name: r.name}
		answer, known := c.answers.Load(asked)
		allowed, _ := answer.(bool)
		if !known {
			status, err := c.review(ctx, &asked)
			if err != nil {
				return false, fmt.Errorf("asking about the right to %s %s: %w", r.verb, r.resource, err)
			}
			allowed = status.Allowed
			c.answers.Store(asked, allowed)
		}
		if !allowed {
			return false, nil
		}
	}
	return true, nil
}

func (c *caller) review(ctx context.Context, asked *authorizationv1.ResourceAttributes) (authorizationv1.SubjectAccessReviewStatus, error) {
	if c.user == nil {
		review, err := c.api.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked},
		}, metav1.CreateOptions{})
		return review.Status, err
	}
	spec := authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: asked, User: c.user.Username, UID: c.user.UID, Groups: c.user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range c.user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	review, err := c.api.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return review.Status, err
}

// MayRun reports whether the Driver's user may work on clusters. One who may not should set RunOptions.FollowOperator.
func (d *Driver) MayRun(ctx context.Context) (bool, error) {
	self, err := d.newCaller(nil)
	if err != nil {
		return false, err
	}
	return self.may(ctx, v1.SystemNamespace, right{verb: "create", group: "coordination.k8s.io", resource: "leases"})
}

// MayPatch reports whether the Driver's user may edit one of Slipway's objects. resource is a plural, such as "rollouts".
func (d *Driver) MayPatch(ctx context.Context, resource string, key Key) (bool, error) {
	self, err := d.newCaller(nil)
	if err != nil {
		return false, err
	}
	return self.may(ctx, key.Namespace, right{verb: "patch", group: v1.GroupVersion.Group, resource: resource, name: key.Name})
}
