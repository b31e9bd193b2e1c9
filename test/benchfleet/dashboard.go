package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

const dashboardRecords = 5000

// dashboard stores records with made-up statuses, which no operator serves, and times the page in Chromium.
func (b *bench) dashboard(ctx context.Context) error {
	if err := b.newFleet(ctx, "dashboard"); err != nil {
		return err
	}
	err := each(0, dashboardRecords, func(i int) error {
		platform := v1.VersionedRef{Name: platformName, Version: fmt.Sprintf("1.%d.0", i%3)}
		record := &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{Existing: &v1.Existing{Agent: &v1.Agent{}}, Platform: &v1.PlatformSelection{VersionedRef: platform}}}
		record.Labels = map[string]string{
			v1.ShardLabel: "none", numberLabel: strconv.Itoa(i), "env": []string{"dev", "prod"}[i%2], "region": fmt.Sprint("r", i%12),
		}
		if err := b.create(ctx, b.recordRef(i), record); err != nil {
			return err
		}
		_, err := b.admin.Merge(ctx, b.recordRef(i), map[string]any{"status": madeUpStatus(platform, i%50 == 49)}, "status")
		return err
	})
	if err != nil {
		return err
	}
	out, err := b.output(ctx, "node", "ui/test/fleet-bench.mjs", b.kubeconfig, b.namespace, strconv.Itoa(dashboardRecords))
	var figures map[string]float64
	if err == nil {
		err = json.Unmarshal([]byte(out), &figures)
	}
	for _, name := range slices.Sorted(maps.Keys(figures)) {
		b.record("dashboard_"+name, figures[name])
	}
	return err
}

// madeUpStatus is that of a cluster with 20 steps.
func madeUpStatus(platform v1.VersionedRef, unreachable bool) v1.WorkloadClusterStatus {
	status := v1.WorkloadClusterStatus{
		ObservedGeneration: 1, LastChecked: new(metav1.Now()), Running: v1.Versions{Platform: &platform, KubernetesVersion: "v1.34.3"}, Steps: v1.Count{Ready: 20, Total: 20},
	}
	for _, kind := range []string{v1.ConditionReady, v1.ConditionReachable, v1.ConditionPlatformReady} {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: v1.ReasonSucceeded, LastTransitionTime: metav1.Now()}
		if unreachable && kind != v1.ConditionPlatformReady {
			condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, v1.ReasonUnreachable, "the cluster's API does not answer"
		}
		status.Conditions = append(status.Conditions, condition)
	}
	for i := range status.Steps.Total {
		status.Graph += v1.StepGraph(fmt.Sprintf("release-%d Ready release-%d\n", i+1, i))
	}
	return status
}
