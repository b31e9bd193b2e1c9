package cli

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform/transfer"
)

type platformExportOptions struct {
	transfer.Options
	since string
}

func newPlatformExportCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o platformExportOptions
	cmd := &cobra.Command{
		Use:   "export NAME@VERSION FILE",
		Short: "Write a published platform, its charts and its images to one archive",
		Long: `Write an OCI archive with the platform, its charts, the images that "platform images"
lists, and their signatures. "platform import" reads it at a site with no internet.

If it is interrupted, run it again: it keeps what it has written to FILE.partial.`,
		Example: `  slipway platform export base@1.0.0 base-1.0.0.tar --arch amd64
  slipway platform export base@1.1.0 base-1.1.0.tar --arch amd64 --since base-1.0.0.tar`,
		Args: takes("NAME@VERSION", "FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.run(cmd.Context(), streams, admin, args[0], args[1])
		},
	}
	addImageFlags(cmd, &o.PublishOptions, &o.WithoutFlux)
	cmd.Flags().StringSliceVar(&o.Architectures, "arch", nil, "keep only these `architectures` of each image, such as amd64 (default all)")
	cmd.Flags().StringVar(&o.since, "since", "", "leave out the layers of this `archive` or version, which the site has imported")
	return cmd
}

func (o *platformExportOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, name, file string) error {
	if file == "-" {
		return problem.New("an export is written to a file, so that it can be resumed; name one")
	}
	p, published, err := input.FindPlatformVersion(ctx, admin, name)
	if err != nil {
		return err
	}
	if published == nil {
		return problem.New(`%s is a folder, and only a published version can be exported; run "slipway platform publish", and name it as %s@%s`,
			name, p.Ref().Name, p.Ref().Version)
	}
	if _, err := semver.StrictNewVersion(o.since); o.since != "" && err != nil {
		in, err := os.Open(o.since)
		if err != nil {
			return problem.Field("--since", "is neither a version nor an archive: %v", err)
		}
		defer in.Close()
		if o.SinceArchive, err = transfer.Open(ctx, in, streams.ByteProgress()); err != nil {
			return err
		}
	} else if o.since != "" {
		if o.Since, err = input.FindPlatform(ctx, admin, p.Ref().Name+"@"+o.since); err != nil {
			return err
		}
	}
	for i, architecture := range o.Architectures {
		o.Architectures[i] = strings.TrimPrefix(architecture, "linux/")
	}
	o.Architectures = slices.Compact(slices.Sorted(slices.Values(o.Architectures)))
	o.Login, o.Charts, o.Progress = input.SourceLogin, chart.NewFetcher(), streams.ByteProgress()
	summary, err := transfer.Export(ctx, published, file, o.Options)
	streams.Warn(summary.Warnings...)
	for _, note := range summary.Notes {
		streams.Notef("%s", note)
	}
	if err != nil {
		return err
	}
	streams.Printf("%s has platform %s, %s and %s, in %s.",
		file, p.Ref(), ui.Quantity(summary.Charts, "chart"), ui.Quantity(summary.Images, "image"), ui.Bytes(summary.Size))
	if o.since != "" {
		streams.Printf("It leaves out %s that %s has.", ui.Bytes(summary.Omitted), o.since)
	}
	return nil
}
