package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/sandbox/internal/control"
)

func imageCommand() *cobra.Command {
	var name string
	load := &cobra.Command{
		Use: "load ARCHIVE", Short: "Put the images of an archive into the registry that real machines pull from", Args: cobra.ExactArgs(1),
		Long: "Put the images of an archive into the registry that real machines pull from, and print their names.\n\n" +
			"The archive is from \"docker save\", \"crane pull\" or \"make image\". Pods name its images as they always do.\n" +
			"An image that is named for registry.sandbox.invalid can be pulled only with a pull secret.",
		Example: "  slipway sandbox image load bin/slipway-image.tar\n" +
			"  slipway sandbox image load app.tar --name registry.sandbox.invalid/shop/app:1.0",
		RunE: connected(func(cmd *cobra.Command, endpoint control.Endpoint, args []string) error {
			path, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			names, err := endpoint.LoadImages(cmd.Context(), control.Archive{Path: path, Name: name})
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(names, "\n"))
			}
			return err
		}),
	}
	load.Flags().StringVar(&name, "name", "", "give the archive's one image this name in place of its own")
	cmd := &cobra.Command{
		Use: "image", Short: "Load container images for real machines", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(load)
	return cmd
}
