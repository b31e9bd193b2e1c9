package chart

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"
)

// maxRetryAfter is the longest Retry-After that a request waits out.
const maxRetryAfter = time.Minute

var defaultRetries = retry.GenericPolicy{
	Retryable: retry.DefaultPredicate, Backoff: retry.DefaultBackoff,
	MinWait: 100 * time.Millisecond, MaxWait: 2 * time.Second, MaxRetry: 2,
}

// retryPolicy is defaultRetries, but never repeats a request sooner than the server's Retry-After allows.
type retryPolicy struct{}

// Retry implements retry.Policy. A negative duration means that the request is not repeated.
func (retryPolicy) Retry(attempt int, resp *http.Response, failure error) (time.Duration, error) {
	pause, err := defaultRetries.Retry(attempt, resp, failure)
	if pause < 0 || resp == nil {
		return pause, err
	}
	asked := retryAfter(resp.Header.Get("Retry-After"))
	if asked > maxRetryAfter {
		return -1, fmt.Errorf("the server answered %s, and asks to wait %s; try again then", resp.Status, asked.Round(time.Second))
	}
	return max(pause, asked), err
}

// retryAfter reads the header's two forms, seconds and a date. It returns 0 for anything else.
func retryAfter(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32)
	return time.Duration(seconds) * time.Second
}
