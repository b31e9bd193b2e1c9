package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const (
	// pingTimeout is long for a server that works, and short for a person who waits on one that does not.
	pingTimeout = 10 * time.Second
	// pingAttempts keeps one dropped connection from counting as an outage.
	pingAttempts = 3
)

// ReasonHeader says, in the answer of something that stands before an API server, why that is not reached.
const ReasonHeader = "Slipway-Reason"

// Ping returns nil if an API server is ready. For a healthy server it makes one request, to /readyz.
func Ping(ctx context.Context, cfg *rest.Config) error {
	client, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return err
	}
	server, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	attempts := 0
	backoff := wait.Backoff{Duration: 25 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: pingAttempts}
	// If ctx ends, the last attempt's error says more than the context's.
	_ = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err = getReadyz(ctx, client, server)
		attempts++
		return err == nil || attempts == pingAttempts, nil
	})
	return err
}

func getReadyz(ctx context.Context, client *http.Client, server *url.URL) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.JoinPath("readyz").String(), nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", server, networkError{err})
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // HTTP/1 reuses a connection only once the body is read.
	if resp.StatusCode == http.StatusUnauthorized {
		return apierrors.NewUnauthorized(fmt.Sprintf("%s answers %s", server, resp.Status))
	}
	if reason := resp.Header.Get(ReasonHeader); reason != "" {
		return fmt.Errorf("%s does not answer: %.200s", server, reason)
	}
	// Some proxies and roles hide /readyz; an answer of that sort still comes from a server that is up.
	if resp.StatusCode >= http.StatusInternalServerError {
		return fmt.Errorf("%s answers %s", server, resp.Status)
	}
	return nil
}

// networkError has the same text for each attempt that fails in the same way, so that a status which quotes it is written once.
type networkError struct{ cause error }

// sourceAddress matches this end of a connection, whose port is new each time.
var sourceAddress = regexp.MustCompile(`\S+:\d+->`)

func (e networkError) Error() string {
	// A load balancer with no backend closes each connection, and timing decides which of these errors that causes.
	if errors.Is(e.cause, io.EOF) || errors.Is(e.cause, syscall.ECONNRESET) || errors.Is(e.cause, syscall.EPIPE) {
		return "it closes the connection"
	}
	return sourceAddress.ReplaceAllString(e.cause.Error(), "")
}

func (e networkError) Unwrap() error { return e.cause }
