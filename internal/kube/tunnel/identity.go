package tunnel

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
)

// The keys of the Secret that an Agent has in its own cluster. The manifest sets only the first two.
const (
	joinTokenKey = "join"
	joinURLKey   = "joinURL"
	tokenKey     = "token"
	// nextKey holds a token that the Gateway may or may not have taken yet.
	nextKey    = "next"
	rotatedKey = "rotated"
	// formerKey holds its earlier tokens, the latest first. The Gateway takes none of them, unless its admin cluster has been restored
	// from a backup of that time.
	formerKey = "former"
)

// maxFormerTokens is how many rotations old a backup may be.
const maxFormerTokens = 100

// identity is an Agent's token. It is read anew for each use, because two pods share it during an upgrade.
type identity struct {
	secrets  core.SecretInterface
	gateway  *http.Client
	url      string
	rotation time.Duration
}

func identityURL(gateway string, record Key) string { return gateway + identityPath + record.String() }

// use calls request with the Agent's token. If the Gateway refuses that, the Agent asks it to take a new one.
func (i identity) use(ctx context.Context, request func(token string) error) error {
	secret, err := i.secrets.Get(ctx, Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading its token: %w", err)
	}
	if err = request(string(secret.Data[tokenKey])); !errors.Is(err, errRefused) {
		return err
	}
	if secret, err = i.replace(ctx, secret); err != nil {
		return err
	}
	return request(string(secret.Data[tokenKey]))
}

// keepRotating replaces the token whenever it is due, or a new manifest has been applied, until ctx ends.
func (i identity) keepRotating(ctx context.Context, log *slog.Logger) {
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		secret, err := i.secrets.Get(request, Name, metav1.GetOptions{})
		rotated, _ := time.Parse(time.RFC3339, string(secret.Data[rotatedKey]))
		if err == nil && (time.Since(rotated).Abs() >= i.rotation || len(secret.Data[joinTokenKey]) > 0) {
			_, err = i.replace(request, secret)
		}
		if err != nil && ctx.Err() == nil {
			log.Warn("could not rotate the token", "error", err)
		}
	}, min(i.rotation/10, time.Minute), 0.5, true)
}

// replace has the Gateway take a new token on the strength of those that the Agent has. It stores the new one first, so that the
// Agent has a token that works whenever it is killed.
func (i identity) replace(ctx context.Context, secret *corev1.Secret) (_ *corev1.Secret, err error) {
	// The pod of a newer manifest needs that token, and this one must neither send it elsewhere nor delete it.
	if joinURL := string(secret.Data[joinURLKey]); len(secret.Data[joinTokenKey]) > 0 && joinURL != i.url {
		return nil, fmt.Errorf("its join token is for %s, and not for %s", joinURL, i.url)
	}
	if len(secret.Data[nextKey]) == 0 {
		secret.Data = maps.Collect(maps.All(secret.Data)) // It may be nil.
		secret.Data[nextKey] = []byte(rand.Text())
		if secret, err = i.secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
			return nil, fmt.Errorf("storing a new token: %w", err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, i.url, nil)
	if err != nil {
		return nil, err
	}
	own := strings.Fields(string(secret.Data[tokenKey]) + " " + string(secret.Data[formerKey]))
	request.Header = withBearer(strings.Join(append(strings.Fields(string(secret.Data[joinTokenKey])), own...), " "))
	request.Header.Set(nextHeader, string(secret.Data[nextKey]))
	answer, err := i.gateway.Do(request)
	if err != nil {
		return nil, err
	}
	_ = answer.Body.Close()
	switch {
	case answer.StatusCode == http.StatusUnauthorized:
		return nil, errRefused
	case answer.StatusCode != http.StatusOK || answer.Header.Get(nextHeader) != string(digestOf(string(secret.Data[nextKey]))):
		// Something else, such as a captive portal, may answer 200. The old token must then stay.
		return nil, fmt.Errorf("%s answers %s, and has not taken the new token", i.url, answer.Status)
	}
	secret.Data[tokenKey], secret.Data[rotatedKey] = secret.Data[nextKey], []byte(time.Now().UTC().Format(time.RFC3339))
	secret.Data[formerKey] = []byte(strings.Join(own[:min(len(own), maxFormerTokens)], " "))
	delete(secret.Data, nextKey)
	delete(secret.Data, joinTokenKey)
	if secret, err = i.secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
		return nil, fmt.Errorf("storing a new token: %w", err)
	}
	return secret, nil
}
