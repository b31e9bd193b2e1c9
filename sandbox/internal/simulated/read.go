package simulated

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// matching returns the encoded objects that a request selects, in order. The caller holds mu.
func (c *cluster) matching(r *request) (items [][]byte) {
	var found []*stored
	for _, s := range c.objects {
		if r.matches(s) {
			found = append(found, s)
		}
	}
	slices.SortFunc(found, func(a, b *stored) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	for _, s := range found {
		items = append(items, s.json)
	}
	return items
}

func (c *cluster) list(r *request) []byte {
	return fmt.Appendf(nil, `{"apiVersion":%q,"kind":"%sList","metadata":{"resourceVersion":"%d"},"items":[%s]}`,
		r.kind.GroupVersion(), r.kind.Kind, c.version, bytes.Join(c.matching(r), []byte(",")))
}

func (c *cluster) watch(w http.ResponseWriter, r *request) {
	send := func(event watch.EventType, object []byte) {
		_, _ = fmt.Fprintf(w, "{\"type\":%q,\"object\":%s}\n", event, object)
	}
	answer(w, http.StatusOK, nil)
	seen, _ := strconv.Atoi(r.query.Get("resourceVersion"))
	if asList := r.query.Get("sendInitialEvents") == "true"; asList || seen <= 0 {
		c.mu.Lock()
		items := c.matching(r)
		seen = c.version
		c.mu.Unlock()
		for _, item := range items {
			send(watch.Added, item)
		}
		if asList {
			send(watch.Bookmark, fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":"%d","annotations":{%q:"true"}}}`,
				r.kind.GroupVersion(), r.kind.Kind, seen, metav1.InitialEventsAnnotationKey))
		}
	}
	for c.awaitAnswering(r.Context()) {
		c.mu.Lock()
		history, behind, changed := c.history, c.version-seen, c.changed
		c.mu.Unlock()
		if behind < 0 || behind > len(history) {
			_, status := statusOf(apierrors.NewResourceExpired("too old resource version"))
			send(watch.Error, status)
			return
		}
		for _, ch := range history[len(history)-behind:] {
			switch was, is := ch.before != nil && r.matches(ch.before), ch.event != watch.Deleted && r.matches(ch.after); {
			case was && is:
				send(watch.Modified, ch.after.json)
			case was:
				send(watch.Deleted, ch.after.json)
			case is:
				send(watch.Added, ch.after.json)
			}
		}
		seen += behind
		_ = http.NewResponseController(w).Flush() // A client that has gone also ends the context.
		select {
		case <-changed:
		case <-r.Context().Done():
		}
	}
}
