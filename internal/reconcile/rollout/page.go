package rollout

import (
	"reflect"
	"slices"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// pageSize keeps a page within a ConfigMap's size, even if each of its clusters has the longest messages.
const pageSize = 100

// page is a stored format, with a fixture in testdata. It holds pageSize of a State's clusters, or the rest.
type page struct {
	// ID is the State's. Revision rises with each write.
	ID       string `json:"id"`
	Revision int    `json:"revision"`
	// Versions has each distinct set of versions once, since their values can be large. The first is empty.
	Versions []v1.Versions  `json:"versions"`
	Clusters []pagedCluster `json:"clusters"`
}

// pagedCluster has indexes into page.Versions in place of its Cluster's versions.
type pagedCluster struct {
	Cluster
	From    int `json:"from"`
	To      int `json:"to"`
	Back    int `json:"back,omitempty"`
	Written int `json:"written,omitempty"`
}

// Format implements statestore.Formatted.
func (page) Format() (int, string) { return 2, "v0.2.0" }

// NewestFormat implements statestore.Formatted.
func (page) NewestFormat() int { return 2 }

func newPage(id string, revision int, clusters []Cluster) page {
	p := page{ID: id, Revision: revision, Versions: []v1.Versions{{}}}
	indexOf := func(v v1.Versions) int {
		i := slices.IndexFunc(p.Versions, func(known v1.Versions) bool { return known == v || reflect.DeepEqual(known, v) })
		if i < 0 {
			i, p.Versions = len(p.Versions), append(p.Versions, v)
		}
		return i
	}
	for _, c := range clusters {
		p.Clusters = append(p.Clusters, pagedCluster{Cluster: c, From: indexOf(c.From), To: indexOf(c.To), Back: indexOf(c.Back), Written: indexOf(c.Written)})
	}
	return p
}

// unpack reports whole as false for a page that is absent, or was edited so that an index is out of range.
func (p page) unpack() (clusters []Cluster, whole bool) {
	for _, paged := range p.Clusters {
		if indexes := []int{paged.From, paged.To, paged.Back, paged.Written}; slices.Min(indexes) < 0 || slices.Max(indexes) >= len(p.Versions) {
			return nil, false
		}
		c := paged.Cluster
		c.From, c.To, c.Back, c.Written = p.Versions[paged.From], p.Versions[paged.To], p.Versions[paged.Back], p.Versions[paged.Written]
		clusters = append(clusters, c)
	}
	return clusters, len(clusters) > 0
}
