// Package pacing decides when a cluster may apply a change to a Secret that several records name: one cluster first,
// then as many at once as have succeeded, and none after a failure. It reads only the records, so an operator that
// restarts makes the same decisions.
package pacing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// Verdict says whether a record may apply a change now.
type Verdict struct {
	// Reason is ReasonSecretChanged if it may, and otherwise ReasonSecretChangePending or ReasonSecretChangeHalted.
	Reason, Message string
}

// Waits reports whether the record must not apply the change yet.
func (v Verdict) Waits() bool { return v.Reason != v1.ReasonSecretChanged }

// Queue computes and caches the verdicts for the records of one namespace. It is not safe for concurrent use.
type Queue struct {
	records []*v1.WorkloadCluster
	decided map[change]map[string]Verdict
}

type change struct{ secret, revision string }

// NewQueue returns the Queue for the records of one namespace.
func NewQueue(records []*v1.WorkloadCluster) *Queue {
	return &Queue{records: records, decided: map[change]map[string]Verdict{}}
}

// Verdict returns one verdict for all of a record's pending Secrets. Every change orders the records in the same way, so
// two changes cannot wait for each other.
func (q *Queue) Verdict(record string, secrets []v1.SecretStatus) Verdict {
	var names []string
	var waiting Verdict
	for _, secret := range secrets {
		if secret.Pending == "" {
			continue
		}
		c := change{secret.Name, secret.Pending}
		if q.decided[c] == nil {
			q.decided[c] = decide(c, q.records)
		}
		names = append(names, secret.Name)
		verdict, waits := q.decided[c][record]
		if waits && waiting.Reason != v1.ReasonSecretChangeHalted {
			waiting = verdict
		}
	}
	return cmp.Or(waiting, Verdict{v1.ReasonSecretChanged, "taking the change to Secret " + strings.Join(names, ", ")})
}

// Reason returns the reason of a record's condition SecretsUpToDate, or "".
func Reason(record *v1.WorkloadCluster) string {
	return cmp.Or(meta.FindStatusCondition(record.Status.Conditions, v1.ConditionSecretsUpToDate), &metav1.Condition{}).Reason
}

// Waiting reports whether a record's status says that it waits to apply a changed Secret.
func Waiting(record *v1.WorkloadCluster) bool {
	return Reason(record) == v1.ReasonSecretChangePending || Reason(record) == v1.ReasonSecretChangeHalted
}

func applying(record *v1.WorkloadCluster) bool { return Reason(record) != "" && !Waiting(record) }

// Offline reports whether a record's cluster does not answer.
func Offline(record *v1.WorkloadCluster) bool {
	return meta.IsStatusConditionFalse(record.Status.Conditions, v1.ConditionReachable)
}

// paused reports whether the last reconcile was suspended, as it is for a paused Cluster.
func paused(record *v1.WorkloadCluster) bool {
	ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady)
	return ready != nil && ready.Reason == v1.ReasonSuspended && ready.ObservedGeneration == record.Generation
}

func failedChanges(records []*v1.WorkloadCluster) map[change]bool {
	failed := map[change]bool{}
	for _, record := range records {
		for _, secret := range record.Status.Secrets {
			if secret.Pending != "" && Reason(record) == v1.ReasonSecretChangeFailed {
				failed[change{secret.Name, secret.Pending}] = true
			}
		}
	}
	return failed
}

func haltedByAnother(record *v1.WorkloadCluster, c change, failed map[change]bool) bool {
	return Waiting(record) && slices.ContainsFunc(record.Status.Secrets, func(s v1.SecretStatus) bool {
		return s.Name != c.secret && failed[change{s.Name, s.Pending}]
	})
}

// decide returns, by name, the verdicts of the records that may not apply the change yet.
func decide(c change, records []*v1.WorkloadCluster) map[string]Verdict {
	var done, moving int
	var failed []string
	// The unavailable records cannot apply the change now, so no other waits for them.
	var queued, unavailable []*v1.WorkloadCluster
	allFailed := failedChanges(records)
	for _, record := range records {
		i := slices.IndexFunc(record.Status.Secrets, func(s v1.SecretStatus) bool { return s.Name == c.secret })
		if i < 0 || record.DeletionTimestamp != nil || record.Spec.Suspend || !slices.Contains(record.Spec.InputSecrets(), c.secret) {
			continue
		}
		switch status := record.Status.Secrets[i]; {
		case status.Applied == c.revision:
			done++
		case status.Pending == c.revision && Reason(record) == v1.ReasonSecretChangeFailed:
			failed = append(failed, record.Name)
		case Offline(record) || paused(record) || haltedByAnother(record, c, allFailed):
			unavailable = append(unavailable, record)
		case status.Pending == c.revision && applying(record):
			moving++
		default:
			queued = append(queued, record)
		}
	}
	slices.SortFunc(queued, func(a, b *v1.WorkloadCluster) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Name, b.Name)) })
	verdict := Verdict{v1.ReasonSecretChangePending, fmt.Sprintf("Secret %s has changed, and other clusters take the change first", c.secret)}
	var waiting []*v1.WorkloadCluster
	switch {
	case len(failed) > 0:
		waiting = slices.Concat(queued, unavailable)
		verdict = Verdict{v1.ReasonSecretChangeHalted, fmt.Sprintf(
			`the change to Secret %s failed on %s; mend the Secret, or run "slipway apply" to take it here`, c.secret, slices.Min(failed))}
	case done == 0 && moving+len(queued) > 0:
		waiting = slices.Concat(queued[min(len(queued), max(0, 1-moving)):], unavailable)
	default:
		waiting = queued[min(len(queued), max(0, done-moving)):]
	}
	verdicts := map[string]Verdict{}
	for _, record := range waiting {
		verdicts[record.Name] = verdict
	}
	return verdicts
}

// rank orders the queue. First is a cluster that was ready before the previous change, which may have broken it and which
// this one may fix. Last is one that is not ready for another reason.
func rank(record *v1.WorkloadCluster) int {
	switch {
	case applying(record) && slices.ContainsFunc(record.Status.Secrets, func(s v1.SecretStatus) bool { return s.WasReady }):
		return 0
	case meta.IsStatusConditionTrue(record.Status.Conditions, v1.ConditionReady):
		return 1
	}
	return 2
}

// AffectsVerdicts reports whether an update of a record can change any record's verdict.
func AffectsVerdicts(before, after *v1.WorkloadCluster) bool {
	return len(before.Status.Secrets) > 0 && (before.Generation != after.Generation ||
		!slices.Equal(before.Status.Secrets, after.Status.Secrets) || Reason(before) != Reason(after) ||
		Offline(before) != Offline(after) || paused(before) != paused(after) || rank(before) != rank(after))
}
