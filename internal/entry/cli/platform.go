package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
)

func newPlatformCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "platform",
		Short: "Write, test, publish and inspect platforms",
		Long: `Write, test, publish and inspect platforms. "kubectl delete platform NAME-VERSION" removes a
version that no cluster needs.`,
	}
	cmd.AddCommand(newPlatformInitCommand(streams), newPlatformLintCommand(streams), newPlatformLockCommand(streams),
		newPlatformTestCommand(streams, admin), newPlatformPublishCommand(streams, admin), newPlatformListCommand(streams, admin),
		newPlatformGraphCommand(streams, admin), newPlatformDiffCommand(streams, admin), newPlatformImagesCommand(streams, admin),
		newPlatformExportCommand(streams, admin), newPlatformImportCommand(streams, admin))
	return cmd
}

func newPlatformLintCommand(streams *ui.Streams) *cobra.Command {
	var strict, offline bool
	options := platform.PublishOptions{Login: input.SourceLogin}
	cmd := &cobra.Command{
		Use:   "lint FOLDER",
		Short: "Find the mistakes in a platform's folder",
		Long: `Render every bundle and migration for each sample in platform.yaml, with optional
steps on and off, and the folder's own charts with the values that they would get.
Then check each release's values against its chart's schema, and warn of each text that
looks like an image which "platform images" would miss.

No cluster is contacted. A chart repository that does not answer is left out.`,
		Example:           "  slipway platform lint examples/platforms/demo",
		Args:              takes("FOLDER"),
		ValidArgsFunction: completeFolders,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := platform.Load(args[0])
			if err != nil {
				return err
			}
			if !offline {
				options.Charts = chart.NewFetcher()
			}
			warnings, err := lint(cmd.Context(), streams, p, options)
			if err != nil {
				return err
			}
			images, _ := p.Images(cmd.Context(), options, true) // A chart that cannot be fetched or rendered here fails only an export.
			streams.Warn(images.Likely...)
			if strict && warnings+len(images.Likely) > 0 {
				return problem.New("platform %s has warnings, which --strict refuses", p.Ref())
			}
			streams.Printf("Platform %s has no errors. Bundles: %s.", p.Ref(), strings.Join(p.Bundles(), ", "))
			return nil
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	cmd.Flags().BoolVar(&offline, "offline", false, "fetch no chart, and so check values only for the folder's own")
	addMirrorFlag(cmd, &options)
	return cmd
}

// lint prints a platform's warnings, and returns their number. It fetches charts only if options.Charts is set.
func lint(ctx context.Context, streams *ui.Streams, p *platform.Platform, options platform.PublishOptions) (int, error) {
	warnings, err := p.Lint(ctx)
	streams.Warn(warnings...)
	if err != nil || options.Charts == nil {
		return len(warnings), err
	}
	unchecked, err := p.CheckChartValues(ctx, options)
	for _, sentence := range unchecked {
		streams.Message("note: ", sentence)
	}
	return len(warnings), err
}

func newPlatformListCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var output ui.Format
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the published platforms",
		Example: "  slipway platform list\n  slipway platform list -o yaml > platforms.yaml",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			platforms, err := input.PublishedPlatforms(cmd.Context(), admin)
			if err != nil {
				return err
			}
			table := [][]string{{"NAME", "VERSION", "BUNDLES", "KUBERNETES", "UPGRADES-FROM", "COMMIT", "AGE", "DESCRIPTION"}}
			for _, p := range platforms {
				table = append(table, []string{
					p.Spec.Name, p.Spec.Version, strings.Join(p.Spec.Bundles, ","), p.Spec.Kubernetes, p.Spec.UpgradeFrom,
					p.ShortCommit(), ui.Age(p.CreationTimestamp.Time), p.Spec.Description,
				})
			}
			return ui.PrintList(streams, output, platforms, table, `No platform is published. Add one with "slipway platform publish FOLDER".`)
		},
	}
	addOutputFlag(cmd, &output)
	return cmd
}

type platformGraphOptions struct {
	selection v1.PlatformSelection
	output    string
}

func newPlatformGraphCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o platformGraphOptions
	cmd := &cobra.Command{
		Use:   "graph FOLDER|NAME@VERSION",
		Short: "Show the order of a bundle's steps",
		Long: `Show a bundle's steps as they are for the first sample in platform.yaml. A step's
level is the length of its longest chain of dependencies. It starts as soon as its own
dependencies are ready, whatever else is on its level.`,
		Example: `  slipway platform graph examples/platforms/demo
  slipway platform graph base@1.1.0 --bundle hosted -o mermaid`,
		Args:              takes("FOLDER or NAME@VERSION"),
		ValidArgsFunction: completeFolders,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.selection.Bundle, "bundle", "", "the `bundle` to show (default the platform's)")
	flags.StringSliceVar(&o.selection.Enable, "enable", nil, "optional `steps` to turn on")
	flags.StringSliceVar(&o.selection.Disable, "disable", nil, "`steps` to turn off")
	flags.StringVarP(&o.output, "output", "o", "text", "the `format`: text or mermaid")
	_ = cmd.RegisterFlagCompletionFunc("output", oneOf("text", "mermaid"))
	return cmd
}

func (o *platformGraphOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, name string) error {
	if o.output != "text" && o.output != "mermaid" {
		return problem.New("--output is text or mermaid, not %q", o.output)
	}
	p, err := input.FindPlatform(ctx, admin, name)
	if err != nil {
		return err
	}
	bundle, err := p.Sample(ctx, o.selection)
	if err != nil {
		return err
	}
	streams.Warn(bundle.Warnings...)
	if o.output == "mermaid" {
		printMermaid(streams, bundle.Steps)
		return nil
	}
	return streams.PrintTable(levelTable(bundle.Steps))
}

func levelTable(steps []platform.Step) [][]string {
	byName, nodes := map[string]platform.Step{}, []graph.Step{}
	for _, step := range steps {
		byName[step.Name] = step
		nodes = append(nodes, graph.Step{Name: step.Name, DependsOn: step.DependsOn})
	}
	table := [][]string{{"LEVEL", "STEP", "KIND", "AFTER"}}
	for level, names := range graph.Levels(nodes) {
		for _, name := range names {
			step := byName[name]
			table = append(table, []string{strconv.Itoa(level + 1), name, describeBundleStep(step), strings.Join(step.DependsOn, ", ")})
		}
	}
	return table
}

// printMermaid numbers the nodes, since a step may be called "end" or hold a colon.
func printMermaid(streams *ui.Streams, steps []platform.Step) {
	ids := map[string]string{}
	streams.Printf("flowchart LR")
	for i, step := range steps {
		ids[step.Name] = fmt.Sprintf("s%d", i+1)
		streams.Printf(`  %s["%s<br/>%s"]`, ids[step.Name], step.Name, describeBundleStep(step))
	}
	for _, step := range steps {
		for _, dependency := range step.DependsOn {
			streams.Printf("  %s --> %s", ids[dependency], ids[step.Name])
		}
	}
}

func describeBundleStep(step platform.Step) string {
	text := step.Kind()
	if step.Bootstrap {
		text += ", bootstrap"
	}
	if step.RemoveFirst {
		text += ", removed first"
	}
	return text
}
