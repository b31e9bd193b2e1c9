// Package redact keeps secrets out of errors and progress messages. It never searches for a secret, which a template can
// give any form. It rebuilds the text from the parts that are known to be public: Slipway's own format strings, the
// kind of failure, and names that are made of public words.
package redact

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Mask replaces text that may be a secret.
const Mask = "***"

// guard records whether a step has read a secret, and which words of its input are public.
type guard struct {
	mu        sync.Mutex
	words     *Words
	sensitive bool
}

type guardKey struct{}

// Guard runs work. If sensitive is set, or once work calls MarkSensitive, its error and the messages that it formats with
// Sprintf keep only their public parts.
func Guard(ctx context.Context, words *Words, sensitive bool, work func(context.Context) error) error {
	ctx = NewContext(ctx, words, sensitive)
	return Error(ctx, work(ctx))
}

// NewContext returns the context that Guard gives its work.
func NewContext(ctx context.Context, words *Words, sensitive bool) context.Context {
	return context.WithValue(ctx, guardKey{}, &guard{words: words, sensitive: sensitive})
}

func update(ctx context.Context, change func(*guard)) {
	g, guarded := ctx.Value(guardKey{}).(*guard)
	if guarded {
		g.mu.Lock()
		defer g.mu.Unlock()
		change(g)
	}
}

// MarkSensitive records that the work under a Guard has read a secret.
func MarkSensitive(ctx context.Context) { update(ctx, func(g *guard) { g.sensitive = true }) }

// AddPublic adds texts that hold no secret to the public words of the work under a Guard. texts is called only if needed.
func AddPublic(ctx context.Context, texts func() []string) {
	update(ctx, func(g *guard) { g.words = g.words.With(texts) })
}

// WordsOf returns the public words of work that has secret input, and nil for any other work.
func WordsOf(ctx context.Context) (words *Words) {
	update(ctx, func(g *guard) {
		if g.sensitive {
			words = g.words
		}
	})
	return words
}

// Error redacts err as the Guard that made ctx would. Call it for an error that is stored or logged rather than returned.
func Error(ctx context.Context, err error) error { return Withhold(err, WordsOf(ctx)) }

// Sprintf is fmt.Sprintf that, under a Guard, keeps only the public parts of the arguments. The format must be a constant.
func Sprintf(ctx context.Context, format string, a ...any) string {
	words := WordsOf(ctx)
	if words == nil {
		return fmt.Sprintf(format, a...)
	}
	return words.sprintf(format, a)
}

// Words are the words of texts that hold no secret, such as a platform's files, a chart and a record. A name that is made
// only of them is public. Words is safe for concurrent use.
type Words struct {
	parent *Words
	texts  func() []string
	found  sync.Map
}

// NewWords returns the words of texts.
func NewWords(texts ...string) *Words {
	return &Words{texts: func() []string { return texts }}
}

// With returns the words of w and of texts. It calls texts at most once, and only to look up a word that w lacks.
func (w *Words) With(texts func() []string) *Words {
	return &Words{parent: w, texts: sync.OnceValue(texts)}
}

// wordPattern matches what lies between the separators of a name, a key or a path.
var wordPattern = regexp.MustCompile(`[^-._/: ]+`)

// Public reports whether a name has at least one word, and only public ones.
func (w *Words) Public(name string) bool {
	words := wordPattern.FindAllString(name, -1)
	return len(words) > 0 && !slices.ContainsFunc(words, func(word string) bool { return !w.has(word) })
}

// maskedRun matches masks with only separators between them, which would show the shape of a secret.
var maskedRun = regexp.MustCompile(`\*\*\*(?:[-._/: ]*\*\*\*)+`)

// Name masks each word of a name that is not public.
func (w *Words) Name(name string) string {
	if name != "" && !wordPattern.MatchString(name) {
		return Mask
	}
	return maskedRun.ReplaceAllString(wordPattern.ReplaceAllStringFunc(name, func(word string) string {
		if w.has(word) {
			return word
		}
		return Mask
	}), Mask)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9]+$`)

func (w *Words) has(word string) bool { return plainWord.MatchString(word) && w.contains(word) }

// contains reports whether a text has the phrase with no letter or digit next to it.
func (w *Words) contains(phrase string) bool {
	if w == nil {
		return false
	}
	found, asked := w.found.Load(phrase)
	if !asked {
		found = w.parent.contains(phrase) ||
			slices.ContainsFunc(w.texts(), func(text string) bool { return indexWhole(text, phrase, 0) >= 0 })
		w.found.Store(phrase, found)
	}
	return found.(bool)
}

// indexWhole returns the first index, at or after from, at which text has phrase with no letter or digit next to it, or -1.
func indexWhole(text, phrase string, from int) int {
	for {
		i := strings.Index(text[from:], phrase)
		if i < 0 {
			return -1
		}
		start, end := from+i, from+i+len(phrase)
		if (start == 0 || !isAlphanumeric(rune(text[start-1]))) && (end == len(text) || !isAlphanumeric(rune(text[end]))) {
			return start
		}
		from = start + 1
	}
}

func isAlphanumeric(c rune) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
