package object

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"slipway.dev/slipway/internal/base/problem"
)

const (
	// requestTimeout is a little over the API server's own timeout, so that the server's more exact error arrives first.
	requestTimeout = 65 * time.Second
	// retryTimeout is how long a transient failure is retried. It is enough for an API server to restart.
	retryTimeout = 30 * time.Second
)

// Do calls request with the dynamic client for ref's kind and namespace. For up to 30 seconds it retries a transient
// failure, such as a dropped connection or a webhook that is starting. So the request must be safe to repeat.
func (c *Client) Do(ctx context.Context, ref Ref, request func(context.Context, dynamic.ResourceInterface) error) error {
	faults := slices.Concat(rest.IsValidPathSegmentName(ref.Name), rest.IsValidPathSegmentName(ref.Namespace))
	if len(faults) > 0 {
		return problem.New("the name %s; give the name alone", problem.Text(faults[0]))
	}
	return c.retry(ctx, func() error {
		resource, err := c.Resource(ref)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		err = request(ctx, resource)
		if isResourceNotFound(err) {
			c.mapper.Forget()
		}
		return err
	})
}

// Mapping returns the resource and scope of a kind. It retries as Do does, since an aggregated API answers its own discovery.
func (c *Client) Mapping(ctx context.Context, kind schema.GroupVersionKind) (mapping *meta.RESTMapping, err error) {
	err = c.retry(ctx, func() (err error) {
		mapping, err = c.mapper.Find(kind)
		return err
	})
	return mapping, err
}

func (c *Client) retry(ctx context.Context, attempt func() error) (err error) {
	shared, _ := ctx.Value(patienceKey{}).(*patience)
	if shared == nil {
		shared = &patience{limit: retryTimeout}
	}
	// failingSince is the time of the last failure of an extension, or else of the first attempt.
	failingSince, waited := time.Now(), false
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: 2 * time.Second}
	// If ctx ends, the last attempt's error says more than the context's.
	_ = backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		previous := err
		err = attempt()
		switch {
		case err == nil && waited:
			shared.renew()
			return true, nil
		case err == nil || c.ctx.Err() != nil:
			return true, nil
		case waited && errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil:
			err = previous
			return true, nil
		case IsExtensionDown(err):
			if !waited {
				Report(ctx, "trying again: %v", err)
			}
			failingSince, waited = time.Now(), true
			return shared.exhausted(), nil
		}
		return !isTransient(err) || time.Since(failingSince) > retryTimeout, nil
	})
	return err
}

// OnConflict calls readThenWrite again while it returns a Conflict error, up to 12 times in all.
func OnConflict(readThenWrite func() error) (err error) {
	// RetryOnConflict returns nil for an error that wraps a context's error, so its result is not used.
	_ = retry.RetryOnConflict(wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.6, Jitter: 0.5}, func() error {
		err = readThenWrite()
		return err
	})
	return err
}

// cancelOnCloseTransport cancels requests when their Client is closed, including those of libraries that pass no context.
type cancelOnCloseTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t *cancelOnCloseTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(req.Context())
	stop := context.AfterFunc(t.ctx, cancel)
	release := func() { stop(); cancel() }
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		release()
		return nil, err
	}
	resp.Body = &cancelOnCloseBody{ReadCloser: resp.Body, release: release}
	return resp, nil
}

func (t *cancelOnCloseTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

type cancelOnCloseBody struct {
	io.ReadCloser
	release func()
}

func (b *cancelOnCloseBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
