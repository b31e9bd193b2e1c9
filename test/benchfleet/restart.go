package main

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// restart measures a new operator until it has reconciled every cluster. As it starts, one record gets an edit that gives a
// value what it has by default, so that its cluster needs no write either.
func (b *bench) restart(ctx context.Context) error {
	b.stopOperators()
	_, err := b.measure(ctx, "restart", func() error {
		began, edited := time.Now(), b.large/2
		o, err := b.startOperator(ctx, simulatedShard)
		if err != nil {
			return err
		}
		b.saveProfile(ctx, "restart", "profile?seconds=20")
		if err := b.patch(ctx, b.recordRef(edited), `{"spec": {"platform": {"values": {"greeting": "hello"}}}}`); err != nil {
			return err
		}
		if err := b.awaitReady(ctx, edited, edited+1); err != nil {
			return err
		}
		b.record("restart_edit_s", time.Since(began).Seconds())
		return o.awaitRuns(ctx, b.large)
	})
	if err != nil {
		return err
	}
	b.recordPeak()
	return b.requireNoWrites("restart")
}

func (b *bench) requireNoWrites(name string) error {
	if writes := b.results[name+"_writes"]; writes > 0 {
		return fmt.Errorf("settled clusters got %v writes", writes)
	}
	return nil
}

// replicas adds two replicas to the operator of the small fleet, runs a rollout on all three, and then kills one.
func (b *bench) replicas(ctx context.Context) error {
	_, err := b.measure(ctx, "replicas", func() error {
		for range 2 {
			if _, err := b.startOperator(ctx, simulatedShard); err != nil {
				return err
			}
		}
		return b.awaitShares(ctx, b.small)
	})
	if err != nil {
		return err
	}
	if err := b.requireNoWrites("replicas"); err != nil {
		return err
	}
	before := b.eachOperator(ctx, "slipway_runs_total")
	if err := b.timeRollout(ctx, "replicas_rollout", b.small); err != nil {
		return err
	}
	shares, runs := b.eachOperator(ctx, "slipway_clusters"), b.eachOperator(ctx, "slipway_runs_total")
	for i := range b.operators {
		b.record(fmt.Sprint("replica_", i, "_clusters"), shares[i])
		b.record(fmt.Sprint("replica_", i, "_rollout_runs"), runs[i]-before[i])
	}

	lost := b.operators[2]
	b.operators = b.operators[:2]
	_ = lost.cmd.Process.Kill() // stop waits for it.
	lost.stop()
	if _, err := b.measure(ctx, "replica_lost", func() error { return b.awaitShares(ctx, b.small) }); err != nil {
		return err
	}
	b.operators[1].stop()
	b.operators = b.operators[:1]
	if err := b.awaitShares(ctx, b.small); err != nil {
		return err
	}
	return b.requireNoWrites("replica_lost")
}

func (b *bench) eachOperator(ctx context.Context, metric string, labels ...string) (values []float64) {
	for _, o := range b.operators {
		value, err := o.metric(ctx, metric, labels...)
		b.noteReadErr(err)
		values = append(values, value)
	}
	return values
}

// awaitShares waits until the running operators know of each other and of no more, have the clusters between them, and have
// no cluster queued or at work.
func (b *bench) awaitShares(ctx context.Context, clusters int) error {
	const ofClusters = `name="workloadcluster"`
	return wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, waitTimeout, true, func(ctx context.Context) (bool, error) {
		replicas, shares := b.eachOperator(ctx, "slipway_replicas"), b.eachOperator(ctx, "slipway_clusters", `state="Ready"`)
		queued, working := b.eachOperator(ctx, "workqueue_depth", ofClusters), b.eachOperator(ctx, "controller_runtime_active_workers", `controller="workloadcluster"`)
		left, settled := clusters, true
		for i := range b.operators {
			left, settled = left-int(shares[i]), settled && int(replicas[i]) == len(b.operators) && queued[i]+working[i] == 0
		}
		return settled && left == 0, b.readErr
	})
}
