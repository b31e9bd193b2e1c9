package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/platformtest"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
)

type platformTestOptions struct {
	platformtest.Options
	from       []string
	noUpgrades bool
	junit      string
	timeout    time.Duration
}

func newPlatformTestCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	o := platformTestOptions{Options: platformtest.Options{Publish: platform.PublishOptions{Login: input.SourceLogin}}}
	cmd := &cobra.Command{
		Use:   "test FOLDER",
		Short: "Install, upgrade, roll back and remove a platform on a sandbox",
		Long: `Start a sandbox of its own. For each sample in platform.yaml, install the platform, apply
it again expecting no change, and remove it. Then, for each published version that
upgradeFrom admits, install that, upgrade, go back, and remove it.

It only reads the admin cluster, to find the published versions. Nodes are simulated,
and no container runs, unless you pass --real.`,
		Example: `  slipway platform test platforms/base --junit report.xml
  slipway platform test platforms/base/1.1.0 --from platforms/base/1.0.0
  sudo slipway platform test platforms/base --real --outbound`,
		Args:              takes("FOLDER"),
		ValidArgsFunction: completeFolders,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.from, "from", nil, "upgrade only from this `FOLDER or NAME@VERSION`; repeatable")
	flags.BoolVar(&o.noUpgrades, "no-upgrades", false, "test no upgrade, and so need no admin cluster")
	flags.StringVar(&o.junit, "junit", "", "write the results to this `file`, as JUnit XML")
	flags.BoolVar(&o.Real, "real", false, "use real nodes, on which pods run; needs Linux and root")
	flags.BoolVar(&o.Outbound, "outbound", false, "with --real, let the nodes pull images from the internet")
	flags.StringArrayVar(&o.Images, "images", nil, "with --real, load the images in this `archive`; repeatable")
	flags.BoolVar(&o.WithNetwork, "with-network", false, "give each cluster a pod network, even if the bundle has a bootstrap step")
	flags.BoolVar(&o.Keep, "keep", false, "stop at the first failure, and leave the sandbox running")
	addMirrorFlag(cmd, &o.Publish)
	addTimeoutFlag(cmd, &o.timeout)
	cmd.MarkFlagsMutuallyExclusive("from", "no-upgrades")
	return cmd
}

func (o *platformTestOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, dir string) (err error) {
	if !o.Real && (o.Outbound || len(o.Images) > 0) {
		return problem.New("--outbound and --images need --real")
	}
	ctx, cancel := withTimeout(ctx, o.timeout)
	defer cancel()
	// The sandbox outlives this process, so a closed terminal or pipe must not end that before it has stopped the sandbox.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) {
		ctx, cancel = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer cancel()
	}
	if o.Platform, err = platform.Load(dir); err != nil {
		return err
	}
	if _, err := lint(ctx, streams, o.Platform, platform.PublishOptions{}); err != nil {
		return err
	}
	if o.Earlier, err = o.findEarlier(ctx, streams, admin); err != nil {
		return err
	}
	if o.Program, err = findSandbox(); err != nil {
		return err
	}
	o.Publish.Charts = chart.NewFetcher()
	results, err := platformtest.Run(ctx, streams, o.Options)
	if o.junit != "" {
		report, encodeErr := results.JUnit(o.Platform.Ref().String())
		err = errors.Join(err, encodeErr, os.WriteFile(o.junit, report, 0o644))
	}
	if err != nil {
		return err
	}
	passed, failed, skipped := results.Count()
	streams.Printf("Platform %s: %d passed, %d failed, %d skipped.", o.Platform.Ref(), passed, failed, skipped)
	if failed > 0 {
		return exitFailed
	}
	return nil
}

// findEarlier returns the versions to upgrade from.
func (o *platformTestOptions) findEarlier(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) (earlier []platformtest.Version, _ error) {
	for _, name := range o.from {
		opened, stored, err := input.FindPlatformVersion(ctx, admin, name)
		if err != nil {
			return nil, err
		}
		if !o.Platform.UpgradesFrom(opened.Ref()) {
			return nil, problem.Field("--from", "%s is not an earlier version from which %s upgrades", opened.Ref(), o.Platform.Ref())
		}
		earlier = append(earlier, platformtest.Version{Platform: opened, Published: stored})
	}
	if o.noUpgrades || len(o.from) > 0 {
		return earlier, nil
	}
	if _, err := admin.ClientConfig().ClientConfig(); clientcmd.IsEmptyConfig(err) {
		streams.Warn("no kubeconfig names an admin cluster, so no upgrade is tested; name an earlier version with --from")
		return nil, nil
	}
	published, err := input.PublishedPlatforms(ctx, admin)
	if err != nil {
		return nil, fmt.Errorf("finding the versions to upgrade from: %w\npass --from or --no-upgrades to test without the admin cluster", err)
	}
	for _, stored := range published {
		if !o.Platform.UpgradesFrom(stored.Spec.VersionedRef) {
			continue
		}
		opened, err := platform.Open(stored)
		if err != nil {
			return nil, err
		}
		earlier = append(earlier, platformtest.Version{Platform: opened, Published: stored})
	}
	return earlier, nil
}
