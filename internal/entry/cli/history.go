package cli

import (
	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
)

func newHistoryCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var output ui.Format
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "List what changed in a cluster, when, by whom, and how it ended",
		Long: `List a cluster's changes of versions and values, holds, approvals, uses of consents,
changed Secrets and repairs of drift, oldest first. A name that the API server has not
vouched for is marked as unverified.`,
		Example:           "  slipway history shop\n  slipway history shop -o json",
		SuggestFor:        []string{"log", "audit"},
		Args:              takes("NAME"),
		ValidArgsFunction: completeArgs[v1.WorkloadCluster](admin, gvr.WorkloadCluster, nil),
		RunE: func(cmd *cobra.Command, args []string) error {
			conn, record, err := admin.Record(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			entries, err := conn.Driver.History(cmd.Context(), keyOf(record))
			switch {
			case err != nil:
				return err
			case output != "":
				return streams.Encode(output, map[string]any{"items": entries})
			case len(entries) == 0:
				streams.Notef("%s has no history yet. It begins when a run ends.", keyOf(record))
			default:
				streams.PrintStyled(ui.DescribeHistory(entries, ui.TerminalWidth(streams.Out)))
			}
			return nil
		},
	}
	addOutputFlag(cmd, &output)
	return cmd
}
