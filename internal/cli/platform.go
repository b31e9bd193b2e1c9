package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func newPlatformCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "platform", Short: "Check, publish and inspect platforms"}
	cmd.AddCommand(newPlatformLintCommand(a), newPlatformPublishCommand(a), newPlatformListCommand(a), newPlatformGraphCommand(a))
	return cmd
}

func completePlatformFolder(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

func newPlatformLintCommand(a *app) *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "lint FOLDER",
		Short: "Find the mistakes in a platform's folder, offline",
		Long: `Render every bundle and migration for each sample in platform.yaml, with optional
steps on and off, and the folder's own charts with the values that they would get.
No cluster and no chart repository is contacted.`,
		Example:           "  slipway platform lint examples/platforms/demo",
		Args:              takes("FOLDER"),
		ValidArgsFunction: completePlatformFolder,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := platform.Load(args[0])
			if err != nil {
				return err
			}
			warnings, err := p.Lint(cmd.Context())
			a.warn(warnings...)
			if err != nil {
				return err
			}
			if strict && len(warnings) > 0 {
				return problem.New("platform %s has warnings, which --strict refuses", p.Ref())
			}
			a.printf("Platform %s has no errors. Bundles: %s.", p.Ref(), strings.Join(p.Bundles(), ", "))
			return nil
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	return cmd
}

func newPlatformListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the published platforms",
		Example: "  slipway platform list\n  slipway platform list -o yaml > platforms.yaml",
		Args:    takes(),
	}
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		admin, err := a.client(cmd.Context())
		if err != nil {
			return err
		}
		stored, err := admin.List(cmd.Context(), gvr.Platform, "", "")
		if object.IsAbsent(err) {
			return problem.New(`the admin cluster does not have Slipway's kinds; run "slipway init"`)
		} else if err != nil {
			return err
		}
		platforms := make([]v1.Platform, len(stored))
		for i, o := range stored {
			o.SetManagedFields(nil)
			if err := object.Into(o, &platforms[i]); err != nil {
				return err
			}
		}
		slices.SortFunc(platforms, comparePlatforms)
		if *format != "" {
			return a.print(*format, listOf(platforms))
		}
		return a.printPlatforms(platforms)
	}
	return cmd
}

func comparePlatforms(a, b v1.Platform) int {
	byVersion := strings.Compare(a.Spec.Version, b.Spec.Version)
	left, leftErr := semver.NewVersion(a.Spec.Version)
	right, rightErr := semver.NewVersion(b.Spec.Version)
	if leftErr == nil && rightErr == nil {
		byVersion = left.Compare(right)
	}
	return cmp.Or(strings.Compare(a.Spec.Name, b.Spec.Name), byVersion)
}

func (a *app) printPlatforms(platforms []v1.Platform) error {
	if len(platforms) == 0 {
		a.notef(`No platform is published. Add one with "slipway platform publish FOLDER".`)
		return nil
	}
	var rows [][]string
	for _, p := range platforms {
		rows = append(rows, []string{
			p.Spec.Name, p.Spec.Version, strings.Join(p.Spec.Bundles, ","), p.Spec.Kubernetes, p.Spec.UpgradeFrom,
			age(p.CreationTimestamp.Time), p.Spec.Description,
		})
	}
	return a.table([]string{"NAME", "VERSION", "BUNDLES", "KUBERNETES", "UPGRADES FROM", "AGE", "DESCRIPTION"}, rows)
}
