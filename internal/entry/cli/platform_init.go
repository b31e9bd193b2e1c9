package cli

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/ui"
	starter "slipway.dev/slipway/templates/platform"
)

func newPlatformInitCommand(streams *ui.Streams) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "init FOLDER",
		Short: "Write a small platform to start from",
		Long: `Write a platform with one chart and one kustomization into a new or empty folder. It
runs no pod, so it installs on any cluster that has a network.`,
		Example:           "  slipway platform init platforms/base\n  slipway platform test platforms/base",
		Args:              takes("FOLDER"),
		ValidArgsFunction: completeFolders,
		SuggestFor:        []string{"new", "create"},
		RunE: func(_ *cobra.Command, args []string) error {
			dir := args[0]
			absolute, err := filepath.Abs(dir)
			if err != nil {
				return err
			}
			name = cmp.Or(name, filepath.Base(absolute))
			if len(validation.IsDNS1123Label(name)) > 0 {
				return problem.New("%q cannot name a platform; give --name, with lower-case letters, digits and hyphens", name)
			}
			entries, _ := os.ReadDir(dir) // Writing reports a path that is no folder.
			if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name()[0] != '.' }) {
				return problem.New("%s is not empty; name a new folder", dir)
			}
			if err := writeStarter(dir, name); err != nil {
				return err
			}
			streams.Printf("Platform %s 0.1.0 is in %s.", name, dir)
			streams.Notef(`Next, edit bundles/full.yaml, and run "slipway platform test %s".`, dir)
			return nil
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "the platform's `name` (default the folder's)")
	return cmd
}

func writeStarter(dir, name string) error {
	files, err := fs.Sub(starter.Files, "starter")
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	config, readErr := fs.ReadFile(starter.Files, "starter/platform.yaml")
	if err := cmp.Or(err, readErr); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "platform.yaml"), bytes.Replace(config, []byte("name: starter"), []byte("name: "+name), 1), 0o644)
}
