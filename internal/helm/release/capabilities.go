package release

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/client-go/discovery"

	"slipway.dev/slipway/pkg/object"
)

// kubeVersionTTL is how long the Kubernetes version is cached, so that a long-lived Engine notices an upgrade.
const kubeVersionTTL = time.Minute

var errNoCapabilities = errors.New("asking what the cluster offers")

// capabilitiesCache holds the templates' .Capabilities for one cluster.
type capabilitiesCache struct {
	mu                sync.Mutex
	version           common.KubeVersion
	apis              common.VersionSet
	unanswered        []string
	versionAt, apisAt time.Time // When the requests began.
}

// capabilitiesFor runs API discovery only for a chart that mentions APIVersions. It then runs it anew, because the step
// before may have added APIs. Callers that wait for the lock together share one discovery.
func capabilitiesFor(ctx context.Context, req request, c *helmchart.Chart) (*common.Capabilities, error) {
	asked, needsAPIs := time.Now(), mentions(c, req.values, word("APIVersions"))
	known := req.cluster.capabilities
	capabilities := &common.Capabilities{HelmVersion: common.DefaultCapabilities.HelmVersion}
	err := req.history.retry(ctx, func(context.Context) error {
		known.mu.Lock()
		defer known.mu.Unlock()
		if err := known.refresh(req.cluster.client.Discovery(), needsAPIs && known.apisAt.Before(asked)); err != nil {
			return err
		}
		capabilities.KubeVersion, capabilities.APIVersions = known.version, known.apis
		// Only an aggregated API itself can say which kinds it has, so a chart that asks for one of them waits for it.
		for _, version := range known.unanswered {
			if needsAPIs && mentions(c, req.values, regexp.MustCompile(regexp.QuoteMeta(version)+`/[A-Z]`).Match) {
				asked = time.Now()
				return fmt.Errorf("the chart asks for a kind of %s: %w", version, object.ErrExtensionDown)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoCapabilities, err)
	}
	return capabilities, nil
}

// refresh asks for the version if that has expired, and with apis for the APIs. The caller holds the lock.
func (c *capabilitiesCache) refresh(client discovery.DiscoveryInterface, apis bool) error {
	began := time.Now()
	if began.Sub(c.versionAt) > kubeVersionTTL {
		info, err := client.ServerVersion()
		if err != nil {
			return err
		}
		c.version, c.versionAt = common.KubeVersion{Version: info.GitVersion, Major: info.Major, Minor: info.Minor}, began
	}
	if !apis {
		return nil
	}
	all, unanswered, err := APIVersions(client)
	if err == nil {
		c.apis, c.unanswered, c.apisAt = all, unanswered, began
	}
	return err
}

// APIVersions lists each group/version and group/version/Kind, as Helm does, and also the aggregated APIs that do not
// answer. One is often down because of what a run is about to repair, and a chart that missed it would drop objects.
func APIVersions(client discovery.DiscoveryInterface) (all, unanswered []string, err error) {
	groups, lists, err := client.ServerGroupsAndResources()
	if partial, isPartial := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); isPartial {
		for version := range partial.Groups {
			unanswered = append(unanswered, version.String())
		}
		slices.Sort(unanswered)
	} else if err != nil {
		return nil, nil, err
	}
	all = slices.Clone(unanswered)
	for _, group := range groups {
		for _, version := range group.Versions {
			all = append(all, version.GroupVersion)
		}
	}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			all = append(all, list.GroupVersion+"/"+resource.Kind)
		}
	}
	slices.Sort(all)
	return slices.Compact(all), unanswered, nil
}

// mentions reports whether anything that a chart can run as a template matches: its files and, through tpl, its values.
func mentions(c *helmchart.Chart, values map[string]any, matches func([]byte) bool) bool {
	encoded, _ := json.Marshal(values) // They came from JSON.
	return matches(encoded) || chartMentions(c, matches)
}

func chartMentions(c *helmchart.Chart, matches func([]byte) bool) bool {
	return slices.ContainsFunc(c.Raw, func(file *common.File) bool { return matches(file.Data) }) ||
		slices.ContainsFunc(c.Dependencies(), func(sub *helmchart.Chart) bool { return chartMentions(sub, matches) })
}

func word(text string) func([]byte) bool {
	return func(data []byte) bool { return bytes.Contains(data, []byte(text)) }
}
