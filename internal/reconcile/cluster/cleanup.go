package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/provider"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/internal/workload/cleanup"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	defaultCleanupTimeout = 5 * time.Minute
	// listTimeout bounds one listing of a cluster's load balancers and volumes.
	listTimeout      = 30 * time.Second
	teardownAttempts = 10

	leftBehindKey = "leftovers"
	// These two keep a ConfigMap under the API's limit of 1 MiB.
	linesPerConfigMap = 500
	lineLimit         = 2000
)

// inspection is what a removal has found in a cluster that it is about to destroy.
type inspection struct {
	// deadline ends the waits of the inspection and of the clean-up.
	deadline time.Time
	// destroysVolumes says why the provider destroys disks with the cluster, if it does.
	destroysVolumes string
	// client is nil unless the cluster has answered. found lists the load balancers and volumes that were seen in it.
	client *object.Client
	found  cleanup.Resources
	// unchecked is why a cluster that should answer could not be inspected. It is set only under SkipCleanup.
	unchecked error
}

func (i inspection) destroys(volume cleanup.Volume) bool {
	return volume.OnMachines || i.destroysVolumes != ""
}

// inspect changes nothing. It stops the removal if the cluster cannot be checked, or if volumes would be destroyed.
func (r removal) inspect(ctx context.Context) (seen inspection, _ error) {
	s := r.scope
	reading, cancel := context.WithTimeout(ctx, requestsTimeout)
	defer cancel()
	live, err := r.ownCluster(reading)
	if live == nil || live.GetDeletionTimestamp() != nil {
		return seen, err
	}
	seen.deadline = time.Now().Add(cmp.Or(s.options.CleanupTimeout, defaultCleanupTimeout))
	seen.destroysVolumes = provider.Of(contract.Infrastructure(live).Kind).DestroysVolumes

	// People can use a cluster that Slipway has never reached, so the Cluster's status counts too.
	answered := r.state.found.InventoryWritten || s.record.Status.Endpoint != "" || readiness.Initialized(live)
	if !answered && s.api.connect(reading) != nil {
		return seen, cmp.Or(ctx.Err(), graph.Skip("the cluster's API has never answered, so there is nothing to clean up"))
	}
	// The first attempt has its whole timeout, however near the deadline is.
	err = within(requestsTimeout, s.api.connect)(ctx)
	if err != nil && time.Now().Before(seen.deadline) {
		limited, cancel := context.WithDeadline(ctx, seen.deadline)
		defer cancel()
		err = s.api.keepConnecting(limited, func(error) {})
	}
	if err == nil {
		seen.client = s.api.client
		seen.found, err = listResources(ctx, seen.client)
	}
	if err := r.checkVolumes(ctx, seen); err != nil {
		return seen, err
	}
	switch {
	case ctx.Err() != nil || err == nil:
		return seen, ctx.Err()
	case seen.destroysVolumes != "" && !s.record.Spec.Allows(v1.AllowDeleteVolumes):
		return seen, fmt.Errorf("the cluster stays until it can be checked for volumes, because %s; to destroy them unseen, run %s: %v",
			seen.destroysVolumes, r.deleteCommand("--skip-cleanup --delete-volumes"), err)
	case !s.record.Spec.Allows(v1.AllowSkipCleanup):
		return seen, r.blockedUntil("it can be checked for load balancers and volumes", err)
	}
	seen.unchecked = err
	consent.Used(ctx, v1.AllowSkipCleanup, "destroy a cluster that cannot be checked for load balancers and volumes")
	if seen.destroysVolumes != "" {
		consent.Used(ctx, v1.AllowDeleteVolumes, "destroy any volumes with the cluster")
	}
	return seen, graph.Skip("the cluster cannot be checked, and the record allows SkipCleanup")
}

// checkVolumes refuses to destroy a volume with the cluster unless the record allows it.
func (r removal) checkVolumes(ctx context.Context, seen inspection) error {
	var destroyed []string
	for _, volume := range seen.found.Volumes {
		if seen.destroys(volume) {
			destroyed = append(destroyed, volume.Description)
		}
	}
	switch {
	case len(destroyed) == 0:
		return nil
	case r.scope.record.Spec.Allows(v1.AllowDeleteVolumes):
		consent.Used(ctx, v1.AllowDeleteVolumes, "destroy with the cluster: %s", graph.Some(destroyed))
		return nil
	}
	// This is not a problem.Problem, because the user may delete the volumes instead, which only a retry would notice.
	return fmt.Errorf("the cluster stays, because volumes would be destroyed with it (%s); "+
		"save their data, then delete them, or allow DeleteVolumes with %s: %s",
		cmp.Or(seen.destroysVolumes, "they are on its machines"), r.deleteCommand("--delete-volumes"), graph.Some(destroyed))
}

// cleanUp removes what would outlive the machines, and stores a list of whatever stays.
func (r removal) cleanUp(ctx context.Context, seen inspection) error {
	switch {
	case seen.client != nil:
	case seen.unchecked != nil:
		unknown := fmt.Sprintf("any load balancers and volumes, since the cluster could not be checked: %v", seen.unchecked)
		return recordLeftBehind(ctx, r.scope, []string{unknown})
	default:
		return nil
	}
	failure := r.tearDown(ctx, seen)
	maySkip := r.scope.record.Spec.Allows(v1.AllowSkipCleanup)
	if failure == nil || maySkip {
		// If the cluster has stopped answering, the first listing is the best that is known.
		left, err := listResources(ctx, seen.client)
		if err == nil {
			seen.found = left
		}
		if err == nil && len(left.LoadBalancers) > 0 {
			err = fmt.Errorf("still there: %s", graph.Some(left.LoadBalancers))
		}
		failure = cmp.Or(failure, err)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case failure != nil && !maySkip:
		return r.blockedUntil("its clean-up is done", failure)
	}
	// A volume may have been made since the first listing.
	if err := r.checkVolumes(ctx, seen); err != nil {
		return err
	}
	for i, volume := range seen.found.Volumes {
		if seen.destroys(volume) {
			seen.found.Volumes[i].Description += ", unless it is destroyed with the cluster"
		}
	}
	lines := seen.found.Lines()
	if failure != nil {
		consent.Used(ctx, v1.AllowSkipCleanup, "destroy a cluster whose clean-up failed")
		lines = append(lines, fmt.Sprintf("whatever the clean-up failed to remove: %v", failure))
	}
	return recordLeftBehind(ctx, r.scope, lines)
}

func (r removal) tearDown(ctx context.Context, seen inspection) error {
	ctx, cancel := context.WithDeadline(ctx, seen.deadline)
	defer cancel()
	// Discovery and Helm ignore the deadline, but they stop when their client is closed.
	client, err := object.NewClient(seen.client.Config())
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	options := workload.TeardownOptions{ID: r.state.id, DeleteVolumes: r.scope.record.Spec.Allows(v1.AllowDeleteVolumes)}
	// A failure may be one lost request, so it is retried. The last failure says more than the deadline's error would.
	attempts := 0
	_ = retry(ctx, 200*time.Millisecond, 5*time.Second, func(ctx context.Context) (bool, error) {
		attempts++
		err = workload.Teardown(ctx, client, options)
		return err == nil || problem.Is(err) || attempts == teardownAttempts, nil
	})
	return err
}

func listResources(ctx context.Context, client *object.Client) (cleanup.Resources, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	return cleanup.Inspect(ctx, client)
}

// blockedUntil says why a removal stops. It does not wrap the cause, so that the run is retried even after bad input.
func (r removal) blockedUntil(condition string, cause error) error {
	return fmt.Errorf("the cluster stays until %s; to destroy it anyway, and leave any load balancers at the provider, "+
		"allow SkipCleanup with %s: %v", condition, r.deleteCommand("--skip-cleanup"), cause)
}

func (r removal) deleteCommand(flags string) string {
	return fmt.Sprintf(`"slipway delete %s -n %s %s"`, r.scope.record.Name, r.scope.record.Namespace, flags)
}

// recordLeftBehind lists what a removal leaves in ConfigMaps, the log and an Event, and returns the calling step's result.
// The ConfigMaps are in Slipway's namespace, where they outlast the record and its namespace. Nothing deletes them.
func recordLeftBehind(ctx context.Context, s *scope, items []string) error {
	if len(items) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestsTimeout)
	defer cancel()
	key := keyOf(s.record)
	var lines, names []string
	for _, item := range items {
		line := shorten(strings.Join(strings.Fields(item), " "), lineLimit)
		logging.From(ctx).Warn("left behind", "what", line)
		lines = append(lines, line)
	}
	for part := range slices.Chunk(lines, linesPerConfigMap) {
		// The name follows from the content, so a second run, or a later cluster of this name, overwrites no list.
		text := strings.Join(part, "\n") + "\n"
		digest := sha256.Sum256([]byte(string(s.record.UID) + text))
		list, err := object.From(&corev1.ConfigMap{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{
				Namespace: v1.SystemNamespace,
				Name:      fmt.Sprintf("leftovers.%s.%s.%x", key.Namespace, key.Name, digest[:5]),
				Labels:    map[string]string{v1.LeftoversLabel: string(s.record.UID), "clusterctl.cluster.x-k8s.io/move": ""},
			},
			Data: map[string]string{"record": key.String(), leftBehindKey: text},
		})
		if err != nil {
			return err
		}
		if _, err := s.admin.Apply(ctx, list, object.Owner{ID: leftBehindKey}); err != nil {
			return fmt.Errorf("storing the list of what stays: %w", err)
		}
		names = append(names, v1.SystemNamespace+"/"+list.GetName())
	}
	message := fmt.Sprintf("left behind, and listed in ConfigMap %s: %s", graph.Some(names), graph.Some(lines))
	recordEvent(ctx, s, true, "LeftBehind", message)
	return graph.Skip("%s", message)
}

// Leftovers returns the sorted lines that recordLeftBehind has stored for a record.
func (e *Engine) Leftovers(ctx context.Context, record *v1.WorkloadCluster) ([]string, error) {
	lists, err := e.Admin.List(ctx, gvr.ConfigMap, v1.SystemNamespace, v1.LeftoversLabel+"="+string(record.UID))
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, list := range lists {
		text, _, _ := unstructured.NestedString(list.Object, "data", leftBehindKey)
		for line := range strings.Lines(text) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines), nil
}
