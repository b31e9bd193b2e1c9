package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/ui"
)

// page is one view. Template names it in the folder views.
type page struct {
	Template, Title string
	// Needs is the resource that the caller must be able to list.
	Needs string
	Data  any
	// Subject is an object that the page is about, whose shard says which operator keeps it current.
	Subject metav1.Object
}

func missing(message string) page {
	return page{Template: "missing", Title: "Not found", Data: message}
}

// frame is what surrounds a view.
type frame struct {
	page
	cacheState
	// Server is the admin cluster's address, and Namespace is empty if all are shown.
	Server, Namespace string
	// Forbidden, SignedOut and NoOperator each have a notice.
	Forbidden, SignedOut, NoOperator bool
	Content                          template.HTML
}

func (s *Server) view(build func(*http.Request, *snapshot) page) http.HandlerFunc {
	views := parseViews()
	return func(w http.ResponseWriter, r *http.Request) {
		now := s.cache.snapshot()
		f := frame{page: build(r, now), cacheState: now.cacheState, Server: s.conn.Client.Config().Host, SignedOut: apierrors.IsUnauthorized(now.Err)}
		namespace, allowed := now.Scopes[cmp.Or(f.Needs, records)]
		if f.Namespace, f.Forbidden = namespace, !allowed; !allowed {
			f.Namespace = s.cache.namespaces[len(s.cache.namespaces)-1]
		}
		f.NoOperator = f.Subject != nil && now.Live() && !s.hasOperator(r.Context(), f.Subject)
		var content, whole bytes.Buffer
		err := views.ExecuteTemplate(&content, f.Template, f.Data)
		f.Content = template.HTML(content.String()) // It was escaped as it was rendered.
		if err = cmp.Or(err, views.ExecuteTemplate(&whole, "frame", f)); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = whole.WriteTo(w)
	}
}

// hasOperator is true also when that cannot be found out.
func (s *Server) hasOperator(ctx context.Context, o metav1.Object) bool {
	running := ask(ctx, s, "operator "+o.GetLabels()[v1.ShardLabel], checkInterval, func(ctx context.Context) (bool, error) { return s.conn.HasOperator(ctx, o) })
	return running.Value || running.Err != nil
}

func requestedKey(r *http.Request) types.NamespacedName {
	return types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

func parseViews() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"age": ui.Age, "tone": toneOf, "words": inWords, "forbidden": apierrors.IsForbidden,
		"quantity": func(n any, noun string) string {
			if small, ok := n.(int32); ok {
				n = int(small)
			}
			return ui.Quantity(n.(int), noun)
		},
		"name": func(key string) string { return key[strings.LastIndex(key, "/")+1:] },
	}).ParseFS(files, "views/*.html"))
}

// toneOf chooses the icon and the colour that go beside the name of a state.
func toneOf(state any) string {
	switch strings.ToLower(strings.ReplaceAll(inWords(state), " ", "")) {
	case "ready", "true", "succeeded", "done", "passed", "stagepassed", "clustersrecovered":
		return "good"
	case "failed", "invalid", "degraded", "unhealthy", "unreachable", "halted", "stuck", "clustersfailed":
		return "bad"
	case "held", "suspended", "paused", "awaitingapproval":
		return "held"
	case "drifted", "behind", "blocked", "deferred", "inconclusive", "rolledback", "aborted", "rancherclustergone":
		return "warn"
	case "progressing", "running", "moving", "updated", "soaking", "rollingback", "returning", "deleting", "started":
		return "busy"
	}
	return "idle"
}

// inWords turns a state such as AwaitingApproval into "Awaiting approval".
func inWords(state any) string {
	var words strings.Builder
	for i, letter := range fmt.Sprint(state) {
		if i > 0 && unicode.IsUpper(letter) {
			words.WriteByte(' ')
			letter = unicode.ToLower(letter)
		}
		words.WriteRune(letter)
	}
	return words.String()
}
