package release

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
)

// versionLife lets a long-lived Engine notice a Kubernetes upgrade.
const versionLife = time.Minute

// capabilities is the Engine's one view of what the cluster offers.
type capabilities struct {
	mu                sync.Mutex
	version           common.KubeVersion
	apis              common.VersionSet
	versionAt, apisAt time.Time // When the requests began.
}

// capabilitiesFor discovers APIs only for a chart that can ask about them, and
// then afresh, since the step before may have added some. Callers that queue
// up share one discovery.
func (r *run) capabilitiesFor(ctx context.Context, c *helmchart.Chart) (*common.Capabilities, error) {
	asked, needsAPIs := time.Now(), r.mentions(c, "APIVersions")
	known := &r.capabilities
	known.mu.Lock()
	defer known.mu.Unlock()
	err := r.history.do(ctx, func(context.Context) error {
		began := time.Now()
		if began.Sub(known.versionAt) > versionLife {
			info, err := r.client.Discovery().ServerVersion()
			if err != nil {
				return err
			}
			known.version, known.versionAt = common.KubeVersion{Version: info.GitVersion, Major: info.Major, Minor: info.Minor}, began
		}
		if needsAPIs && known.apisAt.Before(asked) {
			// This passes over an aggregated API that is down.
			apis, err := action.GetVersionSet(r.client.Discovery())
			if err != nil {
				return err
			}
			slices.Sort(apis)
			known.apis, known.apisAt = apis, began
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("asking what the cluster offers: %w", err)
	}
	return &common.Capabilities{KubeVersion: known.version, APIVersions: known.apis, HelmVersion: common.DefaultCapabilities.HelmVersion}, nil
}

// mentions reports whether a word is in anything that a chart can run as a
// template: its files, and through tpl its values.
func (r *run) mentions(c *helmchart.Chart, word string) bool {
	values, _ := json.Marshal(r.values) // They came from JSON.
	return bytes.Contains(values, []byte(word)) || chartMentions(c, []byte(word))
}

func chartMentions(c *helmchart.Chart, word []byte) bool {
	return slices.ContainsFunc(c.Raw, func(file *common.File) bool { return bytes.Contains(file.Data, word) }) ||
		slices.ContainsFunc(c.Dependencies(), func(sub *helmchart.Chart) bool { return chartMentions(sub, word) })
}
