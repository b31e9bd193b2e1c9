package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// listOptions are the flags of "list", "channel list" and "rollout list".
type listOptions struct {
	output        ui.Format
	allNamespaces bool
	selector      string
	wide, watch   bool
}

// listFormat is the --output of "list", which also takes "wide". It implements pflag.Value.
type listFormat struct {
	*ui.Format
	wide *bool
}

func (f listFormat) Set(value string) error {
	*f.wide, *f.Format = value == "wide", ""
	if !*f.wide && f.Format.Set(value) != nil {
		return errors.New("use json, yaml or wide")
	}
	return nil
}

func newListCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List clusters, with the versions that they run",
		Long: `List clusters, with the versions that they run, their held steps, and the latest drift.
A version shown as old->new is one that the cluster has yet to reach. A note after the
table names the clusters that were assigned other versions than their records say.`,
		Example: `  slipway list
  slipway list -A -l ring=canary
  slipway list -A -o wide --watch
  slipway list -A -o json`,
		SuggestFor: []string{"get"},
		Args:       takes(),
		RunE:       func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	cmd.Flags().VarP(listFormat{&o.output, &o.wide}, "output", "o", "print json or yaml, or wide for more columns")
	_ = cmd.RegisterFlagCompletionFunc("output", oneOf("json", "yaml", "wide"))
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "keep showing changes, until Ctrl-C")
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
	if o.watch {
		return o.watchRecords(ctx, streams, conn.Client, namespace, ifEmpty)
	}
	err = ui.PrintList(streams, o.output, records, o.columns(ui.ClusterTable(records, o.wide)), ifEmpty)
	if o.output == "" {
		streams.NoteOverridden(records)
	}
	return err
}

// watchRecords prints the list, and then each record that changes or goes, as "kubectl get --watch" does.
func (o *listOptions) watchRecords(ctx context.Context, streams *ui.Streams, client *object.Client, namespace, ifEmpty string) error {
	var seen map[types.UID]*unstructured.Unstructured
	rows := ui.NewRowPrinter(streams)
	err := client.WaitAll(ctx, gvr.WorkloadCluster, namespace, o.selector, func(all []*unstructured.Unstructured) (bool, string, error) {
		if seen == nil && len(all) == 0 {
			streams.Notef("%s", ifEmpty)
		}
		now := map[types.UID]*unstructured.Unstructured{}
		var changed, gone []*unstructured.Unstructured
		for _, live := range all {
			now[live.GetUID()] = live
			if last := seen[live.GetUID()]; last == nil || last.GetResourceVersion() != live.GetResourceVersion() {
				changed = append(changed, live)
			}
		}
		for uid, last := range seen {
			if now[uid] == nil {
				gone = append(gone, last)
			}
		}
		seen = now
		return false, "", o.printChanges(streams, rows, changed, gone)
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (o *listOptions) printChanges(streams *ui.Streams, rows *ui.RowPrinter, changed, gone []*unstructured.Unstructured) error {
	records := make([]v1.WorkloadCluster, len(changed)+len(gone))
	for i, live := range slices.Concat(changed, gone) {
		if err := object.Into(live, &records[i]); err != nil {
			return err
		}
		ui.PrepareRecord(&records[i])
	}
	if o.output == "" {
		table := ui.ClusterTable(records, o.wide)
		for _, row := range table[1+len(changed):] {
			row[slices.Index(table[0], "STATE")] = "Gone"
		}
		rows.Print(o.columns(table))
		return nil
	}
	for _, record := range records {
		if o.output != "json" {
			streams.Printf("---")
		}
		if err := streams.Encode(o.output, record); err != nil {
			return err
		}
	}
	return nil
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
