package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/pkg/driver"
)

func newDeleteCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Destroy a cluster and delete its record",
		Long: `Destroy a cluster and delete its record, even if its deletionPolicy is Protect.
It first asks you to type the cluster's name.

Load balancers go before the machines. Volumes are kept and listed, unless the record
allows DeleteVolumes. With --orphan or deletionPolicy Orphan, and for a cluster that
was made elsewhere, only the record goes.`,
		Example: `  slipway delete shop
  slipway delete shop --yes --no-wait
  slipway delete shop --orphan`,
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeClusters,
	}
	var options driver.RunOptions
	flags := cmd.Flags()
	yes := flags.BoolP("yes", "y", false, "do not ask")
	absentIsFine := flags.Bool("ignore-not-found", false, "succeed if there is no such cluster")
	orphan := flags.Bool("orphan", false, "delete only the record, and leave the cluster running")
	flags.BoolVar(&options.NoWait, "no-wait", false, "return once the machines' removal has begun, and leave the rest to the operator or the next delete")
	flags.DurationVar(&options.CleanupTimeout, "cleanup-timeout", 5*time.Minute, "how long to try cleaning up inside the cluster before its machines go anyway")
	timeout := addTimeoutFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, record, err := a.record(cmd.Context(), args[0])
		if _, missing := errors.AsType[missingRecord](err); missing && *absentIsFine {
			return nil
		} else if err != nil {
			return err
		}
		key := a.key(record.Name)
		keeps := *orphan || record.Spec.Existing != nil || record.Spec.DeletionPolicy == v1.DeletionOrphan
		if !*yes {
			if err := a.confirmDeletion(cmd.Context(), record, keeps); err != nil {
				return err
			}
		}
		ctx, cancel := withTimeout(cmd.Context(), *timeout)
		defer cancel()
		view := a.startProgress("Deleting " + key.String())
		options.Progress = view.observer("")
		remove := d.Remove
		if *orphan {
			remove = d.Orphan
		}
		err = remove(ctx, key, options)
		view.finish(err == nil)
		switch {
		case err != nil:
			return a.unfinished(ctx, err, "delete")
		case keeps:
			a.printf("%s is no longer managed by Slipway; the cluster still runs", key)
		case options.NoWait:
			a.printf("%s is being deleted; the operator or the next delete finishes it", key)
		default:
			a.printf("%s is deleted", key)
		}
		return nil
	}
	return cmd
}

func (a *app) confirmDeletion(ctx context.Context, record *v1.WorkloadCluster, keeps bool) error {
	if keeps {
		a.notef("This deletes the record of %s/%s. The cluster keeps running.", record.Namespace, record.Name)
	} else {
		a.notef("This destroys the cluster %s/%s, its %s and all that runs on it.", record.Namespace, record.Name, quantity(int(record.Status.Machines.Total), "machine"))
	}
	_, _ = fmt.Fprint(a.stderr, "Type its name to go on: ")

	// A read cannot be cancelled. After Ctrl-C this goroutine ends with the process.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- line
	}()
	select {
	case <-ctx.Done():
		a.notef("\nNothing was deleted.")
		return exitFailed
	case answer := <-answers:
		if answer == "" || terminalWidth(a.stderr) == 0 {
			a.notef("")
		}
		if answer == "" {
			return problem.New("there was no answer, so nothing was deleted; pass --yes to delete without being asked")
		}
		if strings.TrimSpace(answer) != record.Name {
			return problem.New("that is not %q, so nothing was deleted", record.Name)
		}
		return nil
	}
}
