package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
)

type deleteOptions struct {
	driver                                                  driver.RunOptions
	yes, ignoreNotFound, orphan, skipCleanup, deleteVolumes bool
	timeout                                                 time.Duration
}

func newDeleteCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o deleteOptions
	cmd := &cobra.Command{
		Use:   "delete NAME...",
		Short: "Destroy clusters and delete their records",
		Long: `Destroy a cluster and delete its record, even if its deletionPolicy is Protect.
It first asks you to type the name of each.

Load balancers go before the machines. While one remains, or the cluster cannot be
checked, the machines and the record stay, unless you pass --skip-cleanup. Volumes are
left and listed. If one would be destroyed with the cluster, nothing is deleted without
--delete-volumes. Each of those flags adds a consent to the record's spec.allow.

With --orphan or deletionPolicy Orphan, and for a cluster that was made elsewhere, only
the record and its registrations go.`,
		Example: `  slipway delete shop
  slipway delete shop-eu shop-us --yes --no-wait
  slipway delete shop --skip-cleanup --cleanup-timeout 10s
  slipway delete shop --orphan`,
		Args:              takes("NAME..."),
		ValidArgsFunction: completeClusters(admin),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&o.ignoreNotFound, "ignore-not-found", false, "pass over a name that no cluster has")
	flags.BoolVar(&o.orphan, "orphan", false, "delete only the record, and leave the cluster running")
	flags.BoolVar(&o.driver.NoWait, "no-wait", false,
		"return once the machines' removal has begun, and leave the rest to the operator or the next delete")
	flags.DurationVar(&o.driver.CleanupTimeout, "cleanup-timeout", 5*time.Minute,
		"how long to wait for the clean-up inside the cluster before failing, or with --skip-cleanup before going on")
	flags.BoolVar(&o.skipCleanup, "skip-cleanup", false,
		"allow SkipCleanup: go on if the clean-up fails, though load balancers may be left at the provider")
	flags.BoolVar(&o.deleteVolumes, "delete-volumes", false,
		"allow DeleteVolumes: delete every volume claim, and let volumes be destroyed with the cluster")
	addTimeoutFlag(cmd, &o.timeout)
	return cmd
}

func (o *deleteOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, names []string) error {
	switch {
	case o.driver.CleanupTimeout < 0:
		return problem.New("--cleanup-timeout is %s; give a positive duration, such as 10m", o.driver.CleanupTimeout)
	case o.orphan && o.deleteVolumes:
		return problem.New("--orphan leaves the cluster and its volumes; drop it or --delete-volumes")
	}
	if o.skipCleanup {
		o.driver.Allow = append(o.driver.Allow, v1.AllowSkipCleanup)
	}
	if o.deleteVolumes {
		o.driver.Allow = append(o.driver.Allow, v1.AllowDeleteVolumes)
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	var removals []removal
	var problems []error
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		_, record, err := admin.Record(ctx, name)
		_, notFound := errors.AsType[admincluster.NoRecordError](err)
		if err == nil {
			removals = append(removals, removalOf(record, o.orphan))
		} else if !notFound || !o.ignoreNotFound {
			problems = append(problems, err)
		}
	}
	if len(problems) > 0 || len(removals) == 0 {
		return errors.Join(problems...)
	}
	if !o.yes {
		if err := confirm(ctx, streams, removals); err != nil {
			return err
		}
	}
	ctx, cancel := withTimeout(ctx, o.timeout)
	defer cancel()
	rerun := "the same delete again"
	if len(names) > 1 && !o.ignoreNotFound {
		rerun = "the same delete with --ignore-not-found" // Some of the records may be gone by then.
	}
	return withRerunHint(ctx, streams, remove(ctx, streams, conn.Driver, removals, o.driver), rerun)
}

// removal is one cluster of a delete command.
type removal struct {
	key    driver.Key
	record *v1.WorkloadCluster
	// orphan is set if only the record is deleted, and the cluster keeps running.
	orphan bool
	// begun is set if an earlier delete may have started to destroy the cluster.
	begun bool
}

const cannotUndo = "its removal had begun, and Cluster API goes on with any deletion that it was given"

func removalOf(record *v1.WorkloadCluster, orphanFlag bool) removal {
	orphan := record.Spec.Existing != nil || record.Spec.DeletionPolicy == v1.DeletionOrphan
	return removal{key: keyOf(record), record: record, orphan: orphan || orphanFlag, begun: record.DeletionTimestamp != nil && !orphan}
}

func remove(ctx context.Context, streams *ui.Streams, d *driver.Driver, removals []removal, options driver.RunOptions) error {
	keys := make([]driver.Key, len(removals))
	for i, r := range removals {
		keys[i] = r.key
	}
	failures := withProgress(streams, "Deleting", keys, options, func(i int, options driver.RunOptions) error {
		remove := d.Remove
		if removals[i].orphan {
			// spec.deletionPolicy may have changed since it was read, and the user has not agreed to destroy the cluster.
			remove = d.Orphan
		}
		err := remove(ctx, keys[i], options)
		if err != nil && len(keys) > 1 {
			return fmt.Errorf("%s: %w", keys[i], err)
		}
		return err
	})
	for i, r := range removals {
		switch {
		case failures[i] != nil:
			continue
		case r.orphan && r.begun:
			streams.Printf("%s is no longer managed by Slipway; %s", r.key, cannotUndo)
		case r.orphan:
			streams.Printf("%s is no longer managed by Slipway; the cluster still runs", r.key)
		case options.NoWait:
			streams.Printf("%s is being deleted; the operator or the next delete finishes it", r.key)
		default:
			streams.Printf("%s is deleted", r.key)
		}
		printLeftBehind(ctx, streams, d, r)
	}
	return errors.Join(failures...)
}

// printLeftBehind reads the list from the admin cluster, because the operator may have done the removal while this command waited.
func printLeftBehind(ctx context.Context, streams *ui.Streams, d *driver.Driver, r removal) {
	objects, err := d.Leftovers(ctx, r.record)
	if err != nil {
		streams.Warn(fmt.Sprintf("cannot tell what %s left behind: %v", r.key, err))
	}
	if len(objects) == 0 {
		return
	}
	streams.Printf(`Left behind, as listed by "kubectl -n %s get configmaps -l %s=%s -o yaml":`,
		v1.SystemNamespace, v1.LeftoversLabel, r.record.UID)
	for _, line := range objects {
		streams.Printf("  %s", line)
	}
}

// confirm asks for the name of each cluster in turn, before any is deleted.
func confirm(ctx context.Context, streams *ui.Streams, removals []removal) error {
	answers := bufio.NewReader(streams.In)
	for _, r := range removals {
		switch {
		case r.orphan && r.begun:
			streams.Notef("This deletes the record of %s, but may not save the cluster: %s.", r.key, cannotUndo)
		case r.orphan:
			streams.Notef("This deletes the record of %s. The cluster keeps running.", r.key)
		default:
			machines := ui.Quantity(int(r.record.Status.Machines.Total), "machine")
			streams.Notef("This destroys the cluster %s, its %s and all that runs on it.", r.key, machines)
		}
		_, _ = fmt.Fprint(streams.Err, "Type its name to go on: ")
		answer, err := input.Interruptible(ctx, func() ([]byte, error) { return answers.ReadBytes('\n') })
		if err != nil && ctx.Err() != nil {
			_, _ = fmt.Fprintln(streams.Err, "\nNothing was deleted.")
			return exitFailed
		}
		if len(answer) == 0 || ui.TerminalWidth(streams.Err) == 0 {
			_, _ = fmt.Fprintln(streams.Err) // No terminal has echoed a newline.
		}
		if len(answer) == 0 {
			return problem.New("there was no answer, so nothing was deleted; pass --yes to delete without being asked")
		}
		if strings.TrimSpace(string(answer)) != r.key.Name {
			return problem.New("that is not %q, so nothing was deleted", r.key.Name)
		}
	}
	return nil
}
