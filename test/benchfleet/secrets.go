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

// ballastBytes is in each unrelated Secret's data and again in its metadata, so that a cache of either would show.
const ballastBytes = 1 << 10

// unrelatedSecrets fills the records' own namespace with Secrets that none of them names. They stay for the later
// phases, so the restart shows an operator that finds them already there.
func (b *bench) unrelatedSecrets(ctx context.Context) error {
	if err := b.rest(ctx); err != nil {
		return err
	}
	witness, values := b.large-1, object.NewRef(gvr.Secret, b.namespace, "values")
	if err := b.create(ctx, values, &corev1.Secret{StringData: map[string]string{"values.yaml": "greeting: before"}}); err != nil {
		return err
	}
	if err := b.patch(ctx, b.recordRef(witness), `{"spec": {"platform": {"values": null, "valuesFrom": [{"secretRef": {"name": "values"}}]}}}`); err != nil {
		return err
	}
	if err := b.awaitReady(ctx, witness, witness+1); err != nil {
		return err
	}
	b.recordHeap(ctx, "secrets_before")

	ballast := strings.Repeat("x", ballastBytes)
	_, err := b.measure(ctx, fmt.Sprint("secrets_", b.secrets), func() error {
		err := each(0, b.secrets, func(i int) error {
			return b.create(ctx, object.NewRef(gvr.Secret, b.namespace, fmt.Sprint("unrelated-", i)), &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"ballast": ballast}},
				StringData: map[string]string{"ballast": ballast},
			})
		})
		if err != nil {
			return err
		}
		// The operator can have seen this change only behind all the others.
		if err := b.patch(ctx, values, `{"stringData": {"values.yaml": "greeting: after"}}`); err != nil {
			return err
		}
		return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
			return b.simulator.expect(ctx, witness, "greeting", "after") == nil, nil
		})
	})
	if err != nil {
		return err
	}
	b.recordHeap(ctx, "secrets_after")
	return b.awaitReady(ctx, witness, witness+1)
}
