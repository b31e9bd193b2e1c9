package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway.dev/slipway/pkg/object"
)

var (
	errNotLive    = errors.New("the admin cluster does not answer")
	errNotOffered = errors.New("that can no longer be done, because something has changed; look at the page again")
)

// controls are a page's buttons, and the confirmation that its URL asks for with "confirm=ID".
type controls struct {
	Path    string
	Actions []action
	// ReadOnly says that some were left out, because the caller lacks the right.
	ReadOnly bool
	// PausedByChannel says why a rollout's page cannot resume it.
	PausedByChannel bool
	// Asked says that the URL names an action. Confirm is nil if that is not possible now.
	Asked      bool
	Confirm    *action
	NoOperator bool
}

func (s *Server) controls(r *http.Request, now *snapshot, about subject) controls {
	id := r.URL.Query().Get("confirm")
	c := controls{Path: strings.TrimPrefix(r.URL.Path, "/view"), Asked: id != "", PausedByChannel: !about.isChannel && about.pausedByChannel()}
	if !now.Live() {
		return c
	}
	for _, a := range about.actions() {
		var edited metav1.Object = about.rollout
		if a.resource == channels {
			edited = about.channel
		}
		if !s.mayPatch(r.Context(), a.resource, edited) {
			c.ReadOnly = true
			continue
		}
		if c.Actions = append(c.Actions, a); a.ID == id {
			c.Confirm, c.NoOperator = &a, !s.hasOperator(r.Context(), edited)
		}
	}
	return c
}

// mayPatch is true also when that cannot be found out, since the API server has the last word.
func (s *Server) mayPatch(ctx context.Context, resource string, o metav1.Object) bool {
	allowed := ask(ctx, s, "patch "+string(o.GetUID()), 10*time.Second, func(ctx context.Context) (bool, error) {
		return s.conn.Driver.MayPatch(ctx, resource, keyOf(o))
	})
	return allowed.Value || allowed.Err != nil
}

// act carries out the action that the URL names, if that is still possible for the objects as they are now.
func (s *Server) act(findSubject func(*snapshot, types.NamespacedName) (subject, bool)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 15*time.Second)
		defer cancel()
		about, _ := findSubject(s.cache.snapshot(), requestedKey(r))
		err := object.OnConflict(func() error {
			var channelErr, rolloutErr error
			current := about
			if about.channel != nil {
				current.channel, channelErr = s.conn.Driver.GetChannel(ctx, keyOf(about.channel))
			}
			if about.rollout != nil {
				current.rollout, rolloutErr = s.conn.Driver.GetRollout(ctx, keyOf(about.rollout))
			}
			if err := cmp.Or(channelErr, rolloutErr); err != nil {
				return err
			}
			offered := current.actions()
			if i := slices.IndexFunc(offered, func(a action) bool { return a.ID == r.URL.Query().Get("confirm") }); i >= 0 {
				return offered[i].apply(ctx, s.conn)
			}
			return errNotOffered
		})
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}
}
