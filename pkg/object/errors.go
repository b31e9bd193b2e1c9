package object

import (
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	denied := apierrors.IsForbidden(err) && IsDenial(err)
	return denied || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		isSchemaError(err)
}

// IsDenial reports whether an admission policy or a webhook rejected the request. Each chooses its own status code, so only
// the API server's wording identifies it.
func IsDenial(err error) bool {
	return strings.Contains(err.Error(), "denied request") || strings.Contains(err.Error(), "denied the request")
}

// refusedError marks a refusal as bad input. errors.As still finds the server's status in it.
type refusedError struct{ cause error }

// Refusal turns an error for which IsRefusal holds into bad input. The denial of a policy or a webhook is still retried.
func Refusal(err error) error { return &refusedError{cause: err} }

func (e *refusedError) Error() string { return e.cause.Error() }

func (e *refusedError) Unwrap() []error { return []error{problem.New("%s", e.Error()), e.cause} }

// Terminal is false for the denial of an admission policy or a webhook, which can end with no change to the input.
func (e *refusedError) Terminal() bool { return !IsDenial(e.cause) }

// immutable matches the ways in which Kubernetes' own validation says that a field cannot be updated.
var immutable = regexp.MustCompile(`immutable|may not change|may not be changed|cannot change roleRef|updates to .* are forbidden`)

// ImmutableFields returns the fields that the server refused to change in an existing object.
func ImmutableFields(err error) (fields []string) {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return nil
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		// The reason follows the refused value, which could hold any text.
		reason := cause.Message
		if cause.Type == metav1.CauseTypeFieldValueInvalid {
			reason = reason[strings.LastIndex(reason, ": ")+1:]
		}
		if immutable.MatchString(reason) && !slices.Contains(fields, cause.Field) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

// ExplainRefusal names the object in an error for which IsRefusal holds. For an immutable field it also drops the server's
// text, which quotes the whole value before it gives the cause.
func ExplainRefusal(ref Ref, err error) error {
	if fields := ImmutableFields(err); len(fields) > 0 {
		return &immutableError{ref: ref, fields: fields, cause: err}
	}
	return fmt.Errorf("%s was refused: %w", ref, err)
}

type immutableError struct {
	ref    Ref
	fields []string
	cause  error
}

func (e *immutableError) Error() string {
	return fmt.Sprintf("%s: field is immutable in %s; give the object a new name, or delete it first, by hand or in a migration",
		strings.Join(e.fields, ", "), e.ref)
}

func (e *immutableError) Unwrap() error { return e.cause }

// isRemovedVersion reports whether an apply failed because managedFields name a version that the CRD lacks. It has status 500.
func isRemovedVersion(err error) bool {
	return err != nil && strings.Contains(err.Error(), "request to convert CR to an invalid group/version")
}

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

// ErrExtensionDown is for a caller that finds by other means that an aggregated API does not answer.
var ErrExtensionDown = errors.New("the server is currently unable to handle the request")

// extensionDown matches the API server's words for a webhook or an aggregated API that does not answer. The last is what
// an API server says, with status 403, until its own admission plugins have started.
var extensionDown = regexp.MustCompile(
	`failed calling webhook|conversion webhook for .* failed|error trying to reach service|not yet ready to handle request`)

// IsExtensionDown reports whether a request failed because an admission webhook, a conversion webhook or an aggregated API
// does not answer. That is usual for a while after its pod is Ready.
func IsExtensionDown(err error) bool {
	if err == nil || IsDenial(err) {
		return false
	}
	// This is the aggregator's own answer. A proxy in front of the API server has the same status, and another body.
	body, _ := apierrors.StatusCause(err, metav1.CauseTypeUnexpectedServerResponse)
	return apierrors.IsServiceUnavailable(err) && body.Message == "service unavailable" ||
		errors.Is(err, ErrExtensionDown) || extensionDown.MatchString(err.Error())
}

func isTransient(err error) bool {
	if isSchemaError(err) || isRemovedVersion(err) {
		return false
	}
	var network *net.OpError
	return apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) || errors.As(err, &network) ||
		errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}
