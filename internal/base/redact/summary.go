package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/kubernetes/scheme"
)

// phrases are the parts of messages from Slipway, Helm, Flux and Kubernetes that name a kind of failure or wait. Summary
// keeps them, and drops any text that is not listed here or matched by a pattern below.
var phrases = []string{
	// Helm's actions.
	"install failed", "upgrade failed", "test failed", "rollback failed", "uninstall failed", "repair failed", "was interrupted",
	"Helm install succeeded", "Helm upgrade succeeded", "Helm test succeeded", "Helm rollback succeeded", "Helm uninstall succeeded",
	"failed pre-install", "failed post-install", "pre-upgrade hooks failed", "post-upgrade hooks failed",
	"pre-delete", "post-delete", "pre-rollback", "post-rollback", "failed under Flux", "interrupted under Flux", "lost Flux",
	"in sync", "taken on as it is", "cleared a stale pending state", "repaired drift in", "left drift in", "repairing drift",
	"is something else changing it", "another Helm operation is in progress", "cannot be imported into the current release",
	// Rendering.
	"execution error", "YAML parse error", "parse error", "nil pointer evaluating", "wrong type for value", "chart requires kubeVersion",
	"values don't meet the specifications of the schema", "error while running post render", "valuesFrom: no key",
	"make it in an earlier step, or mark it optional", "there was no cluster to ask, and the bundle may render once there is one",
	// The API server.
	"was refused", "is invalid", "Invalid value", "Required value", "Unsupported value", "Duplicate value", "Too long", "field is immutable",
	"give the object a new name, or delete it first, by hand or in a migration", "is over the limit of 1 MiB for Helm's Secret",
	"field not declared in schema", "unknown field", "failed to create typed patch object", "denied the request", "denied request",
	"failed calling webhook", "conversion webhook", "currently unable to handle the request", "not yet ready to handle request",
	"is forbidden", "exceeded quota", "violates PodSecurity", "already exists", "not found", "no matches for kind",
	"install its CRD first", "install its CRD in a step that this one depends on", "is being deleted", "Unauthorized",
	"connection refused", "no such host", "i/o timeout", "context deadline exceeded", "context canceled",
	// Waits.
	"timed out waiting for", "stopped waiting for", "does not exist yet", "still exists", "held by finalizer", "its kind is not served yet",
	"not seen yet", "cannot watch it", "has not ended", "in progress", "is false", "not ready", "Progress deadline exceeded",
	"Job has reached the specified backoff limit", "Flux has not acted on it yet", "Running 'install' action", "Running 'upgrade' action",
	"the repository now serves", "Forbidden",
	// Providers.
	"quota is exceeded", "quota", "Quota", "QuotaExceeded", "VcpuLimitExceeded", "InsufficientInstanceCapacity", "capacity",
	"AccessDenied", "UnauthorizedOperation", "AuthFailure", "AuthorizationFailed", "InvalidAMIID", "permission denied",
	// Pods.
	"Unschedulable", "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CrashLoopBackOff", "CreateContainerConfigError",
	"CreateContainerError", "RunContainerError", "OOMKilled",
	"failed quota", "Insufficient cpu", "Insufficient memory", "didn't match Pod's node affinity/selector", "had untolerated taint",
	"unbound immediate PersistentVolumeClaims", "no persistent volumes available", "FailedMount", "FailedAttachVolume",
	"FailedCreatePodSandBox", "Error syncing load balancer",
}

var (
	// objectPattern matches `Kind namespace/name`, `Kind/namespace/name` and `Kind.group "name"`.
	objectPattern   = regexp.MustCompile(`^([A-Z][A-Za-z0-9]+|release|pod)(?:\.[a-z0-9.]+)?(?:[ /]([a-z0-9](?:[-./:\w]*\w)?)| "([^"\s]+)")`)
	kindPattern     = regexp.MustCompile(`\b(?:[A-Z]|release |pod )`)
	templatePattern = regexp.MustCompile(`([-./\w]*templates/[-./\w]*\w)(:\d+)?`)
	fieldPattern    = regexp.MustCompile(`\b((?:metadata|spec|data|stringData)(?:\.[-\w]+|\[[^\]\s]*\])*): `)
	indexPattern    = regexp.MustCompile(`\[\d+\]`)
	countPattern    = regexp.MustCompile(`\b(?:Replicas|Available|Ready|Updated|Current): \d+/\d+`)
)

// knownKinds are Kubernetes' kinds and those that Slipway's messages name.
var knownKinds = sync.OnceValue(func() map[string]bool {
	kinds := map[string]bool{
		"release": true, "pod": true, "CustomResourceDefinition": true, "APIService": true,
		"HelmRelease": true, "HelmChart": true, "HelmRepository": true,
	}
	for kind := range scheme.Scheme.AllKnownTypes() {
		kinds[kind.Kind] = true
	}
	return kinds
})

// fragment is the public form of a part of a text.
type fragment struct {
	start, end int
	text       string
}

// Summary reduces a text that may quote a secret to the objects, templates, fields and kinds of failure that it names. It
// returns "" if there are none.
func (w *Words) Summary(text string) string {
	found := w.objectsIn(text)
	for _, phrase := range phrases {
		for i := indexWhole(text, phrase, 0); i >= 0; i = indexWhole(text, phrase, i+1) {
			found = append(found, fragment{i, i + len(phrase), phrase})
		}
	}
	for _, m := range templatePattern.FindAllStringSubmatchIndex(text, -1) {
		if w.Public(text[m[2]:m[3]]) {
			found = append(found, fragment{m[0], m[1], text[m[0]:m[1]]})
		}
	}
	for _, m := range fieldPattern.FindAllStringSubmatchIndex(text, -1) {
		found = append(found, fragment{m[2], m[3], w.Field(text[m[2]:m[3]])})
	}
	for _, m := range countPattern.FindAllStringIndex(text, -1) {
		found = append(found, fragment{m[0], m[1], "not ready"})
	}
	slices.SortStableFunc(found, func(a, b fragment) int { return cmp.Or(a.start-b.start, b.end-a.end) })

	var summary strings.Builder
	end, seen := 0, map[string]bool{}
	for _, f := range found {
		if f.start < end || seen[f.text] {
			continue
		}
		between := text[end:f.start]
		switch {
		case summary.Len() == 0:
		case between == " " || between == ", " || between == "; ":
			summary.WriteString(between)
		default:
			summary.WriteString(": ")
		}
		summary.WriteString(f.text)
		end, seen[f.text] = f.end, true
	}
	return summary.String()
}

func (w *Words) objectsIn(text string) (found []fragment) {
	for _, at := range kindPattern.FindAllStringIndex(text, -1) {
		m := objectPattern.FindStringSubmatch(text[at[0]:])
		if m == nil || !knownKinds()[m[1]] && !w.contains("kind: "+m[1]) {
			continue
		}
		// A kind that is followed by a plain word is more often prose, as in "Job has reached".
		if m[3] != "" || strings.ContainsAny(m[2], "/-.") || m[1] == "Namespace" {
			found = append(found, fragment{at[0], at[0] + len(m[0]), m[1] + " " + w.Name(m[2]+m[3])})
		}
	}
	return found
}

// Field masks the keys of a field's path that are not public.
func (w *Words) Field(path string) string {
	return w.Name(strings.NewReplacer("[", ".", "]", "").Replace(indexPattern.ReplaceAllString(path, "")))
}
