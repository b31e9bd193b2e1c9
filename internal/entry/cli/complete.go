package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/catalog"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// completionTimeout is how long a press of Tab may take.
const completionTimeout = 5 * time.Second

// completing turns a lookup of names into a completion. A lookup that fails offers nothing.
func completing(names func(ctx context.Context, args []string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		found := slices.DeleteFunc(names(ctx, args), func(name string) bool { return !strings.HasPrefix(name, prefix) })
		slices.Sort(found)
		return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
	}
}

func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

func completeFolders(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

// completeNoFiles keeps the shell from offering files for the arguments and flags that take none. A flag that takes a
// file or a folder must be marked as one.
func completeNoFiles(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil && !cmd.DisableFlagParsing {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		_, file := flag.Annotations[cobra.BashCompFilenameExt]
		_, folder := flag.Annotations[cobra.BashCompSubdirsInDir]
		if _, own := cmd.GetFlagCompletionFunc(flag.Name); !own && !file && !folder {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.NoFileCompletions)
		}
	})
}

func completeContext(admin *admincluster.Connector) cobra.CompletionFunc {
	return completing(func(context.Context, []string) []string {
		config, _ := admin.ClientConfig().RawConfig()
		return slices.Collect(maps.Keys(config.Contexts))
	})
}

func completeNamespace(admin *admincluster.Connector) cobra.CompletionFunc {
	return completing(func(ctx context.Context, _ []string) []string { return objectNames(ctx, admin, gvr.Namespace, "") })
}

// completeClusters completes any number of clusters, and leaves out those that the command line already has.
func completeClusters(admin *admincluster.Connector) cobra.CompletionFunc {
	return completing(func(ctx context.Context, args []string) []string {
		names := objectNames(ctx, admin, gvr.WorkloadCluster, admin.Namespace())
		return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(args, name) })
	})
}

// completeArgs completes the name of an object in the command's namespace. If second is not nil, it completes the next
// argument with what second finds in that object.
func completeArgs[T any](admin *admincluster.Connector, kind schema.GroupVersionKind, second func(*T) []string) cobra.CompletionFunc {
	return completing(func(ctx context.Context, args []string) []string {
		switch {
		case len(args) == 0:
			return objectNames(ctx, admin, kind, admin.Namespace())
		case len(args) > 1 || second == nil:
			return nil
		}
		named := new(T)
		conn, err := admin.Connect(ctx)
		if err != nil || conn.Client.GetInto(ctx, object.NewRef(kind, admin.Namespace(), args[0]), named) != nil {
			return nil
		}
		return second(named)
	})
}

// completeVersion completes NAME@VERSION from the published templates or platforms.
func completeVersion(admin *admincluster.Connector, kind schema.GroupVersionKind) cobra.CompletionFunc {
	return completing(func(ctx context.Context, _ []string) (names []string) {
		published, _ := admincluster.List[struct {
			Spec v1.VersionedRef `json:"spec"`
		}](ctx, admin, kind, "")
		for _, p := range published {
			names = append(names, p.Spec.Name+"@"+p.Spec.Version)
		}
		return names
	})
}

// completeTemplate offers the names of the built-in and published templates, and files.
func completeTemplate(admin *admincluster.Connector) cobra.CompletionFunc {
	complete := completing(func(ctx context.Context, _ []string) (names []string) {
		builtin, _ := catalog.Builtin(ctx)
		published, _ := input.PublishedTemplates(ctx, admin)
		for _, t := range slices.Concat(builtin, published) {
			names = append(names, t.Spec.Name)
		}
		return names
	})
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		found, _ := complete(cmd, args, prefix)
		return found, cobra.ShellCompDirectiveDefault
	}
}

func objectNames(ctx context.Context, admin *admincluster.Connector, kind schema.GroupVersionKind, namespace string) (names []string) {
	conn, err := admin.Connect(ctx)
	if err != nil {
		return nil
	}
	found, _ := conn.Client.List(ctx, kind, namespace, "")
	for _, o := range found {
		names = append(names, o.GetName())
	}
	return names
}
