package input

import (
	"context"
	"errors"
	"io"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/pkg/driver"
)

// Channel is a channel from a file.
type Channel struct {
	*v1.Channel
	doc *yamlfile.Document
}

// Locate adds the channel's file and lines to the driver's error.
func (c Channel) Locate(err error) error { return c.doc.Locate(err) }

// Channels returns the validated channels in some files, and contacts no cluster.
func Channels(ctx context.Context, stdin io.Reader, admin *admincluster.Connector, files []string) (channels []Channel, _ error) {
	if len(files) == 0 {
		return nil, problem.New("name the channels with -f FILE")
	}
	docs, err := Documents(ctx, stdin, files...)
	problems := []error{err}
	seen := map[driver.Key]*yamlfile.Document{}
	for _, doc := range docs {
		channel, err := readChannel(doc, admin)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		key := driver.Key{Namespace: channel.Namespace, Name: channel.Name}
		if first := seen[key]; first != nil {
			problems = append(problems, problem.At(doc.File, doc.Line("metadata.name"),
				"the channel %s is also at %s:%d; rename or remove one", key, first.File, first.Line("metadata.name")))
		}
		seen[key], channels = doc, append(channels, Channel{channel, doc})
	}
	if err := errors.Join(problems...); err != nil || len(channels) > 0 {
		return channels, err
	}
	return nil, problem.New("there is no Channel in %s", strings.Join(files, ", "))
}

func readChannel(doc *yamlfile.Document, admin *admincluster.Connector) (*v1.Channel, error) {
	channel, err := kinds.Channel(doc)
	if err != nil {
		return nil, err
	}
	err = setNamespace(channel, admin)
	if channel.Name == "" {
		err = problem.Field("metadata.name", "is required")
	}
	return channel, doc.Locate(errors.Join(err, driver.ValidateChannel(channel)))
}
