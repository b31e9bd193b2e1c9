package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/object"
)

// header is the stored form of a State. A rollout with more than pageSize clusters keeps them in pages (page.go).
type header struct {
	State
	// Pages has the revision of each page, and Changing counts the clusters in them that are moving or going back.
	Pages    []int `json:"pages,omitempty"`
	Changing int   `json:"changing,omitempty"`
}

// Format implements statestore.Formatted. A Slipway that knew no pages would see a rollout with no clusters.
func (h header) Format() (int, string) {
	if len(h.Pages) > 0 {
		return 2, "v0.2.0"
	}
	return 1, "v0.1.0"
}

// NewestFormat implements statestore.Formatted.
func (header) NewestFormat() int { return 2 }

// store keeps a rollout's State, so that a decision costs only the pages that it changes. Each page has two ConfigMaps, and a
// new revision goes to the one that the header does not name. The write of the header then makes the whole decision count at
// once, and a kill before it leaves the former State whole.
type store struct {
	client *object.Client
	key    Key
	header *statestore.Store[header]
	// pages has the ConfigMaps that have been read, by name.
	pages map[string]*statestore.Store[page]
}

// openStore reads only the header.
func openStore(ctx context.Context, client *object.Client, key Key) (_ *store, err error) {
	s := &store{client: client, key: key, pages: map[string]*statestore.Store[page]{}}
	s.header, err = statestore.OpenOwned[header](ctx, client, storedName(key), refOf(key))
	return s, err
}

// storedName names a rollout's header and its Lease. It does not use the ID, which the rollout's author can set.
func storedName(key Key) string {
	return "rollout." + key.Namespace + "." + key.Name // A namespace's name has no dot.
}

func (s *store) pageName(index, revision int) string {
	return fmt.Sprintf("rollout-page.%d%c.%s.%s", index, 'a'+revision%2, s.key.Namespace, s.key.Name)
}

func (s *store) openPage(ctx context.Context, index, revision int) (*statestore.Store[page], error) {
	name := s.pageName(index, revision)
	if s.pages[name] == nil {
		opened, err := statestore.OpenOwned[page](ctx, s.client, name, refOf(s.key))
		if err != nil {
			return nil, err
		}
		s.pages[name] = opened
	}
	return s.pages[name], nil
}

// load returns the whole State. If the rollout's Lease is someone else's, that can replace a page while the others are read, so
// load then reads the header and the replaced pages again.
func (s *store) load(ctx context.Context) (*State, error) {
	for {
		stored := s.header.Get()
		state, mismatch := stored.State, ""
		for index, revision := range stored.Pages {
			opened, err := s.openPage(ctx, index, revision)
			if err != nil {
				return nil, err
			}
			p := opened.Get()
			clusters, whole := p.unpack()
			if !whole || p.ID != stored.ID || p.Revision != revision {
				mismatch = s.pageName(index, revision)
			}
			state.Clusters = append(state.Clusters, clusters...)
		}
		if mismatch == "" {
			return &state, nil
		}
		again, err := openStore(ctx, s.client, s.key)
		if err != nil {
			return nil, err
		}
		latest := again.header.Get()
		if slices.Equal(latest.Pages, stored.Pages) {
			return nil, problem.New("ConfigMap %s/%s is missing, or does not match %s; restore all of the rollout's ConfigMaps from one backup",
				v1.SystemNamespace, mismatch, storedName(s.key))
		}
		for index, revision := range latest.Pages {
			if name := s.pageName(index, revision); index < len(stored.Pages) && stored.Pages[index] == revision && s.pages[name] != nil {
				again.pages[name] = s.pages[name]
			}
		}
		*s = *again
	}
}

// save stores next. before is the State that was last loaded or saved, of which next is a clone, or nil for a new one.
func (s *store) save(ctx context.Context, before, next *State) error {
	stored, revisions := header{State: *next}, s.header.Get().Pages
	if len(next.Clusters) > pageSize {
		stored.Clusters, stored.Changing = nil, next.count((*Cluster).changing)
		for clusters := range slices.Chunk(next.Clusters, pageSize) {
			index, revision := len(stored.Pages), 0
			if index < len(revisions) {
				if before != nil && slices.Equal(clusters, before.Clusters[index*pageSize:][:len(clusters)]) {
					stored.Pages = append(stored.Pages, revisions[index])
					continue
				}
				revision = revisions[index] + 1
			}
			opened, err := s.openPage(ctx, index, revision)
			if err == nil {
				err = opened.Update(ctx, func(p *page) { *p = newPage(next.ID, revision, clusters) })
			}
			if err != nil {
				return err
			}
			stored.Pages = append(stored.Pages, revision)
		}
	}
	return s.header.Update(ctx, func(h *header) { *h = stored })
}

// Forget deletes a rollout's stored State. It does nothing while the Rollout exists.
//
// Pages are created in order, starting with revision 0, and deleted in reverse. So whichever call was killed before, the
// first that is absent marks the end.
func Forget(ctx context.Context, admin *object.Client, key Key) error {
	if _, err := admin.Get(ctx, refOf(key)); !object.IsAbsent(err) {
		return err
	}
	s, err := openStore(ctx, admin, key)
	if err != nil {
		return err
	}
	var found []*statestore.Store[page]
	for index := 0; len(found) == 2*index; index++ {
		first, firstErr := s.openPage(ctx, index, 0)
		second, secondErr := s.openPage(ctx, index, 1)
		if err := cmp.Or(firstErr, secondErr); err != nil {
			return err
		}
		if first.Found() {
			found = append(found, first, second)
		}
	}
	// A new Rollout may have the name by now.
	if _, err := admin.Get(ctx, refOf(key)); !object.IsAbsent(err) {
		return err
	}
	if s.header.Found() {
		err = s.header.Delete(ctx)
	}
	for _, p := range slices.Backward(found) {
		if err == nil && p.Found() {
			err = p.Delete(ctx)
		}
	}
	return err
}
