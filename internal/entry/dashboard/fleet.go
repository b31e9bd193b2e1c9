package dashboard

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// These keep the page short and quick, whatever the size of the fleet.
const pageSize, maxUrgent, maxGroups, maxShares, maxActive = 100, 8, 30, 6, 4

type fleetView struct {
	Filter    filter
	FilterErr error
	// Total counts all clusters, Matching those that pass the filter apart from "show", and Shown those that pass all of it.
	Total, Matching, Shown int
	Ready, Concerned       int
	Tiles                  []tile
	Urgent                 []*cluster
	Active                 []rolloutView
	Labels                 []string

	// Kinds are the versionKinds, with "" for one that no cluster has.
	Kinds      []string
	Groups     []versionGroup
	MoreGroups int

	Sections []section
	// First and Last count from 1. Previous and Next are URLs, or empty.
	First, Last    int
	Previous, Next string
}

type tile struct {
	Kind  string
	Count int
}

// section is the clusters of one group on the current page.
type section struct {
	Group    string
	Clusters []*cluster
}

type versionGroup struct {
	Name  string
	Total int
	// Shares has those of each of versionKinds.
	Shares [3][]share
}

// share is a part of a bar, in per cent. Its Name is empty for all that did not fit.
type share struct {
	Name, Tone, URL string
	Count           int
	Start, Width    float64
}

func fleetPage(r *http.Request, now *snapshot) page {
	v := fleetView{Filter: filter{r.URL.Query()}, Total: len(now.clusters)}
	p := page{Template: "fleet", Title: "Fleet", Needs: records, Data: &v}
	keys := sets.New[string]()
	for _, c := range now.clusters {
		keys.Insert(slices.Collect(maps.Keys(c.Labels))...)
	}
	v.Labels = sets.List(keys)
	matching, shown, err := v.Filter.apply(now.clusters)
	v.FilterErr, v.Matching, v.Shown = err, len(matching), len(shown)
	v.count(matching)
	if len(shown) > 0 {
		p.Subject = shown[0]
	}
	for _, rollout := range byUrgency(now.rollouts) {
		if !rollout.Status.Phase.Finished() && len(v.Active) < maxActive {
			v.Active = append(v.Active, rolloutView{Rollout: rollout})
		}
	}
	groups := map[string][]*cluster{}
	for _, c := range shown {
		name := v.Filter.groupOf(c)
		groups[name] = append(groups[name], c)
	}
	v.addVersions(groups, shown)
	v.addPage(groups)
	return p
}

func (v *fleetView) count(matching []*cluster) {
	counts := map[string]int{}
	for _, c := range matching {
		for _, found := range c.Concerns {
			counts[found.Kind]++
		}
		if c.State == v1.ConditionReady {
			v.Ready++
		}
		if len(c.Concerns) > 0 {
			v.Concerned++
		}
	}
	for _, kind := range concerns {
		v.Tiles = append(v.Tiles, tile{kind, counts[kind]})
	}
	v.Urgent = matching[:min(v.Concerned, maxUrgent)]
}

// groupNames puts the clusters that have no group last.
func groupNames(groups map[string][]*cluster) []string {
	names := slices.Sorted(maps.Keys(groups))
	if len(names) > 0 && names[0] == "" {
		return append(names[1:], "")
	}
	return names
}

// addVersions gives a version the same colour in every group.
func (v *fleetView) addVersions(groups map[string][]*cluster, all []*cluster) {
	names := groupNames(groups)
	v.Groups, v.MoreGroups, v.Kinds = make([]versionGroup, min(len(names), maxGroups)), max(0, len(names)-maxGroups), make([]string, len(versionKinds))
	for kind := range versionKinds {
		everywhere := commonest(countVersions(all, kind))
		if len(everywhere) > 0 {
			v.Kinds[kind] = versionKinds[kind]
		}
		for i := range v.Groups {
			group, counts := &v.Groups[i], countVersions(groups[names[i]], kind)
			group.Name, group.Total = names[i], len(groups[names[i]])
			var shares []share
			for j, name := range commonest(counts) {
				if j > maxShares {
					shares[maxShares] = share{Tone: "idle", Count: shares[maxShares].Count + counts[name]}
					continue
				}
				tone := "series-" + strconv.Itoa(slices.Index(everywhere, name)%maxShares)
				shares = append(shares, share{Name: name, Tone: tone, Count: counts[name], URL: v.Filter.With("version", name)})
				if v.Filter.Get("group") != "" {
					shares[j].URL = v.Filter.With("version", name, "in", group.Name)
				}
			}
			group.Shares[kind] = layOut(shares, group.Total)
		}
	}
}

func countVersions(clusters []*cluster, kind int) map[string]int {
	counts := map[string]int{}
	for _, c := range clusters {
		counts[c.Versions[kind].Running]++
	}
	delete(counts, "")
	return counts
}

func commonest(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(b, a)) })
}

// layOut sets shares side by side, and drops the empty ones.
func layOut(shares []share, total int) []share {
	shares = slices.DeleteFunc(shares, func(s share) bool { return s.Count == 0 })
	start := 0.0
	for i := range shares {
		shares[i].Start, shares[i].Width = start, 100*float64(shares[i].Count)/float64(total)
		start += shares[i].Width
	}
	return shares
}

func (v *fleetView) addPage(groups map[string][]*cluster) {
	number, _ := strconv.Atoi(v.Filter.Get("page"))
	number = max(1, min(number, (v.Shown+pageSize-1)/pageSize))
	v.First, v.Last = (number-1)*pageSize+1, min(number*pageSize, v.Shown)
	if number > 1 {
		v.Previous = v.Filter.With("page", strconv.Itoa(number-1))
	}
	if v.Last < v.Shown {
		v.Next = v.Filter.With("page", strconv.Itoa(number+1))
	}
	before := 0
	for _, name := range groupNames(groups) {
		group := groups[name]
		if from, to := max(0, v.First-1-before), min(len(group), v.Last-before); from < to {
			v.Sections = append(v.Sections, section{name, group[from:to]})
		}
		before += len(group)
	}
}
