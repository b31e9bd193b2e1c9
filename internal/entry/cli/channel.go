package cli

import (
	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
)

const followChannelHelp = `

It then follows the channel until no rollout is under way, and exits with 0 unless the last
one failed or is blocked. If no operator runs, this command does the work.`

func newChannelCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "channel",
		Short: "Keep a fleet on the versions and values of one object",
		Long: `Keep a fleet on the versions and values of one object. Records name a channel in place of
versions, and each edit of the channel reaches them through a rollout.`,
		Example: `  slipway channel apply -f staging.yaml
  slipway channel list
  slipway channel status prod`,
	}
	cmd.AddCommand(newChannelApplyCommand(streams, admin), newChannelListCommand(streams, admin), newChannelStatusCommand(streams, admin),
		newChannelApproveCommand(streams, admin), newChannelRetryCommand(streams, admin))
	return cmd
}

func newChannelApplyCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var files []string
	var noWait bool
	cmd := &cobra.Command{
		Use:     "apply -f FILE",
		Short:   "Create or edit channels, and follow their rollouts",
		Long:    "Create or edit channels, as kubectl or a GitOps tool would." + followChannelHelp,
		Example: "  slipway channel apply -f staging.yaml\n  slipway channel apply -f channels/ --no-wait",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			channels, err := input.Channels(ctx, streams.In, admin, files)
			if err != nil {
				return err
			}
			conn, err := admin.ConnectFor(ctx, gvr.Channel)
			if err != nil {
				return err
			}
			stored := make([]*v1.Channel, len(channels))
			for i, c := range channels {
				if stored[i], err = conn.Driver.ApplyChannel(ctx, c.Channel); err != nil {
					return c.Locate(err)
				}
				streams.Printf("channel %s is stored", keyOf(c))
			}
			for _, c := range stored {
				if err := (channelWatcher{streams, admin, conn, c}).carryOut(ctx, noWait); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "a `file` or folder of Channels, or - for stdin")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the channels are stored")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	return cmd
}

func newChannelListCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List channels, with the revision that each is on",
		Example: "  slipway channel list\n  slipway channel list -A -o json",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			namespace, ifEmpty := o.scope(admin, "channels")
			channels, err := admincluster.List[v1.Channel](cmd.Context(), admin, gvr.Channel, namespace)
			if err != nil {
				return err
			}
			return ui.PrintList(streams, o.output, channels, o.columns(ui.ChannelTable(channels)), ifEmpty)
		},
	}
	addOutputFlag(cmd, &o.output)
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "list the channels of every namespace")
	return cmd
}

func newChannelStatusCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var output ui.Format
	var watch bool
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show where a channel stands",
		Long: `Show a channel's revision, what it waits for, and the clusters that differ from it.

With --watch it follows the channel until no rollout is under way, and exits with 0 unless
the last one failed or is blocked.`,
		Example:           "  slipway channel status prod\n  slipway channel status prod --watch",
		Args:              takes("NAME"),
		ValidArgsFunction: completeArgs[v1.Channel](admin, gvr.Channel, nil),
		RunE: func(cmd *cobra.Command, args []string) error {
			conn, c, err := admin.Channel(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			watcher := channelWatcher{streams, admin, conn, c}
			switch {
			case output != "":
				c.ManagedFields = nil
				return streams.Encode(output, c)
			case !watch:
				streams.PrintChannel(c)
				return nil
			}
			if err := watcher.carryOut(cmd.Context(), true); err != nil {
				return err
			}
			return watcher.watch(cmd.Context(), nil)
		},
	}
	addOutputFlag(cmd, &output)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "follow the channel until no rollout is under way")
	cmd.MarkFlagsMutuallyExclusive("watch", "output")
	return cmd
}

func newChannelApproveCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve NAME [REVISION]",
		Short: "Let a channel take the revision of the one that it follows",
		Long: `Let a channel take the revision that the one it follows offers. With REVISION, it refuses if
another is on offer by now. "slipway rollout approve" approves a stage.` + followChannelHelp,
		Example: "  slipway channel approve prod\n  slipway channel approve prod 3f2a1b9c07",
		Args:    takes("NAME", "[REVISION]"),
	}
	return withChannelEdit(cmd, streams, admin, func(c *v1.Channel, args []string) (map[string]any, string, error) {
		switch offered := c.Status.Offered; {
		case offered == nil && c.Status.Phase == v1.RolloutAwaitingApproval:
			return nil, "", problem.New(`a stage of channel %s waits, and no revision; run "slipway rollout approve %s -n %s"`,
				c.Name, c.Status.Rollout, c.Namespace)
		case offered == nil || c.Spec.Follows == nil || !c.Spec.Follows.Approval:
			return nil, "", problem.New("channel %s has no revision to approve", c.Name)
		case len(args) == 2 && args[1] != offered.Name:
			return nil, "", problem.New("channel %s is now offered %s, and not %s; approve that one if you want it", c.Name, offered, args[1])
		default:
			return map[string]any{"approved": offered.Name}, offered.String() + " is approved", nil
		}
	})
}

func newChannelRetryCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retry NAME",
		Short:   "Start a new rollout after a channel's last one has failed",
		Long:    "Start a new rollout of the same revision, after a channel's last one has failed." + followChannelHelp,
		Example: "  slipway channel retry prod",
		Args:    takes("NAME"),
	}
	return withChannelEdit(cmd, streams, admin, func(c *v1.Channel, _ []string) (map[string]any, string, error) {
		if phase := c.Status.Phase; !phase.Finished() || phase == v1.RolloutSucceeded {
			return nil, "", problem.New("channel %s has no failed rollout to retry; %q says where it stands", c.Name, admin.Hint("channel status", c))
		}
		return map[string]any{"retries": c.Spec.Retries + 1}, "it tries again", nil
	})
}

// channelEdit returns the fields of a channel's spec to set and what that does, or refuses if its phase does not allow that.
type channelEdit func(c *v1.Channel, args []string) (spec map[string]any, done string, err error)

func withChannelEdit(cmd *cobra.Command, streams *ui.Streams, admin *admincluster.Connector, edit channelEdit) *cobra.Command {
	noWait := cmd.Flags().Bool("no-wait", false, "return once the channel is edited")
	cmd.ValidArgsFunction = completeArgs[v1.Channel](admin, gvr.Channel, nil)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		conn, c, err := admin.Channel(ctx, args[0])
		if err != nil {
			return err
		}
		spec, done, err := edit(c, args)
		if err != nil {
			return err
		}
		stored, err := conn.Client.Merge(ctx, channelRef(c), map[string]any{"metadata": map[string]any{"uid": c.UID}, "spec": spec})
		if err != nil {
			return err
		}
		c.Generation = stored.GetGeneration()
		streams.Printf("channel %s: %s", keyOf(c), done)
		return channelWatcher{streams, admin, conn, c}.carryOut(ctx, *noWait)
	}
	return cmd
}
