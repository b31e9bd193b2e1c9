package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"slipway.dev/slipway/test/harness"
)

// Each fleet is a shard, so that the operator of the simulated one leaves the real one's records alone.
const realShard, simulatedShard = "real", "simulated"

// realFleet installs, upgrades and checks clusters that have real control planes.
func (b *bench) realFleet(ctx context.Context) error {
	if err := b.newFleet(ctx, realShard); err != nil {
		return err
	}
	if err := b.startChannel(ctx, realShard); err != nil {
		return err
	}
	b.stopOperators()
	clusters := make([]*harness.Cluster, b.real)
	defer func() {
		b.stopOperators()
		for _, c := range clusters {
			if c != nil {
				b.noteReadErr(c.Delete())
			}
		}
	}()
	err := each(0, b.real, func(i int) (err error) {
		clusters[i], err = harness.StartCluster(harness.ClusterOptions{})
		if err != nil {
			return err
		}
		kubeconfig, err := os.ReadFile(clusters[i].Kubeconfig)
		if err != nil {
			return err
		}
		return b.adopt(ctx, i, realShard, kubeconfig)
	})
	if err != nil {
		return err
	}
	if err := b.timeStart(ctx, fmt.Sprint("real_install_", b.real), b.real, realShard); err != nil {
		return err
	}
	b.record(fmt.Sprint("real_rss_mib_", b.real), b.memory(b.operators[0], "VmRSS"))
	if err := b.timeRollout(ctx, "real_rollout", b.real); err != nil {
		return err
	}
	b.record("real_peak_rss_mib", b.peakMemory(b.operators[0]))
	b.stopOperators()
	if err := b.timeStart(ctx, fmt.Sprint("real_restart_", b.real), b.real, realShard); err != nil {
		return err
	}
	return b.peerFleet(ctx, clusters)
}

// timeStart measures a new operator until it has reconciled all its clusters.
func (b *bench) timeStart(ctx context.Context, name string, clusters int, shard string) error {
	_, err := b.measure(ctx, name, func() error {
		o, err := b.startOperator(ctx, shard)
		if err != nil {
			return err
		}
		b.saveProfile(ctx, name, "profile?seconds=10")
		return o.awaitRuns(ctx, clusters)
	})
	return err
}

// startChannel starts an operator, and returns once that has given the fleet's channel its first revision.
func (b *bench) startChannel(ctx context.Context, shard string) error {
	if err := b.createChannel(ctx, shard); err != nil {
		return err
	}
	if _, err := b.startOperator(ctx, shard); err != nil {
		return err
	}
	return b.awaitChannel(ctx, firstVersion, 0)
}

func (b *bench) installSmall(ctx context.Context) error {
	if err := b.newFleet(ctx, simulatedShard); err != nil {
		return err
	}
	if err := b.startSimulator(ctx, b.large); err != nil {
		return err
	}
	if err := b.startChannel(ctx, simulatedShard); err != nil {
		return err
	}
	err := b.grow(ctx, b.small)
	b.record(fmt.Sprint("rss_mib_", b.small), b.peakMemory(b.operators[0]))
	return err
}

func (b *bench) installLarge(ctx context.Context) error {
	err := b.grow(ctx, b.large)
	b.recordPeak()
	if err == nil && b.pause {
		log.Print("settled; press Enter to go on")
		_, err = bufio.NewReader(os.Stdin).ReadString('\n')
	}
	return err
}

// grow adds records until the simulated fleet has this size, and waits for their installs.
func (b *bench) grow(ctx context.Context, size int) error {
	_, err := b.measure(ctx, fmt.Sprint("install_", size-b.installed), func() error {
		err := each(b.installed, size, func(i int) error {
			kubeconfig, err := b.simulator.kubeconfig(i)
			if err != nil {
				return err
			}
			return b.adopt(ctx, i, simulatedShard, kubeconfig)
		})
		if err != nil {
			return err
		}
		if err := b.operators[0].awaitRuns(ctx, size); err != nil {
			return err
		}
		return b.awaitShares(ctx, size)
	})
	b.installed, b.installedAt = size, time.Now()
	return err
}

// awaitSteadyState waits for the period after the install, in which clusters get their first checks and no drift repair.
func (b *bench) awaitSteadyState(ctx context.Context) error {
	return sleep(ctx, time.Until(b.installedAt.Add(b.restTime)))
}

// idle measures an operator that only probes and repairs drift. idle_repair_cycle_min is about 14, with the default
// settings, if the repairs ran at their steady rate.
func (b *bench) idle(ctx context.Context) error {
	if err := b.awaitSteadyState(ctx); err != nil {
		return err
	}
	b.saveProfile(ctx, "idle", fmt.Sprint("profile?seconds=", max(1, int(b.options.idle.Seconds())-1)))
	used, err := b.measure(ctx, "idle", func() error { return sleep(ctx, b.options.idle) })
	if err != nil {
		return err
	}
	b.record(fmt.Sprint("idle_cores_", b.large), used["operator_cpu_s"]/used["s"])
	b.record("idle_admin_requests_per_s", used["admin_requests"]/used["s"])
	if used["runs"] > 0 {
		b.record("idle_repair_cycle_min", float64(b.large)/used["runs"]*used["s"]/60)
	}
	b.record("idle_rss_mib", b.memory(b.operators[0], "VmRSS"))
	b.recordPeak()
	b.recordHeap(ctx, "idle")
	return b.requireNoWrites("idle")
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
