package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

type platformDiffOptions struct {
	charts   platform.PublishOptions
	output   ui.Format
	exitCode bool
}

// platformDiff is "platform diff -o json".
type platformDiff struct {
	Files   []object.Change `json:"files"`
	Samples []sampleDiff    `json:"samples"`
}

type sampleDiff struct {
	Name string `json:"name"`
	platform.Comparison
}

func newPlatformDiffCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	o := platformDiffOptions{charts: platform.PublishOptions{Login: input.SourceLogin}}
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Compare two platforms, down to the objects that they render",
		Long: `Compare two platforms, each a folder or NAME@VERSION: their files, their charts, and the
objects that each sample in platform.yaml would get. No workload cluster is contacted.
The data of Secrets is masked, and what a chart makes at random is no change.`,
		Example: `  slipway platform diff base@1.0.0 platforms/base
  slipway platform diff base@1.0.0 base@1.1.0 -o json`,
		Args:              takes("OLD", "NEW"),
		ValidArgsFunction: completeFolders,
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.run(cmd.Context(), streams, admin, args[0], args[1])
		},
	}
	addOutputFlag(cmd, &o.output)
	addMirrorFlag(cmd, &o.charts)
	cmd.Flags().BoolVar(&o.exitCode, "exit-code", false, "exit with 3 if they differ")
	return cmd
}

func (o *platformDiffOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, oldName, newName string) error {
	before, err := input.FindPlatform(ctx, admin, oldName)
	if err != nil {
		return err
	}
	after, err := input.FindPlatform(ctx, admin, newName)
	if err != nil {
		return err
	}
	o.charts.Charts = chart.NewFetcher()
	diff := platformDiff{Files: append([]object.Change{}, platform.CompareFiles(before, after)...)}
	if diff.Samples, err = o.compareSamples(ctx, before, after); err != nil {
		return err
	}
	differs := len(diff.Files) > 0 || slices.ContainsFunc(diff.Samples, func(s sampleDiff) bool { return len(s.Steps) > 0 })
	if o.output != "" {
		err = streams.Encode(o.output, diff)
	} else {
		printPlatformDiff(streams, diff)
	}
	if err == nil && o.exitCode && differs {
		return exitChanges
	}
	return err
}

// compareSamples compares each of the new platform's samples with the old one's that is most like it. A bundle that is gone
// shows among the files.
func (o *platformDiffOptions) compareSamples(ctx context.Context, before, after *platform.Platform) (diffs []sampleDiff, _ error) {
	samples, err := after.Samples()
	if err != nil {
		return nil, err
	}
	for _, sample := range samples {
		var was platform.Side
		old, found, err := before.SampleLike(sample)
		if found {
			was, err = before.SideFor(old.Input(), o.charts)
		}
		is, newErr := after.SideFor(sample.Input(), o.charts)
		diff := sampleDiff{Name: sample.Name}
		if err = cmp.Or(err, newErr); err == nil {
			diff.Comparison, err = platform.Compare(ctx, was, is)
		}
		if err != nil {
			return nil, fmt.Errorf("bundle %s: %w", sample.Name, err)
		}
		diffs = append(diffs, diff)
	}
	return diffs, nil
}

func printPlatformDiff(streams *ui.Streams, diff platformDiff) {
	if len(diff.Files) > 0 {
		streams.PrintStyled(ui.DescribeChanges("Files", diff.Files, true) + "\n")
	}
	for _, sample := range diff.Samples {
		for _, step := range sample.Steps {
			streams.PrintStyled(ui.DescribeChanges(fmt.Sprintf("Bundle %s, step %s", sample.Name, step.Step), step.Changes, true))
		}
		if len(sample.Steps)+len(sample.Unchecked) == 0 {
			streams.Printf("Bundle %s: the objects are the same", sample.Name)
		}
		streams.Warn(slices.Concat(sample.Unchecked, sample.Warnings)...)
	}
}
