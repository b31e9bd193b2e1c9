package object

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"
)

// Username asks the API server who the Client's user is. It returns "" if the server does not say.
func (c *Client) Username(ctx context.Context) string {
	api, err := authentication.NewForConfig(c.Config())
	if err != nil {
		return ""
	}
	review, err := api.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}
