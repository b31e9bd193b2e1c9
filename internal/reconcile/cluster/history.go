package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/drift"
	"slipway.dev/slipway/internal/base/managed"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/reconcile/history"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// historyWriter adds one run to the record's history. A failure to write it never stops the run, since the next run adds
// the changes that this one could not.
type historyWriter struct {
	scope *scope
	// store is nil until the first update.
	store *statestore.Store[history.History]
	// secrets are the revisions that the run applies. begun says that they and the record's changes have been added.
	secrets []v1.SecretStatus
	begun   bool
}

// begin adds the changes that the run applies, unless it has done so. The other methods add them too.
func (w *historyWriter) begin(ctx context.Context) {
	if !w.begun {
		w.update(ctx, func(*history.History, time.Time) {})
		w.begun = true
	}
}

// end adds the drift that the run corrected. It also adds the outcome, which may have changed since addOutcome.
func (w *historyWriter) end(ctx context.Context, checked bool) {
	s := w.scope
	w.addOutcome(ctx, s.stored.latest(), checked)
	if corrected := slices.DeleteFunc(s.drift.Findings(), func(f drift.Finding) bool { return !f.Corrected }); len(corrected) > 0 {
		self := history.Actor{By: s.admin.Username(ctx)}
		self.Verified = self.By != ""
		w.update(ctx, func(h *history.History, now time.Time) { h.AddDrift(now, self, describeDrift(corrected)) })
	}
}

// addOutcome adds the consents that the run used, and the outcome in a record's status.
func (w *historyWriter) addOutcome(ctx context.Context, record *v1.WorkloadCluster, checked bool) {
	s := w.scope
	w.update(ctx, func(h *history.History, now time.Time) {
		if checked {
			for _, use := range describeConsents(s) {
				h.AddConsent(now, use)
			}
		}
		ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady)
		switch {
		case ready == nil, record.Status.ObservedGeneration != record.Generation, ready.Reason == v1.ReasonProgressing:
		case record.HasFailed() && record.Status.Failure != nil:
			h.SetOutcome(ready.Reason, record.Status.Failure.Message)
		case ready.Reason != v1.ReasonFailed:
			h.SetOutcome(ready.Reason, ready.Message)
		}
		// With a hold, the cluster does not run what its spec says.
		if record.IsReady() && len(record.Spec.Holds) == 0 {
			h.RanWell(now, &s.record.Spec)
		}
	})
}

// update adds the record's generation if that is new, and then calls change. A record has a history once it has an ID.
func (w *historyWriter) update(ctx context.Context, change func(*history.History, time.Time)) {
	s := w.scope
	edit := history.Edit{Record: s.stored.latest()}
	if edit.Record.Annotations[v1.IDAnnotation] == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, finishTimeout)
	defer cancel()
	err := w.open(ctx)
	if err == nil {
		if found := w.store.Get(); found.Behind(edit.Record) {
			edit.Commit, edit.Approvals = w.commit(ctx), w.approvals(ctx)
		}
		err = w.store.Update(ctx, func(h *history.History) {
			now := time.Now().UTC().Truncate(time.Second)
			h.AddEdit(now, edit)
			if !w.begun && !s.partial() && !s.record.Spec.Suspend {
				h.AddSecrets(now, w.secrets, s.secrets.managers())
			}
			change(h, now)
			h.Attribute(s.options.Author)
		})
	}
	if err != nil && ctx.Err() == nil {
		recordEvent(ctx, s, true, "HistoryFailed", err.Error())
	}
}

func (w *historyWriter) open(ctx context.Context) error {
	if w.store != nil {
		return nil
	}
	store, err := history.Open(ctx, w.scope.admin, keyOf(w.scope.record))
	if err == nil {
		w.store = store
	}
	return err
}

// commit returns the one that the record's platform was published from, or "".
func (w *historyWriter) commit(ctx context.Context) string {
	if selected := w.scope.record.Spec.Platform; selected != nil {
		// The run reports a failure to read it.
		if published, err := cached(ctx, w.scope.cache, w.scope.admin, object.NewRef(gvr.Platform, "", selected.ObjectName()), keepPlatform); err == nil {
			return published.ShortCommit()
		}
	}
	return ""
}

// approvals returns an entry for each approved stage of the rollout in spec.assigned, if that may move this record.
func (w *historyWriter) approvals(ctx context.Context) (entries []history.Entry) {
	record := w.scope.record
	if record.Spec.Assigned == nil {
		return nil
	}
	namespace, name, _ := strings.Cut(record.Spec.Assigned.Rollout, "/")
	if namespace == record.Namespace || namespace == v1.SystemNamespace {
		entries, _ = cached(ctx, w.scope.cache, w.scope.admin, object.NewRef(gvr.Rollout, namespace, name), keepApprovals)
	}
	return entries
}

func keepApprovals(rollout *v1.Rollout) (entries []history.Entry, size int) {
	for _, stage := range rollout.Spec.Approved {
		actor := history.Actor{By: rollout.Spec.ApprovedBy[stage], Verified: true}
		if actor.By == "" {
			actor = history.Actor{By: managed.LastWriter(rollout, "approved")}
		}
		summary := fmt.Sprintf("stage %s of rollout %s/%s", stage, rollout.Namespace, rollout.Name)
		entries = append(entries, history.Entry{Kind: history.Approval, Actor: actor, Summary: summary, Outcome: v1.ReasonSucceeded})
	}
	return entries, 256 * len(entries)
}

func describeDrift(findings []drift.Finding) string {
	texts := make([]string, len(findings))
	for i, finding := range findings {
		texts[i] = finding.Text
	}
	return strings.Join(texts, "; ")
}

// History returns a record's history, which is empty until a run has claimed the record.
func (e *Engine) History(ctx context.Context, record *v1.WorkloadCluster) (history.History, error) {
	store, err := history.Open(ctx, e.Admin, keyOf(record))
	if err != nil || store.Get().ID != record.Annotations[v1.IDAnnotation] {
		return history.History{}, err
	}
	return store.Get(), nil
}

// attribute names the author in what the Lease's holder has added to a history. If that fails, the entries stay unverified.
func (e *Engine) attribute(ctx context.Context, key types.NamespacedName, author history.Author) {
	if store, err := history.Open(ctx, e.Admin, key); err == nil && store.Found() {
		_ = store.Update(ctx, func(h *history.History) { h.Attribute(author) })
	}
}

func deleteHistory(ctx context.Context, s *scope) error {
	store, err := history.Open(ctx, s.admin, keyOf(s.record))
	if err == nil && !store.Found() {
		return nil
	}
	return store.Delete(ctx) // A history that cannot be read is deleted too.
}
