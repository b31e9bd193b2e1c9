package release

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	rcommon "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// history holds one release's revisions, which are the Secrets of Helm's storage. They are listed once, and each write
// through the history keeps the list current.
type history struct {
	client *object.Client
	api    corev1client.SecretInterface
	ref    Ref

	secrets []corev1.Secret // Oldest first.
	// created counts the revisions that were added through this history.
	created int

	// These two caches have locks, because an action checks its objects concurrently.
	decodedMu   sync.Mutex
	decoded     map[string]*helmrelease.Release // By the Secret's name.
	crdFieldsMu sync.Mutex
	crdFields   map[*helmrelease.Release]map[string]sets.Set[string] // The schemaFields of each revision's CRDs, by name.
}

func readHistory(ctx context.Context, c *cluster, ref Ref) (*history, error) {
	core, err := c.core()
	if err != nil {
		return nil, err
	}
	h := &history{client: c.client, api: core.Secrets(ref.Namespace), ref: ref}
	h.crdFields = map[*helmrelease.Release]map[string]sets.Set[string]{}
	if c.existence.isAbsent(ctx, helmSecrets, ref.Namespace, ref.ReleaseName) {
		return h, nil
	}
	err = h.read(ctx)
	if err == nil && len(h.secrets) == 0 {
		c.existence.recordMiss(helmSecrets)
	}
	return h, err
}

func (h *history) read(ctx context.Context) error {
	err := h.retry(ctx, func(ctx context.Context) error {
		list, err := h.api.List(ctx, metav1.ListOptions{LabelSelector: labels.Set{"owner": "helm", "name": h.ref.ReleaseName}.String()})
		if err == nil {
			h.secrets, h.decoded = list.Items, map[string]*helmrelease.Release{}
			h.sort()
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("reading Helm's history: %w", err)
	}
	return nil
}

// retry calls send again after a transient failure, such as a dropped connection.
func (h *history) retry(ctx context.Context, send func(context.Context) error) error {
	return h.client.Do(ctx, h.secretRef(""), func(ctx context.Context, _ dynamic.ResourceInterface) error { return send(ctx) })
}

// write is like retry, but also retries a conflict. These writes carry no resourceVersion, and Helm only logs the
// failure of some, which would leave two revisions deployed.
func (h *history) write(ctx context.Context, send func(context.Context) error) error {
	return object.OnConflict(func() error { return h.retry(ctx, send) })
}

func (h *history) delete(ctx context.Context, name string) error {
	err := h.write(ctx, func(ctx context.Context) error { return h.api.Delete(ctx, name, metav1.DeleteOptions{}) })
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	logging.From(ctx).Info("deleted object", "object", h.secretRef(name))
	h.drop(name)
	return nil
}

func (h *history) secretRef(name string) object.Ref {
	return object.NewRef(gvr.Secret, h.ref.Namespace, name)
}

func (h *history) sort() {
	slices.SortFunc(h.secrets, func(a, b corev1.Secret) int { return cmp.Compare(revisionOf(&a), revisionOf(&b)) })
}

func (h *history) drop(name string) {
	h.secrets = slices.DeleteFunc(h.secrets, func(s corev1.Secret) bool { return s.Name == name })
	delete(h.decoded, name)
}

func (h *history) put(s *corev1.Secret) {
	h.drop(s.Name)
	h.secrets = append(h.secrets, *s)
	h.sort()
}

func (h *history) newest() *corev1.Secret {
	if len(h.secrets) == 0 {
		return nil
	}
	return &h.secrets[len(h.secrets)-1]
}

// last returns the newest revision, or nil when there is none.
func (h *history) last() (*helmrelease.Release, error) {
	if s := h.newest(); s != nil {
		return h.decode(s)
	}
	return nil, nil
}

// installed reports whether there is a release that has not been uninstalled.
func (h *history) installed() bool {
	return h.newest() != nil && statusOf(h.newest()) != rcommon.StatusUninstalled
}

// label returns a label's value from the newest revision that has it, because `helm rollback` may restore a revision
// from before Slipway owned the release.
func (h *history) label(key string) string {
	for _, s := range slices.Backward(h.secrets) {
		if value := s.Labels[key]; value != "" {
			return value
		}
	}
	return ""
}

// rollbackTarget returns the revision to roll back to, or 0.
func (h *history) rollbackTarget() int {
	for _, wanted := range []rcommon.Status{rcommon.StatusDeployed, rcommon.StatusSuperseded} {
		for i := len(h.secrets) - 2; i >= 0; i-- {
			if statusOf(&h.secrets[i]) == wanted {
				return revisionOf(&h.secrets[i])
			}
		}
	}
	return 0
}

// liveRevisions returns, newest first, the revisions whose objects may exist: the last deployed one and those after it.
func (h *history) liveRevisions() (revisions []*helmrelease.Release, err error) {
	for i := len(h.secrets) - 1; i >= 0 && statusOf(&h.secrets[i]) != rcommon.StatusUninstalled; i-- {
		revision, err := h.decode(&h.secrets[i])
		if err != nil {
			return nil, err
		}
		revisions = append(revisions, revision)
		if statusOf(&h.secrets[i]) == rcommon.StatusDeployed {
			break
		}
	}
	return revisions, nil
}

// failuresBegan returns when the server created the first revision after the rollbackTarget, or zero if there is none.
func (h *history) failuresBegan() time.Time {
	good := h.rollbackTarget()
	for _, s := range h.secrets {
		if revisionOf(&s) > good {
			return s.CreationTimestamp.Time
		}
	}
	return time.Time{}
}

func (h *history) decode(s *corev1.Secret) (*helmrelease.Release, error) {
	h.decodedMu.Lock()
	defer h.decodedMu.Unlock()
	if known := h.decoded[s.Name]; known != nil {
		return known, nil
	}
	revision, ok := decodeRevision(s)
	if !ok {
		return nil, fmt.Errorf("%s is not a Helm revision that can be read; restore it, or delete it to go on from the one before",
			h.secretRef(s.Name))
	}
	h.decoded[s.Name] = revision
	return revision, nil
}

func revisionOf(s *corev1.Secret) int {
	n, _ := strconv.Atoi(s.Labels["version"]) // A damaged label sorts first.
	return n
}

func wasDeployed(s corev1.Secret) bool {
	return statusOf(&s) == rcommon.StatusDeployed || statusOf(&s) == rcommon.StatusSuperseded
}

func statusOf(s *corev1.Secret) rcommon.Status { return rcommon.Status(s.Labels["status"]) }

// firstDeployed is rounded down to a second, as an object's creationTimestamp is.
func firstDeployed(revision *helmrelease.Release) time.Time {
	return revision.Info.FirstDeployed.Truncate(time.Second)
}

// writerOf returns the field manager that last wrote a revision, or "" if the server does not know.
func writerOf(s *corev1.Secret) string {
	for _, entry := range s.ManagedFields {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:release"`)) {
			return entry.Manager
		}
	}
	return ""
}

// Slipway's labels on revisions. Helm copies a revision's labels to the next, so they survive upgrades by Flux and by
// the helm CLI.
const (
	// OwnerLabel holds the ID of the record that owns the release.
	OwnerLabel = "slipway.dev/owner"
	// stepLabel tells a renamed step's release from one that was removed from the bundle.
	stepLabel = "slipway.dev/step"
	// inputLabel holds the inputDigest.
	inputLabel = "slipway.dev/input"
	// uninstallLabel holds spec.uninstall, because Remove has no spec.
	uninstallLabel = "slipway.dev/uninstall"
)

func ownerLabels(t target) map[string]string {
	return map[string]string{
		OwnerLabel: t.options.Owner.ID, stepLabel: stepLabelValue(t.Name), uninstallLabel: uninstallLabelValue(t.Release),
	}
}

// revisionLabels are the labels of a revision that was made from t.
func revisionLabels(t target) map[string]string {
	all := ownerLabels(t)
	all[inputLabel] = t.inputDigest()
	return all
}

// inputDigest covers what affects a release's manifest and is not stored in a revision. Changing it upgrades every release.
func (r Release) inputDigest() string {
	return digestOf(map[string]any{
		"chart": r.Chart.Name, "digest": r.Chart.Digest, "valuesFiles": strings.Join(r.Chart.ValuesFiles, "\n"),
		"shape": helmv2.HelmReleaseSpec{
			PostRenderers: r.Spec.PostRenderers, CommonMetadata: r.Spec.CommonMetadata, PostRenderStrategy: r.Spec.PostRenderStrategy,
		},
	})[:32]
}

// hasLabels reports whether the newest revision has all of these labels.
func (h *history) hasLabels(wanted map[string]string) bool {
	for key, value := range wanted {
		if h.newest().Labels[key] != value {
			return false
		}
	}
	return true
}

// addLabels labels the newest revision, if there is one. Flux ignores labels when it checks that it made a revision.
func (h *history) addLabels(ctx context.Context, wanted map[string]string) error {
	if h.newest() == nil || h.hasLabels(wanted) {
		return nil
	}
	patched, err := h.client.Merge(ctx, h.secretRef(h.newest().Name), map[string]any{"metadata": map[string]any{"labels": wanted}})
	if err != nil {
		return err
	}
	var secret corev1.Secret
	if err := object.Into(patched, &secret); err != nil {
		return err
	}
	h.put(&secret)
	return nil
}

func stepLabelValue(name string) string {
	if len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	return digestOf(name)[:32]
}

// uninstallLabelValue returns a value such as "300.background.nohooks".
func uninstallLabelValue(r Release) string {
	u := r.policy().GetUninstall()
	words := []string{strconv.Itoa(max(1, int(r.timeout(u.Timeout).Seconds()))), u.GetDeletionPropagation()}
	for i, set := range []bool{u.DisableHooks, u.DisableWait, u.KeepHistory} {
		if set {
			words = append(words, []string{"nohooks", "nowait", "history"}[i])
		}
	}
	return strings.Join(words, ".")
}

func parseUninstallLabel(value string) *helmv2.Uninstall {
	u := &helmv2.Uninstall{}
	for word := range strings.SplitSeq(value, ".") {
		switch word {
		case "nohooks":
			u.DisableHooks = true
		case "nowait":
			u.DisableWait = true
		case "history":
			u.KeepHistory = true
		case "background", "foreground", "orphan":
			u.DeletionPropagation = &word
		default:
			if seconds, err := strconv.Atoi(word); err == nil {
				u.Timeout = &metav1.Duration{Duration: time.Duration(seconds) * time.Second}
			}
		}
	}
	return u
}

func digestOf(value any) string {
	encoded, _ := json.Marshal(value) // Only values that came from JSON are passed.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}
