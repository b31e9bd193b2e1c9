package capi

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/pkg/object"
)

// Connect returns a client of the workload cluster, and a function that closes it.
type Connect func(context.Context) (client *object.Client, closeClient func(), err error)

// waitForProvider is like wait, but also handles managed control planes and MachinePools. Their status may not show their
// version, or whether it reflects the latest spec, so it polls the workload cluster until that agrees.
func (w *waiter) waitForProvider(ctx context.Context, ready readyFunc, goal readiness.Goal) (readiness.Snapshot, error) {
	backoff := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: 15 * time.Second}
	for waiting, graceGiven := "", false; ; w.cachedUntil = (time.Time{}) {
		s, err := w.wait(ctx, ready, goal)
		if err != nil {
			return s, err
		}
		switch answer, err := w.askWorkload(ctx, s, goal); {
		case err == nil:
			waiting = answer
		case ctx.Err() == nil || waiting == "":
			waiting = "the cluster's API: " + err.Error()
		}
		pause := backoff.Step()
		if waiting == "" {
			left, link := readiness.GraceLeft(s, time.Now())
			if left <= 0 || graceGiven {
				return s, nil
			}
			pause, graceGiven = left, true
			waiting = link.String() + " does not say whether it has seen the change; giving it time to"
		}
		object.Report(ctx, "%s", waiting)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return s, &waitError{cluster: w.cluster, waiting: waiting, cause: ctx.Err()}
		}
	}
}

// askWorkload returns what the workload cluster itself shows to be unfinished, or "". It connects only for a managed control
// plane that reports no version, and for MachinePools.
func (w *waiter) askWorkload(ctx context.Context, s readiness.Snapshot, goal readiness.Goal) (string, error) {
	// Such a provider may choose the patch release, so only the minor version is compared.
	wanted := contract.Minor(contract.Text(s.ControlPlane, "spec.version"))
	askVersion := strings.HasPrefix(wanted, "v1.") && !contract.HasMachines(s.ControlPlane) && contract.RunningVersion(s.ControlPlane) == ""
	askNodes := len(goal.Pools(s)) > 0
	if !askVersion && !askNodes {
		return "", nil
	}
	client, closeClient, err := w.connect(ctx)
	if err != nil {
		return "", err
	}
	defer closeClient()
	if askVersion {
		defer context.AfterFunc(ctx, client.Close)() // The request takes no context.
		served, err := client.Discovery().ServerVersion()
		if err != nil {
			return "", err
		}
		if contract.Behind(served.GitVersion, wanted) {
			return fmt.Sprintf("control plane: its API is %s, not yet %s", served.GitVersion, wanted), nil
		}
	}
	if !askNodes {
		return "", nil
	}
	found, err := client.List(ctx, corev1.SchemeGroupVersion.WithKind("Node"), "", "")
	nodes := make([]corev1.Node, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		err = object.Into(found[i], &nodes[i])
	}
	return readiness.Nodes(s, nodes, goal), err
}
