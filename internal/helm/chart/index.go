package chart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"slipway.dev/slipway/internal/base/problem"
)

// index holds the fields of an HTTP repository's index.yaml that are needed to find an archive.
type index struct {
	Entries map[string][]indexEntry `yaml:"entries"`
}

type indexEntry struct {
	Version string   `yaml:"version"`
	Digest  string   `yaml:"digest"`
	URLs    []string `yaml:"urls"`
}

// downloadFromIndex fetches the archive that the repository's index lists for ref.
func (f *Fetcher) downloadFromIndex(ctx context.Context, c *client, ref Ref, wanted versionRange) ([]byte, error) {
	base, err := url.Parse(ref.Source.URL)
	if err != nil {
		return nil, err
	}
	indexURL := base.JoinPath("index.yaml")
	var cached bool
	look := func() (indexEntry, error) {
		cached = true
		list, err := f.indexes.Get(ctx, ref.Source.key(), func() (*index, int, error) {
			cached = false
			return c.readIndex(ctx, indexURL)
		})
		if err != nil {
			return indexEntry{}, err
		}
		return list.find(ref, wanted)
	}
	found, err := look()
	// The version may have been published since the index was cached.
	if cached && errors.As(err, new(*notFoundError)) {
		f.indexes.Expire(ref.Source.key())
		found, err = look()
	}
	if err != nil {
		return nil, err
	}
	if len(found.URLs) == 0 {
		return nil, fmt.Errorf("%s gives no URL for version %s", indexURL, found.Version)
	}
	address, err := indexURL.Parse(found.URLs[0])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", indexURL, err)
	}
	if address.Scheme == "oci" {
		return nil, problem.New("the index points to %s; make that registry the chart's source", address)
	}
	sameOrigin := address.Scheme == base.Scheme && address.Host == base.Host
	if sameOrigin && address.RawQuery == "" {
		address.RawQuery = base.RawQuery
	}
	return c.get(ctx, address.String(), sameOrigin, maxArchive)
}

func (c *client) readIndex(ctx context.Context, address *url.URL) (list *index, weight int, err error) {
	body, err := c.get(ctx, address.String(), true, maxIndex)
	if err != nil {
		return nil, 0, err
	}
	list = &index{}
	// Like Helm, read JSON as JSON: it has escapes, such as \/, that YAML parsers refuse.
	unmarshal := yaml.Unmarshal
	if json.Valid(body) {
		unmarshal = json.Unmarshal
	}
	if err := unmarshal(body, list); err != nil || list.Entries == nil {
		return nil, 0, fmt.Errorf("%s is not the index of a chart repository; check the source's URL", address)
	}
	for _, versions := range list.Entries {
		weight += len(versions)
	}
	return list, weight, nil
}

func (i *index) find(ref Ref, wanted versionRange) (indexEntry, error) {
	entries, found := i.Entries[ref.Name]
	if !found {
		hint := problem.Suggest(ref.Name, slices.Sorted(maps.Keys(i.Entries)))
		return indexEntry{}, &notFoundError{"the repository has no such chart" + hint}
	}
	versions := make([]string, len(entries))
	for n, entry := range entries {
		if ref.Digest != "" && "sha256:"+strings.TrimPrefix(entry.Digest, "sha256:") == ref.Digest {
			return entry, nil
		}
		versions[n] = entry.Version
	}
	version, err := wanted.pick(versions)
	if err != nil {
		return indexEntry{}, err
	}
	return entries[slices.Index(versions, version)], nil
}
