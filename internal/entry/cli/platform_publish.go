package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
)

type platformPublishOptions struct {
	publish  platform.PublishOptions
	pushOnly bool
	artifact string
	output   ui.Format
}

func newPlatformPublishCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o platformPublishOptions
	cmd := &cobra.Command{
		Use:   "publish FOLDER",
		Short: "Lock a platform's charts, and store it in the admin cluster",
		Long: `Resolve every chart to a version and a digest, push the charts that are kept in the
folder, and store the result as a Platform. No cluster changes until a record or a
rollout names the version. A published version cannot change.

The login for a source comes from SLIPWAY_SOURCE_<NAME>_USERNAME and _PASSWORD, or else
from Docker's configuration and its credential helpers, and is not stored. _CERT_FILE and
_KEY_FILE name a client certificate. The registry for the folder's charts is the source
LOCAL, and that of --artifact is ARTIFACT.

--dry-run refuses what publishing would. It and --push-only work without an admin
cluster, but then cannot tell whether the version is published already.`,
		Example: `  slipway platform publish examples/platforms/demo --registry oci://registry.example.com/charts
  slipway platform publish examples/platforms/base/1.1.0 --mirror cilium=oci://mirror.example.com/charts
  slipway platform publish examples/platforms/zitadel --dry-run -o yaml > zitadel-1.0.0.yaml`,
		Args:              takes("FOLDER"),
		ValidArgsFunction: completeFolders,
		SuggestFor:        []string{"add", "push"},
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	addOutputFlag(cmd, &o.output)
	flags := cmd.Flags()
	flags.StringVar(&o.publish.Registry, "registry", "", "the oci:// `address` to push the folder's charts to")
	flags.StringToStringVar(&o.publish.Mirrors, "mirror", nil,
		"take a source's charts from elsewhere, now and on every cluster, as `SOURCE=URL`")
	flags.BoolVar(&o.publish.PlainHTTP, "plain-http", false, "reach the registry and mirrors without TLS, as on loopback")
	flags.BoolVar(&o.publish.SkipLint, "skip-lint", false,
		"publish even if a bundle does not render for the samples; its charts are then not locked")
	flags.BoolVar(&o.publish.DryRun, "dry-run", false, "push and store nothing")
	flags.BoolVar(&o.pushOnly, "push-only", false, "push the folder's charts but store nothing, for a Platform that is kept in Git")
	flags.StringVar(&o.artifact, "artifact", "",
		"store the Platform at this oci:// `address` instead, and print the objects with which Flux applies it by digest")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "push-only", "artifact")
	cmd.MarkFlagsMutuallyExclusive("output", "artifact")
	return cmd
}

func (o *platformPublishOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, dir string) error {
	p, err := platform.Load(dir)
	if err != nil {
		return err
	}
	options := o.publish
	options.Login, options.Charts = input.SourceLogin, chart.NewFetcher()
	options.Unchecked = func(sentence string) { streams.Message("note: ", sentence) }
	store := !options.DryRun && !o.pushOnly && o.artifact == ""
	var adminErr error
	options.Published, adminErr = input.PublishedPlatform(ctx, admin, p.Ref())
	lintOptions := options
	if options.Published != nil {
		lintOptions.Charts = nil // Its charts are locked, and its ranges may match newer ones by now.
	}
	if _, err := lint(ctx, streams, p, lintOptions); err != nil && !options.SkipLint {
		return err
	} else if err != nil {
		streams.Warn(strings.Split(err.Error(), "\n")...)
	}
	if adminErr != nil && store {
		return adminErr
	}
	packed, err := p.Publish(ctx, options)
	if err != nil {
		return err
	}
	outcome := "can be published; nothing was pushed or stored"
	switch {
	case store:
		input.AnnotateCommit(ctx, packed, dir)
		outcome, err = publish(ctx, admin, packed)
	case o.artifact != "":
		return pushArtifact(ctx, streams, packed, o.artifact, options)
	case o.pushOnly:
		outcome = "has its charts pushed, and was not stored"
	default:
		err = checkPublish(ctx, streams, admin, packed)
	}
	if err != nil {
		return err
	}
	summary := fmt.Sprintf("Platform %s %s.", packed.Spec.VersionedRef, outcome)
	return streams.PrintPublished(o.output, summary, ui.ManifestForGit(v1.PlatformKind, packed.Name, packed.Spec))
}

func pushArtifact(ctx context.Context, streams *ui.Streams, packed *v1.Platform, address string, options platform.PublishOptions) error {
	artifact, err := platform.PushArtifact(ctx, packed, address, options)
	if err != nil {
		return err
	}
	streams.Notef("Platform %s is pushed to %s@%s.", packed.Spec.VersionedRef, artifact.URL, artifact.Digest)
	for _, manifest := range input.ArtifactManifests(packed.Spec.VersionedRef, artifact) {
		streams.Printf("---")
		if err := streams.Encode("yaml", manifest); err != nil {
			return err
		}
	}
	return nil
}
