package dashboard

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const maxChanges = 50

// changes is what differs between two revisions.
type changes struct {
	Fields []driver.FieldChange
	More   int
	// Charts and Command are set if the platform changes. The command shows its change in full.
	Charts  answer[[]driver.FieldChange]
	Command string
}

func (s *Server) compare(ctx context.Context, now *snapshot, before, after v1.Versions) *changes {
	fields := driver.CompareVersions(before, after)
	c := &changes{Fields: withoutSecrets(fields[:min(len(fields), maxChanges)]), More: max(0, len(fields)-maxChanges)}
	from, to := before.Platform, after.Platform
	if from == nil || to == nil || *from == *to {
		return c
	}
	c.Command = "slipway platform diff " + from.Name + "@" + from.Version + " " + to.Name + "@" + to.Version
	if now.Live() {
		c.Charts = ask(ctx, s, c.Command, time.Minute, func(ctx context.Context) ([]driver.FieldChange, error) { return s.compareCharts(ctx, *from, *to) })
	}
	return c
}

func (s *Server) compareCharts(ctx context.Context, before, after v1.VersionedRef) (changed []driver.FieldChange, _ error) {
	var versions [2]map[string][]string
	for i, ref := range []v1.VersionedRef{before, after} {
		var stored v1.Platform
		if err := s.conn.Client.GetInto(ctx, object.NewRef(gvr.Platform, "", ref.ObjectName()), &stored); err != nil {
			return nil, err
		}
		p, err := platform.Open(&stored)
		if err != nil {
			return nil, err
		}
		versions[i] = p.ChartVersions()
	}
	for _, name := range sets.List(sets.KeySet(versions[0]).Union(sets.KeySet(versions[1]))) {
		if from, to := versions[0][name], versions[1][name]; !slices.Equal(from, to) {
			changed = append(changed, driver.FieldChange{Path: "chart " + name, From: strings.Join(from, ", "), To: strings.Join(to, ", ")})
		}
	}
	return changed, nil
}

// withoutSecrets hides values and variables. They belong in Secrets, but people do write passwords into them, and a page is often
// on a shared screen. It shows only short words, numbers, quantities and versions, under names that suggest no secret.
func withoutSecrets(fields []driver.FieldChange) []driver.FieldChange {
	fields = slices.Clone(fields)
	for i, field := range fields {
		for _, value := range []*string{&fields[i].From, &fields[i].To} {
			if *value != "" && freeForm.MatchString(field.Path) && (secretName.MatchString(field.Path) || !harmless.MatchString(*value)) {
				*value = "(hidden)"
			}
		}
	}
	return fields
}

var (
	freeForm   = regexp.MustCompile(`(^|\.)(values|variables)(\.|$)`)
	secretName = regexp.MustCompile(`(?i)pass|pwd|secret|token|credential|auth$|key$|pin$`)
	harmless   = regexp.MustCompile(`^"?([a-z]{1,8}|-?\d{1,5}(\.\d{1,3})?([a-zA-Z]{1,2}|%)?|v?\d{1,4}(\.\d{1,4}){2}(-[a-z]{1,5}\.?\d{0,3})?)"?$`)
)
