package cli

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
)

func newPlatformLockCommand(streams *ui.Streams) *cobra.Command {
	var update bool
	options := platform.PublishOptions{Login: input.SourceLogin}
	cmd := &cobra.Command{
		Use:   "lock FOLDER",
		Short: "Write the versions and digests of a platform's charts to platform.lock",
		Long: `Resolve each chart that comes from a source, and write its version and digest to
platform.lock in the folder. Commit that file: plan, test and publish then all take
exactly those charts. A chart that is in the file already keeps its version.`,
		Example:           "  slipway platform lock platforms/base\n  slipway platform lock platforms/base --update",
		Args:              takes("FOLDER"),
		ValidArgsFunction: completeFolders,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := platform.Load(args[0])
			if err != nil {
				return err
			}
			options.Charts = chart.NewFetcher()
			text, charts, err := p.NewLockFile(cmd.Context(), options, update)
			if err != nil {
				return err
			}
			file := filepath.Join(args[0], platform.LockFile)
			if err := os.WriteFile(file, text, 0o644); err != nil {
				return err
			}
			streams.Printf("%s has %s.", file, ui.Quantity(charts, "chart"))
			return nil
		},
	}
	cmd.Flags().BoolVar(&update, "update", false, "take the newest version that each release allows")
	addMirrorFlag(cmd, &options)
	return cmd
}

func addMirrorFlag(cmd *cobra.Command, options *platform.PublishOptions) {
	cmd.Flags().StringToStringVar(&options.Mirrors, "mirror", nil, "take a source's charts from elsewhere, as `SOURCE=URL`")
}
