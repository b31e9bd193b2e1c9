package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker in a release.
var version string

// Version returns the release's version or, failing that, the one that Go took from the checkout.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func newVersionCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print Slipway's version",
		Example: "  slipway version -o json",
		Args:    takes(),
	}
	format := addOutputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		system := runtime.GOOS + "/" + runtime.GOARCH
		if *format != "" {
			return a.print(*format, map[string]string{"version": Version(), "goVersion": runtime.Version(), "platform": system})
		}
		a.printf("slipway %s (%s, %s)", Version(), runtime.Version(), system)
		return nil
	}
	return cmd
}
