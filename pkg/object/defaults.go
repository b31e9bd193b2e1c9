package object

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes/scheme"
)

// Defaulted returns o as the server would create it, with the defaults of its schema and its webhooks. It writes nothing.
// The dry run has another name, since o's may be taken.
func (c *Client) Defaulted(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	const suffixLength = 5
	probe, name := o.DeepCopy(), o.GetName()
	// A name that is no longer than the real one is within the same limits.
	probe.SetName(name[:max(1, len(name)-suffixLength)] + rand.String(suffixLength))
	probe.SetResourceVersion(createOnlyVersion)
	return c.serverSideApply(ctx, &applyAttempt{manifest: probe}, metav1.DryRunAll)
}

// keepFilled gives the manifest of a custom resource the live value of each empty string that the server fills in. A webhook
// may fill one at random each time that it sees it, and then refuse the change.
func (c *Client) keepFilled(ctx context.Context, a *applyAttempt, owner Owner) error {
	if scheme.Scheme.Recognizes(a.manifest.GroupVersionKind()) {
		return nil
	}
	wanted, live := a.manifest.Object["spec"], a.live.Object["spec"]
	if !fill(a.manifest.DeepCopy().Object["spec"], live, live) {
		return nil
	}
	byHand := func(entry metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(entry.Manager, "kubectl") }
	if owner.KeepFilled && a.sameDigest && !slices.ContainsFunc(a.live.GetManagedFields(), byHand) {
		fill(wanted, live, live)
		return nil
	}
	switch created, err := c.Defaulted(ctx, a.manifest); {
	case err == nil:
		fill(wanted, live, created.Object["spec"])
	case !IsRefusal(err): // After a refusal the apply itself gets the server's verdict.
		return err
	}
	return nil
}

// fill replaces each empty string in wanted with live's value, if that and the value in filled are not empty. It reports whether
// it replaced any.
func fill(wanted, live, filled any) (replaced bool) {
	switch wanted := wanted.(type) {
	case map[string]any:
		liveFields, _ := live.(map[string]any)
		filledFields, _ := filled.(map[string]any)
		for key, value := range wanted {
			current, _ := liveFields[key].(string)
			if given, _ := filledFields[key].(string); value == "" && current != "" && given != "" {
				wanted[key], replaced = current, true
			} else if fill(value, liveFields[key], filledFields[key]) {
				replaced = true
			}
		}
	case []any:
		liveItems, _ := live.([]any)
		filledItems, _ := filled.([]any)
		for i := range min(len(wanted), len(liveItems), len(filledItems)) {
			replaced = fill(wanted[i], liveItems[i], filledItems[i]) || replaced
		}
	}
	return replaced
}
