package ui

import (
	"cmp"
	"fmt"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// ChannelTable returns the header and rows of "slipway channel list -A".
func ChannelTable(channels []*v1.Channel) [][]string {
	table := [][]string{{"NAMESPACE", "NAME", "PHASE", "READY", "FOLLOWS", "ROLLOUT", "AGE", "CURRENT"}}
	for _, c := range channels {
		table = append(table, []string{
			c.Namespace, c.Name, string(c.Status.Phase), fmt.Sprintf("%d/%d", c.Status.Clusters.Ready, c.Status.Clusters.Total),
			cmp.Or(c.Spec.Follows, &v1.Follows{}).Channel, c.Status.Rollout, Age(c.CreationTimestamp.Time),
			OneLine(cmp.Or(c.Status.Current, &v1.Revision{}).Versions.Describe()),
		})
	}
	return table
}

// PrintChannel writes "slipway channel status".
func (s *Streams) PrintChannel(c *v1.Channel) {
	status, width := &c.Status, TerminalWidth(s.Out)
	revision := func(r *v1.Revision) string {
		if r == nil {
			return ""
		}
		return OneLine(r.String())
	}
	message := cmp.Or(OneLine(status.Message), "no Slipway has acted on it yet")
	lines := wrap(fmt.Sprintf("Channel %s/%s is %s: %s", c.Namespace, c.Name, cmp.Or(status.Phase, v1.RolloutPending), message), width)
	var healthy string
	if status.HealthySince != nil {
		healthy = "for " + Age(status.HealthySince.Time)
	}
	lines = append(lines, columns(width, [][2]string{
		{"Current", revision(status.Current)}, {"Clusters", outOf(status.Clusters)}, {"Healthy", healthy},
		{"Offered", revision(status.Offered)}, {"Rollout", status.Rollout},
	})...)
	for i, cluster := range status.Differing {
		if i == 0 {
			lines = append(lines, "", "Differing from the current revision")
		}
		lines = append(lines, hangingIndent("  "+cluster.Namespace+"/"+cluster.Name+" ", OneLine(cluster.Message), width)...)
	}
	s.Printf("%s", strings.Join(lines, "\n"))
}
