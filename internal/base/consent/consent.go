// Package consent records the actions that rely on an entry of spec.allow, so that plan and apply can name each one.
package consent

import (
	"cmp"
	"context"
	"slices"
	"sync"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/redact"
)

// Use is one action that would be refused without its consent.
type Use struct {
	Consent v1.Consent `json:"consent"`
	// Action is a phrase such as "delete PersistentVolumeClaim shop/data".
	Action string `json:"action"`
}

// Log collects uses. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	uses []Use
}

type logKey struct{}

// Attach returns a context whose uses go to the log.
func (l *Log) Attach(ctx context.Context) context.Context { return context.WithValue(ctx, logKey{}, l) }

// Add records uses.
func (l *Log) Add(uses ...Use) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uses = append(l.uses, uses...)
}

// Uses returns, sorted and once each, the uses of the consents that a record gives.
func (l *Log) Uses(spec *v1.WorkloadClusterSpec) []Use {
	l.mu.Lock()
	defer l.mu.Unlock()
	uses := slices.DeleteFunc(slices.Clone(l.uses), func(use Use) bool { return !spec.Allows(use.Consent) })
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Or(cmp.Compare(a.Consent, b.Consent), cmp.Compare(a.Action, b.Action)) })
	return slices.Compact(uses)
}

// Used reports that the caller takes, or plans, an action that only this consent permits.
func Used(ctx context.Context, consent v1.Consent, format string, a ...any) {
	log, attached := ctx.Value(logKey{}).(*Log)
	if attached {
		log.Add(Use{Consent: consent, Action: redact.Sprintf(ctx, format, a...)})
	}
}
