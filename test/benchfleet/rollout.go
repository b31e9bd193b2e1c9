package main

import (
	"context"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// timeRollout moves the first clusters to a new version, and measures from the Rollout's creation to its success.
func (b *bench) timeRollout(ctx context.Context, prefix string, clusters int) error {
	version, err := b.publish(ctx)
	if err != nil {
		return err
	}
	numbers := make([]string, clusters)
	for i := range numbers {
		numbers[i] = strconv.Itoa(i)
	}
	rollout := &v1.Rollout{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1.ShardLabel: b.operators[0].shard}},
		Spec: v1.RolloutSpec{
			Selector: metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: numberLabel, Operator: metav1.LabelSelectorOpIn, Values: numbers},
			}},
			To: v1.Versions{Platform: &v1.VersionedRef{Name: platformName, Version: version}},
			Stages: []v1.Stage{
				{Name: "canary", UpTo: new(intstr.FromInt32(1))},
				{Name: "tenth", UpTo: new(intstr.FromString("10%"))},
				{Name: "rest"},
			},
		},
	}
	name, ref := fmt.Sprint(prefix, "_", clusters), object.NewRef(gvr.Rollout, b.namespace, fmt.Sprint("to-", b.published))
	b.saveProfile(ctx, name, fmt.Sprint("profile?seconds=", clusters/20+1))
	_, err = b.measure(ctx, name, func() error {
		if err := b.create(ctx, ref, rollout); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, waitTimeout)
		defer cancel()
		return b.admin.Wait(ctx, ref, succeeded(clusters))
	})
	if err != nil {
		return err
	}
	b.record(name+"_peak_rss_mib", b.memory(b.operators[0], "VmHWM"))
	if b.simulator == nil {
		return nil
	}
	return each(0, clusters, func(i int) error { return b.simulator.expect(ctx, i, "version", version) })
}

func succeeded(clusters int) object.Check {
	return func(o *unstructured.Unstructured) (bool, string, error) {
		if o == nil {
			return false, "absent", nil
		}
		var rollout v1.Rollout
		if err := object.Into(o, &rollout); err != nil {
			return false, "", err
		}
		switch status := rollout.Status; {
		case status.Phase == v1.RolloutSucceeded && int(status.Counts.Done) == clusters:
			return true, "", nil
		case !status.Phase.Finished() && status.Phase != v1.RolloutBlocked,
			status.Phase == v1.RolloutSucceeded && status.Counts.Skipped == 0: // A cluster that was deferred is catching up.
			return false, status.Message, nil
		default:
			return false, "", fmt.Errorf("the rollout is %s with %d of %d done: %s", status.Phase, status.Counts.Done, clusters, status.Message)
		}
	}
}
