package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/platform/transfer"
)

type platformImagesOptions struct {
	charts            platform.PublishOptions
	noFlux, noDigests bool
	output            ui.Format
}

// listedImage is an item of "platform images -o json".
type listedImage struct {
	Image  string   `json:"image"`
	Digest string   `json:"digest,omitempty"`
	UsedBy []string `json:"usedBy"`
}

func newPlatformImagesCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	o := platformImagesOptions{charts: platform.PublishOptions{Login: input.SourceLogin}}
	cmd := &cobra.Command{
		Use:   "images FOLDER|NAME@VERSION",
		Short: "List every image that a platform's clusters pull",
		Long: `Render every bundle for every sample in platform.yaml, with the optional steps, and print
each image with the digest that its registry has now. The list has those of hooks, tests
and migrations, Flux's, and the ones under "images" in platform.yaml.

Logins come from Docker's configuration and its credential helpers.`,
		Example:           "  slipway platform images base@1.1.0\n  slipway platform images platforms/base --no-digests -o json",
		Args:              takes("FOLDER or NAME@VERSION"),
		ValidArgsFunction: completeFolders,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	addOutputFlag(cmd, &o.output)
	addMirrorFlag(cmd, &o.charts)
	addImageFlags(cmd, &o.charts, &o.noFlux)
	cmd.Flags().BoolVar(&o.noDigests, "no-digests", false, "ask no registry of images")
	return cmd
}

func addImageFlags(cmd *cobra.Command, options *platform.PublishOptions, noFlux *bool) {
	cmd.Flags().BoolVar(noFlux, "no-flux", false, "leave out Flux's images, which Direct delivery does not need")
	cmd.Flags().StringSliceVar(&options.PlainHTTPHosts, "plain-http", nil, "reach these `hosts` of images without TLS, as on loopback")
}

func (o *platformImagesOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, name string) error {
	p, err := input.FindPlatform(ctx, admin, name)
	if err != nil {
		return err
	}
	o.charts.Charts = chart.NewFetcher()
	found, err := p.Images(ctx, o.charts, !o.noFlux)
	if err != nil {
		return err
	}
	streams.Warn(slices.Concat(found.Unlisted, found.Likely)...)
	images, digests := slices.Sorted(maps.Keys(found.UsedBy)), map[string]string{}
	if !o.noDigests {
		digests, err = transfer.Digests(ctx, images, o.charts)
	}
	var items []listedImage
	for _, image := range images {
		items = append(items, listedImage{Image: image, Digest: digests[image], UsedBy: found.UsedBy[image]})
		if digests[image] != "" && !strings.Contains(image, "@") {
			image += "@" + digests[image]
		}
		if o.output == "" {
			streams.Printf("%s", image)
		}
	}
	if o.output != "" {
		return errors.Join(err, streams.Encode(o.output, ui.List(items)))
	}
	return err
}
