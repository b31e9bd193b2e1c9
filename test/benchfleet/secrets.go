package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// paddingBytes is in each unrelated Secret's data and again in its metadata, so that a cache of either would show.
const paddingBytes = 1 << 10

// unrelatedSecrets fills the records' own namespace with Secrets that none of them names. They stay for the later
// phases, so the restart shows an operator that finds them already there.
func (b *bench) unrelatedSecrets(ctx context.Context) error {
	if err := b.awaitSteadyState(ctx); err != nil {
		return err
	}
	last, values := b.small-1, object.NewRef(gvr.Secret, b.namespace, "values")
	if err := b.create(ctx, values, &corev1.Secret{StringData: map[string]string{"values.yaml": "greeting: before"}}); err != nil {
		return err
	}
	const useSecret = `{"spec": {"platform": {"values": null, "valuesFrom": [{"secretRef": {"name": "values"}}]}}}`
	if err := b.patch(ctx, b.recordRef(last), useSecret); err != nil {
		return err
	}
	if err := b.awaitReady(ctx, last, last+1); err != nil {
		return err
	}
	b.recordHeap(ctx, "secrets_before")

	padding := strings.Repeat("x", paddingBytes)
	_, err := b.measure(ctx, fmt.Sprint("secrets_", b.secrets), func() error {
		err := each(0, b.secrets, func(i int) error {
			return b.create(ctx, object.NewRef(gvr.Secret, b.namespace, fmt.Sprint("unrelated-", i)), &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"ballast": padding}},
				StringData: map[string]string{"ballast": padding},
			})
		})
		if err != nil {
			return err
		}
		// The operator's watch delivers this change only after all the unrelated Secrets.
		if err := b.patch(ctx, values, `{"stringData": {"values.yaml": "greeting: after"}}`); err != nil {
			return err
		}
		return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, waitTimeout, true, func(ctx context.Context) (bool, error) {
			return b.simulator.expect(ctx, last, "greeting", "after") == nil, nil
		})
	})
	if err != nil {
		return err
	}
	b.recordHeap(ctx, "secrets_after")
	return b.awaitReady(ctx, last, last+1)
}
