package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/entry/operator"
	"slipway.dev/slipway/pkg/gvr"
)

type uninstallOptions struct {
	yes     bool
	timeout time.Duration
}

func newUninstallCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o uninstallOptions
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Slipway from the admin cluster, and leave every cluster running",
		Long: `Remove the operator, Slipway's CRDs with all their objects, its policies, its state and
its namespace. It contacts no workload cluster, whatever a record's deletion policy, and
leaves Cluster API's objects, the registrations and your Secrets.

It is safe to interrupt, and to run again.`,
		Example: "  slipway uninstall\n  slipway uninstall --context admin --yes",
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	addTimeoutFlag(cmd, &o.timeout)
	return cmd
}

func (o *uninstallOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) error {
	if admin.NamespaceFlag != "" {
		return problem.Field("--namespace", `uninstall is for all namespaces; "slipway delete --orphan" lets go of single clusters`)
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	records, err := conn.Driver.CheckUninstall(ctx)
	if err != nil {
		return err
	}
	if err := checkNoOutsideOperator(ctx, conn, records); err != nil {
		return err
	}
	var throughFlux []string
	for _, record := range records {
		if record.Status.Delivery == v1.DeliveryFlux {
			throughFlux = append(throughFlux, record.Namespace+"/"+record.Name)
		}
	}
	if len(throughFlux) > 0 {
		streams.Warn(fmt.Sprintf(`Flux in %s takes its charts from that cluster's namespace %s, which must then stay; "slipway delete --orphan" moves them out first`,
			graph.Some(throughFlux), v1.SystemNamespace))
	}
	if !o.yes {
		streams.Notef("This removes Slipway from %s, with %s and all channels, rollouts, templates, platforms and histories. Every cluster keeps running.",
			conn.Config.Host, ui.Quantity(len(records), "record"))
		_, _ = fmt.Fprint(streams.Err, `Type "uninstall" to go on: `)
		answer, _ := input.Interruptible(ctx, func() ([]byte, error) { return bufio.NewReader(streams.In).ReadBytes('\n') })
		if strings.TrimSpace(string(answer)) != "uninstall" {
			_, _ = fmt.Fprintln(streams.Err)
			return problem.New("nothing was removed; pass --yes to uninstall without being asked")
		}
	}
	ctx, cancel := withTimeout(ctx, o.timeout)
	defer cancel()
	kept, err := conn.Driver.Uninstall(ctx)
	if err != nil {
		return withRerunHint(ctx, streams, err, "the same uninstall again")
	}
	streams.Printf("Slipway is removed from the admin cluster at %s.", conn.Config.Host)
	if len(kept) > 0 {
		streams.Printf("The namespace %s stays, because deleting it would delete these:", v1.SystemNamespace)
	}
	for _, ref := range kept {
		streams.Printf("  %s", ui.OneLine(ref.String()))
	}
	return nil
}

// checkNoOutsideOperator refuses while an operator runs that uninstall cannot stop.
func checkNoOutsideOperator(ctx context.Context, conn *admincluster.Connection, records []v1.WorkloadCluster) error {
	deployments, err := conn.Client.List(ctx, gvr.Deployment, v1.SystemNamespace, "app.kubernetes.io/name=slipway")
	if err != nil || len(deployments) > 0 {
		return err
	}
	shards := sets.New("")
	for _, record := range records {
		shards.Insert(record.Labels[v1.ShardLabel])
	}
	for shard := range shards {
		if running, err := operator.Running(ctx, conn.Client, shard); err != nil || running {
			return cmp.Or(err, problem.New("an operator is running, or stopped less than 30 s ago; stop it, and try again"))
		}
	}
	return nil
}
