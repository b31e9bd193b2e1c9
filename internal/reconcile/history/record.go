package history

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/managed"
)

// The oldest entries go first. Repairs of drift have a limit of their own, so that they cannot push the changes out.
const (
	maxEntries      = 200
	maxDriftEntries = 50
	maxEntryBytes   = 96 << 10
	maxText         = 500
)

// Edit is a generation of a record, with what is known of its cause.
type Edit struct {
	// Record is as it is stored, with its ID and its managedFields.
	Record *v1.WorkloadCluster
	// Commit is the one that the record's platform was published from, if that is known.
	Commit string
	// Approvals are those of the rollout that has moved the record.
	Approvals []Entry
}

// Behind reports whether the History has yet to see this generation of a record.
func (h *History) Behind(record *v1.WorkloadCluster) bool {
	return h.ID != record.Annotations[v1.IDAnnotation] || h.UID != record.UID || h.Seen.Generation != record.Generation
}

// AddEdit adds an entry for each difference between the record and the one last seen.
func (h *History) AddEdit(now time.Time, edit Edit) {
	record := edit.Record
	if !h.Behind(record) {
		return
	}
	h.follow(record)
	before, after := h.Seen.Spec, &record.Effective().Spec
	base := Entry{
		Time: now, Actor: Actor{By: managed.LastWriter(record, "spec")}, Outcome: v1.ReasonSucceeded,
		Generations: Span{From: h.Seen.Generation, To: record.Generation},
	}
	h.Seen.Generation, h.Seen.Spec = record.Generation, after

	change := base
	change.Kind, change.Outcome, change.Open = Change, v1.ReasonProgressing, true
	if before == nil {
		before = &v1.WorkloadClusterSpec{}
		change.Kind, change.Summary = First, after.Written().Describe()
	} else {
		change.Fields, change.Summary = diffSpecs(before, after)
		change.By = cmp.Or(writerOf(record, change.Fields), change.By)
	}
	if change.Kind == First || len(change.Fields) > 0 {
		h.addAssignment(&change, before.Assigned, after.Assigned, edit.Approvals)
		if edit.Commit != "" && !equality.Semantic.DeepEqual(before.Written().Platform, after.Written().Platform) {
			change.Summary = joinPhrases(change.Summary, "published from commit "+edit.Commit)
		}
		h.supersede(First, Change, Rollback, Consent)
		h.Add(change)
	}
	h.Add(diffHolds(base, before.Holds, after.Holds)...)
}

// writerOf returns the field manager of the first field that was set, or "" if there is none.
func writerOf(record *v1.WorkloadCluster, fields []Field) string {
	i := slices.IndexFunc(fields, func(f Field) bool { return f.To != "" })
	if i < 0 {
		return ""
	}
	return managed.LastWriter(record, fields[i].Path[strings.LastIndex(fields[i].Path, ".")+1:])
}

// follow starts afresh for another record of the same name. For a restored record, it forgets the generations, which begin
// again at 1.
func (h *History) follow(record *v1.WorkloadCluster) {
	if id := record.Annotations[v1.IDAnnotation]; h.ID != id {
		*h = History{ID: id}
	}
	if h.UID != record.UID {
		h.UID, h.Seen.Generation = record.UID, 0
		for i := range h.Entries {
			h.Entries[i].Generations = Span{}
		}
	}
}

// addAssignment marks a change that a rollout or a rollback has made as such, and adds the approvals that came before it.
func (h *History) addAssignment(change *Entry, before, after *v1.Assignment, approvals []Entry) {
	before, after = cmp.Or(before, &v1.Assignment{}), cmp.Or(after, &v1.Assignment{})
	switch moved := !equality.Semantic.DeepEqual(before.To, after.To); {
	case after.Manual != nil && (before.Manual == nil || !before.Manual.Time.Equal(&after.Manual.Time)):
		change.Kind = Rollback
	case after.Rollout == "", !moved && before.Rollout == after.Rollout:
	case before.Manual != nil && after.Manual == nil: // A manual rollback was cancelled.
	case after.Rollback:
		change.Kind, change.By = Rollback, "rollout "+after.Rollout
	default:
		change.By = "rollout " + after.Rollout
		for _, approval := range approvals {
			approval.Time = change.Time
			h.Add(approval)
		}
	}
}

// AddSecrets adds an entry for each Secret whose content has changed. managers maps a Secret to its last field manager.
func (h *History) AddSecrets(now time.Time, secrets []v1.SecretStatus, managers map[string]string) {
	var changed []Entry
	seen := map[string]string{}
	for _, secret := range secrets {
		from, known := h.Seen.Secrets[secret.Name]
		if secret.Applied == "" || secret.Pending == "" && !known {
			continue
		}
		if !known {
			from = secret.Applied
		}
		to := secret.Applied
		if secret.Pending != "" {
			to, seen[secret.Name] = secret.Pending, secret.Pending
		}
		if from != to {
			changed = append(changed, Entry{
				Time: now, Kind: Secret, Actor: Actor{By: managers[secret.Name]}, Outcome: v1.ReasonProgressing, Open: true,
				Fields: []Field{{Path: "Secret " + secret.Name, From: "revision " + from, To: "revision " + to}},
			})
		}
	}
	if len(changed) > 0 {
		h.supersede(Secret)
		h.Add(changed...)
		h.Seen.Secrets = seen
	}
}

// AddConsent adds a use of spec.allow, under the name of whoever made the latest change, unless that has it already.
func (h *History) AddConsent(now time.Time, summary string) {
	use := Entry{Time: now, Kind: Consent, Summary: shorten(summary, maxText), Outcome: v1.ReasonProgressing, Open: true}
	for _, e := range slices.Backward(h.Entries) {
		if e.Kind == Consent && e.Summary == use.Summary {
			return
		}
		if e.Kind == First || e.Kind == Change || e.Kind == Rollback {
			use.Actor, use.Generations = e.Actor, e.Generations
			break
		}
	}
	h.Add(use)
}

// AddDrift adds a repair of drift. If the newest entry is the same repair, it counts a repeat.
func (h *History) AddDrift(now time.Time, by Actor, summary string) {
	summary = shorten(summary, maxText)
	if last := len(h.Entries) - 1; last >= 0 && h.Entries[last].Kind == Drift && h.Entries[last].Summary == summary {
		h.Entries[last].Repeats++
		return
	}
	h.Add(Entry{Time: now, Kind: Drift, Actor: by, Summary: summary, Outcome: v1.ReasonSucceeded})
}

// Add appends entries, and drops the oldest past the limits.
func (h *History) Add(entries ...Entry) {
	if len(entries) == 0 {
		return
	}
	var kept []Entry
	drift, size := 0, 0
	for _, e := range slices.Backward(append(h.Entries, entries...)) {
		if e.Kind == Drift {
			drift++
		}
		if e.Kind == Drift && drift > maxDriftEntries {
			continue
		}
		encoded, _ := json.Marshal(e) // An Entry always encodes.
		size += len(encoded)
		if len(kept) == maxEntries || size > maxEntryBytes {
			break
		}
		kept = append(kept, e)
	}
	slices.Reverse(kept)
	h.Entries = kept
}

// supersede closes the open entries of some kinds.
func (h *History) supersede(kinds ...Kind) {
	for i := range h.Entries {
		if e := &h.Entries[i]; e.Open && slices.Contains(kinds, e.Kind) {
			e.Open = false
			if e.Outcome == v1.ReasonProgressing {
				e.Outcome = Superseded
			}
		}
	}
}

// Attribute names the author in each entry that only the author's edits caused.
func (h *History) Attribute(author Author) {
	for i := range h.Entries {
		e := &h.Entries[i]
		if author.User != "" && e.Generations.To > 0 && author.From <= e.Generations.From && e.Generations.To <= author.To {
			e.Actor = Actor{By: author.User, Verified: true}
		}
	}
}

// SetOutcome gives the open entries the reason and the message of the condition Ready. Succeeded closes them.
func (h *History) SetOutcome(reason, message string) {
	if reason == v1.ReasonSucceeded {
		message = ""
	}
	for i := range h.Entries {
		if e := &h.Entries[i]; e.Open {
			e.Outcome, e.Error, e.Open = reason, shorten(message, maxText), reason != v1.ReasonSucceeded
		}
	}
}

// RanWell notes that the cluster is ready with an effective spec.
func (h *History) RanWell(now time.Time, spec *v1.WorkloadClusterSpec) {
	if config := ConfigOf(spec); !config.Same(h.Good) {
		config.Since = now
		h.Good, h.Previous = config, h.Good
	}
}

// RollbackTarget returns the last configuration that ran well and differs from an effective spec's, or nil.
func (h *History) RollbackTarget(spec *v1.WorkloadClusterSpec) *Config {
	if ConfigOf(spec).Same(h.Good) {
		return h.Previous
	}
	return h.Good
}

// ConfigOf returns the Config of an effective spec.
func ConfigOf(spec *v1.WorkloadClusterSpec) *Config {
	config := &Config{Platform: spec.Written().Platform, Template: spec.Template, Variables: spec.Variables, SharedValues: spec.SharedValues()}
	if spec.Platform != nil {
		config.Settings = spec.Platform.Settings()
	}
	return config
}

// Same reports whether two configurations differ only in Since. other may be nil.
func (c *Config) Same(other *Config) bool {
	return other != nil && len(c.Diff(other)) == 0
}

// Diff returns the fields that change from c to another configuration.
func (c *Config) Diff(to *Config) []Field { return diffFields(c.spec(), to.spec()) }

func (c *Config) spec() *v1.WorkloadClusterSpec {
	spec := &v1.WorkloadClusterSpec{Template: c.Template, Variables: c.Variables}
	if c.Platform != nil {
		spec.Platform = &v1.PlatformSelection{VersionedRef: *c.Platform}
		spec.Platform.SetSettings(c.Settings)
		spec.Platform.Values = v1.MergeValues(c.SharedValues, c.Settings.Values)
	}
	return spec
}
