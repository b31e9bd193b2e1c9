// Package logging carries a structured logger in a context, and keeps secrets out of what it prints.
//
// Slipway logs one line for each write to a cluster, at the info level, and one for each decision, at the debug level.
// A message is a constant, and all that varies is an attribute.
package logging

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"slipway.dev/slipway/internal/base/redact"
)

// LevelHelm is the level of Helm's own log. It stays above the levels at which client-go prints request bodies.
const LevelHelm = slog.LevelDebug - 1

// scope is what a context holds for logging.
type scope struct {
	next slog.Handler
	// attrs are added to each line, and are not redacted.
	attrs []slog.Attr
	// words, if set, are the only words of an attribute's text that may be printed.
	words *redact.Words
}

type scopeKey struct{}

func scopeOf(ctx context.Context) scope {
	s, ok := ctx.Value(scopeKey{}).(scope)
	if !ok {
		s.next = slog.DiscardHandler
	}
	return s
}

// NewContext returns a context whose log lines go to logger. It drops the attributes that With added to ctx.
func NewContext(ctx context.Context, logger *slog.Logger) context.Context {
	return context.WithValue(ctx, scopeKey{}, scope{next: logger.Handler()})
}

// With returns a context whose log lines carry an attribute, such as the cluster or the step. It replaces an earlier
// one with the same key. The value is printed as it is, so it must not derive from a secret.
func With(ctx context.Context, key, value string) context.Context {
	s := scopeOf(ctx)
	s.attrs = slices.DeleteFunc(slices.Clone(s.attrs), func(attr slog.Attr) bool { return attr.Key == key })
	s.attrs = append(s.attrs, slog.String(key, value))
	return context.WithValue(ctx, scopeKey{}, s)
}

// WithSecretInput returns a context whose log lines keep only the public words of each text. It is for work that has
// secret input and does not run under a redact.Guard.
func WithSecretInput(ctx context.Context, public *redact.Words) context.Context {
	s := scopeOf(ctx)
	s.words = public
	return context.WithValue(ctx, scopeKey{}, s)
}

// From returns the logger of ctx. For work with secret input, it prints only the public parts of attributes.
func From(ctx context.Context) *slog.Logger { return slog.New(newHandler(ctx, false)) }

// ForHelm returns a handler for Helm's log. It prints every line at LevelHelm, and also redacts messages, since Helm
// formats values into them.
func ForHelm(ctx context.Context) slog.Handler { return newHandler(ctx, true) }

// handler redacts records and passes them on.
type handler struct {
	next slog.Handler
	// public attributes come first on each line, and are not redacted.
	public []slog.Attr
	// guarded is the context that package redact reads. The handler stores it because Helm passes none when it logs.
	guarded context.Context
	helm    bool
	// attrs are redacted with each record, because the work may read its first secret after they were added.
	attrs []slog.Attr
}

func newHandler(ctx context.Context, helm bool) *handler {
	s := scopeOf(ctx)
	if s.words != nil {
		ctx = redact.NewContext(ctx, s.words, true)
	}
	return &handler{next: s.next, public: s.attrs, guarded: ctx, helm: helm}
}

func (h *handler) Enabled(ctx context.Context, level slog.Level) bool {
	if h.helm {
		level = LevelHelm
	}
	return h.next.Enabled(ctx, level)
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := *h
	with.attrs = slices.Concat(h.attrs, attrs)
	return &with
}

func (h *handler) WithGroup(name string) slog.Handler {
	with := *h
	with.next = h.next.WithGroup(name)
	return &with
}

func (h *handler) Handle(ctx context.Context, record slog.Record) error {
	public := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	if h.helm {
		public.Level, public.Message = LevelHelm, redact.Sprintf(h.guarded, "%s", record.Message)
	}
	public.AddAttrs(h.public...)
	add := func(attr slog.Attr) bool {
		public.AddAttrs(slog.Any(attr.Key, h.redact(attr.Value.Resolve())))
		return true
	}
	for _, attr := range h.attrs {
		add(attr)
	}
	record.Attrs(add)
	return h.next.Handle(ctx, public)
}

// redact returns what may be printed of a value. Objects, maps, lists and bytes are never printed, since any of them
// can hold a Secret's data.
func (h *handler) redact(value slog.Value) any {
	switch v := value.Any().(type) {
	case runtime.Object:
		return redact.Mask
	case error:
		return redact.Error(h.guarded, v).Error()
	case string, fmt.Stringer:
		if value.Kind() == slog.KindDuration || value.Kind() == slog.KindTime {
			return v
		}
		// With a bare %v, Sprintf would treat even a public name as foreign text.
		return redact.Sprintf(h.guarded, "%[1]v", v)
	case nil, bool, int64, uint64:
		return v
	}
	if reflect.ValueOf(value.Any()).Kind() == reflect.String {
		return fmt.Sprint(value.Any()) // Named string types are enumerations and problem.Text.
	}
	return redact.Mask
}
