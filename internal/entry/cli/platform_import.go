package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/platform/transfer"
)

type platformImportOptions struct {
	registry, caFile              string
	plainHTTP, moveTags, pushOnly bool
}

func newPlatformImportCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o platformImportOptions
	cmd := &cobra.Command{
		Use:   "import FILE --registry URL",
		Short: "Push an exported platform to a site's registry, and publish it",
		Long: `Check every digest of an archive from "platform export", and the signatures that its
platform asks for. Then push its charts and images, and publish the same version. Clusters
use them once their record or channel has that registry as site.mirror.

The registry's login comes from SLIPWAY_SOURCE_MIRROR_USERNAME and _PASSWORD, or else from
Docker's configuration. If it is interrupted, run it again: it pushes only what is missing.`,
		Example: "  slipway platform import base-1.0.0.tar --registry oci://registry.site.example/mirror",
		Args:    takes("FILE"),
		RunE:    func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.registry, "registry", "", "the oci:// `address` of the site's mirror")
	flags.StringVar(&o.caFile, "ca-file", "", "a `file` with the PEM certificate of the registry's authority")
	flags.BoolVar(&o.plainHTTP, "plain-http", false, "reach the registry without TLS, as on loopback")
	flags.BoolVar(&o.moveTags, "move-tags", false, "replace what the registry has under the same tags")
	flags.BoolVar(&o.pushOnly, "push-only", false, "publish nothing, and so need no admin cluster")
	_ = cmd.MarkFlagRequired("registry")
	_ = cmd.MarkFlagFilename("ca-file")
	return cmd
}

func (o *platformImportOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, file string) error {
	mirror, isOCI := strings.CutPrefix(strings.TrimSuffix(o.registry, "/"), "oci://")
	if !isOCI || mirror == "" || site.Validate(&v1.Site{Mirror: mirror}) != nil {
		return problem.Field("--registry", "must be oci://HOST or oci://HOST/PATH in lower case, where the host has a dot or a port")
	}
	registry := platform.PublishOptions{}.ImageRegistry(mirror)
	registry.PlainHTTP = registry.PlainHTTP || o.plainHTTP
	if registry.Name = "mirror"; o.caFile != "" {
		ca, err := os.ReadFile(o.caFile)
		if err != nil {
			return problem.Field("--ca-file", "%v", err)
		}
		registry.CA, registry.PlainHTTP = string(ca), o.plainHTTP
	}
	if err := input.SourceLogin(&registry); err != nil {
		return err
	}
	if !o.pushOnly {
		if _, err := admin.Connect(ctx); err != nil {
			return err
		}
	}
	in, err := os.Open(file)
	if err != nil {
		return problem.New("%v", err)
	}
	defer in.Close()
	checked, err := transfer.Open(ctx, in, streams.ByteProgress())
	if err == nil && !o.pushOnly {
		err = checkPublish(ctx, streams, admin, checked.Platform)
	}
	if err == nil {
		err = checked.Push(ctx, registry, o.moveTags)
	}
	outcome := "is pushed, and was not stored"
	if err == nil && !o.pushOnly {
		outcome, err = publish(ctx, admin, checked.Platform)
	}
	if err != nil {
		return err
	}
	streams.Printf("Platform %s %s. Its clusters need spec.site.mirror: %s", checked.Platform.Spec.VersionedRef, outcome, mirror)
	return nil
}
