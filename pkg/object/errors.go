package object

import (
	"errors"
	"io"
	"net"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"slipway.dev/slipway/internal/base/problem"
)

// IsAbsent reports whether err says that an object does not exist, or that its kind is not served.
func IsAbsent(err error) bool {
	return apierrors.IsNotFound(err) || meta.IsNoMatchError(err)
}

// IgnoreAbsent returns nil if IsAbsent(err), and otherwise err.
func IgnoreAbsent(err error) error {
	if IsAbsent(err) {
		return nil
	}
	return err
}

// IsRefusal reports whether the server rejected an object because of its contents, so that an immediate retry is useless.
func IsRefusal(err error) bool {
	if err == nil {
		return false
	}
	// RBAC, quotas and terminating namespaces also answer Forbidden, but not because of the contents.
	denied := apierrors.IsForbidden(err) && isDenial(err)
	return denied || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		isSchemaError(err)
}

// isDenial reports whether an admission policy or a webhook rejected the request. Each chooses its own status code, so only
// the API server's wording identifies it.
func isDenial(err error) bool {
	return strings.Contains(err.Error(), "denied request") || strings.Contains(err.Error(), "denied the request")
}

// refusedError marks a refusal as bad input. errors.As still finds the server's status in it.
type refusedError struct{ cause error }

// Refusal turns an error for which IsRefusal holds into bad input. The denial of a policy or a webhook is still retried.
func Refusal(err error) error { return &refusedError{cause: err} }

func (e *refusedError) Error() string { return e.cause.Error() }

func (e *refusedError) Unwrap() []error { return []error{problem.New("%s", e.Error()), e.cause} }

// Terminal is false for the denial of an admission policy or a webhook, which can end with no change to the input.
func (e *refusedError) Terminal() bool { return !isDenial(e.cause) }

// isSchemaError reports whether server-side apply rejected an unknown field or a wrong type. That error has status 500.
func isSchemaError(err error) bool {
	return strings.Contains(err.Error(), "failed to create typed patch object")
}

// isResourceNotFound reports whether err is the 404 for a resource that is not served. An object's 404 names the object.
func isResourceNotFound(err error) bool {
	statusErr, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || !apierrors.IsNotFound(err) {
		return false
	}
	details := statusErr.Status().Details
	return apierrors.IsUnexpectedServerError(err) || details == nil || details.Name == ""
}

func isTransient(err error) bool {
	if isSchemaError(err) {
		return false
	}
	var network *net.OpError
	return apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) || errors.As(err, &network) ||
		errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}
