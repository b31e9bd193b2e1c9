package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
)

// listOptions are the flags of "list" and "rollout list".
type listOptions struct {
	output        ui.Format
	allNamespaces bool
	selector      string
}

func newListCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List clusters, with the versions that they run",
		Long: `List clusters, with the versions that they run and their held steps.
A version shown as old->new is one that the cluster has yet to reach.`,
		Example: `  slipway list
  slipway list -A -l ring=canary
  slipway list -A -o json`,
		SuggestFor: []string{"get"},
		Args:       takes(),
		RunE:       func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	addOutputFlag(cmd, &o.output)
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "list the clusters of every namespace")
	cmd.Flags().StringVarP(&o.selector, "selector", "l", "", "list only records with these `labels`, as in env=prod,ring!=canary")
	return cmd
}

func (o *listOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) error {
	if _, err := labels.Parse(o.selector); err != nil {
		return problem.New("--selector: %v", err)
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	namespace, ifEmpty := o.scope(admin, "clusters")
	records, err := conn.Driver.List(ctx, namespace, o.selector)
	if err != nil {
		return err
	}
	for i := range records {
		ui.PrepareRecord(&records[i])
	}
	if o.selector != "" {
		ifEmpty = "No cluster matches " + o.selector + "."
	}
	return ui.PrintList(streams, o.output, records, o.columns(ui.ClusterTable(records)), ifEmpty)
}

// scope returns the namespace to list, which is empty for all, and what to say if it has no objects.
func (o *listOptions) scope(admin *admincluster.Connector, plural string) (namespace, ifEmpty string) {
	if o.allNamespaces {
		return "", "There are no " + plural + "."
	}
	return admin.Namespace(), fmt.Sprintf("There are no %s in namespace %s; -A looks in all.", plural, admin.Namespace())
}

// columns drops a table's first column, NAMESPACE, unless --all-namespaces is set.
func (o *listOptions) columns(table [][]string) [][]string {
	for i := range table {
		if !o.allNamespaces {
			table[i] = table[i][1:]
		}
	}
	return table
}
