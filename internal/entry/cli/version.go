package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/entry/cli/ui"
)

// version is the release that this source is, or will be. The Makefile reads this line.
var version = "v0.2.0"

// commit is set by the Makefile, because Go records none under -buildvcs=false.
var commit string

// builtFrom returns the commit in the form of "git describe --always --dirty", or "" if it is not known.
func builtFrom() string {
	info, ok := debug.ReadBuildInfo()
	if commit != "" || !ok {
		return commit
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	revision := fmt.Sprintf("%.12s", settings["vcs.revision"])
	if revision != "" && settings["vcs.modified"] == "true" {
		revision += "-dirty"
	}
	return revision
}

func newVersionCommand(streams *ui.Streams) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print Slipway's version",
		Example: "  slipway version -o json",
		Args:    takes(),
	}
	var output ui.Format
	addOutputFlag(cmd, &output)
	cmd.RunE = func(*cobra.Command, []string) error {
		system, source := runtime.GOOS+"/"+runtime.GOARCH, builtFrom()
		if output != "" {
			info := map[string]string{"version": version, "commit": source, "goVersion": runtime.Version(), "platform": system}
			return streams.Encode(output, info)
		}
		if source != "" {
			source = ", commit " + source
		}
		streams.Printf("slipway %s (%s, %s%s)", version, runtime.Version(), system, source)
		return nil
	}
	return cmd
}
