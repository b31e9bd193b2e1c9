package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/test/harness"
)

// Each fleet is a shard, so that the operator of the simulated one leaves the real one's records alone.
const realShard, simulatedShard = "real", "simulated"

// realFleet installs, upgrades and checks clusters that have real control planes.
func (b *bench) realFleet(ctx context.Context) error {
	if err := b.newFleet(ctx, realShard); err != nil {
		return err
	}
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

// installSimulated installs the platform on the small simulated fleet, and then grows that into the large one.
func (b *bench) installSimulated(ctx context.Context) error {
	if err := b.newFleet(ctx, simulatedShard); err != nil {
		return err
	}
	if err := b.startSimulator(ctx); err != nil {
		return err
	}
	o, err := b.startOperator(ctx, simulatedShard)
	if err != nil {
		return err
	}
	from := 0
	for _, to := range []int{b.small, b.large} {
		_, err := b.measure(ctx, fmt.Sprint("install_", to-from), func() error {
			err := each(from, to, func(i int) error {
				kubeconfig, err := b.simulator.kubeconfig(i)
				if err != nil {
					return err
				}
				return b.adopt(ctx, i, simulatedShard, kubeconfig)
			})
			if err != nil {
				return err
			}
			return o.awaitRuns(ctx, to)
		})
		if err != nil {
			return err
		}
		b.record(fmt.Sprint("rss_mib_", to), b.memory(o, "VmRSS"))
		from = to
	}
	b.installedAt = time.Now()
	b.record("install_peak_rss_mib", b.memory(o, "VmHWM"))
	if b.pause {
		log.Print("settled; press Enter to go on")
		_, err = bufio.NewReader(os.Stdin).ReadString('\n')
	}
	return err
}

// awaitSteadyState waits for the period after the install, in which clusters get their first probe and no drift repair.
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
	return b.requireNoWrites("idle")
}

func (b *bench) restart(ctx context.Context) error {
	b.stopOperators()
	if err := b.timeStart(ctx, "restart", b.large, simulatedShard); err != nil {
		return err
	}
	b.record("restart_rss_mib", b.memory(b.operators[0], "VmRSS"))
	return b.requireNoWrites("restart")
}

func (b *bench) requireNoWrites(name string) error {
	if writes := b.results[name+"_writes"]; writes > 0 {
		return fmt.Errorf("settled clusters got %v writes", writes)
	}
	return nil
}

// shards gives every other cluster to a second operator, and then runs a rollout that needs both.
func (b *bench) shards(ctx context.Context) error {
	b.stopOperators()
	names := []string{"even", "odd"}
	err := each(0, b.large, func(i int) error {
		return b.patch(ctx, b.recordRef(i), fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, v1.ShardLabel, names[i%2]))
	})
	if err != nil {
		return err
	}
	_, err = b.measure(ctx, "shards", func() error {
		for _, name := range names {
			if _, err := b.startOperator(ctx, name); err != nil {
				return err
			}
		}
		for i, o := range b.operators {
			if err := o.awaitRuns(ctx, (b.large+1-i)/2); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, o := range b.operators {
		clusters, err := o.metric(ctx, "slipway_clusters")
		b.noteReadErr(err)
		b.record("shard_"+names[i]+"_clusters", clusters)
		b.record("shard_"+names[i]+"_rss_mib", b.memory(o, "VmRSS"))
		b.record("shard_"+names[i]+"_cpu_s", b.cpu(o.cmd))
	}
	if err := b.requireNoWrites("shards"); err != nil {
		return err
	}
	return b.timeRollout(ctx, "shards_rollout", b.small)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
