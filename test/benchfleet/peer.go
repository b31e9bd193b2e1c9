package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"

	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// peer is Sveltos's add-on controller, with the clusters that it is measured on.
type peer struct {
	*bench
	clusters []*object.Client
	// cmd is nil until the controller has started. exited is closed when it has ended.
	cmd    *exec.Cmd
	exited chan struct{}
}

// peerFleet has Sveltos install and change the platform on clusters that Slipway has been measured on, if Sveltos is on
// PATH. It stops Slipway's operators first.
func (b *bench) peerFleet(ctx context.Context, clusters []*harness.Cluster) (err error) {
	program, err := exec.LookPath(peerProgram)
	if err != nil {
		log.Printf("leaving out Sveltos: %s is not on PATH", peerProgram)
		return nil
	}
	crds, err := readPeerCRDs(program)
	if err != nil {
		return err
	}
	b.stopOperators()
	p := &peer{bench: b}
	defer func() {
		p.stop()
		for _, c := range p.clusters {
			c.Close()
		}
		if ctx.Err() == nil {
			err = errors.Join(err, p.removeCRDs(ctx, crds))
		}
	}()
	if err := p.installCRDs(ctx, crds); err != nil {
		return err
	}
	if err := p.register(ctx, clusters); err != nil {
		return err
	}
	if err := p.start(ctx, program); err != nil {
		return err
	}
	if err := p.whileAlive(ctx, p.onboard); err != nil {
		return fmt.Errorf("starting Sveltos: %w", err)
	}
	return p.installAndRollOut(ctx)
}

func (p *peer) installAndRollOut(ctx context.Context) error {
	releases, err := peerReleases(firstVersion, nil)
	if err != nil {
		return err
	}
	if err := p.inEveryCluster(ctx, releases, requireNoReleases); err != nil {
		return err
	}
	if err := p.time(ctx, "peer_install", releases, 0); err != nil {
		return err
	}
	p.record(fmt.Sprint("peer_rss_mib_", len(p.clusters)), p.memory(&operator{cmd: p.cmd}, "VmRSS"))
	for i, rollout := range []struct {
		name      string
		maxUpdate int
	}{
		{"peer_rollout", max(1, len(p.clusters)/10)}, // The default of a stage's maxConcurrent.
		{"peer_rollout_at_once", 0},
	} {
		releases, err = peerReleases(fmt.Sprintf("1.%d.0", i+1), releases)
		if err != nil {
			return err
		}
		if err := p.time(ctx, rollout.name, releases, rollout.maxUpdate); err != nil {
			return err
		}
		if i == 0 { // Slipway's peak, too, is that of an install and one rollout.
			p.record("peer_peak_rss_mib", p.memory(&operator{cmd: p.cmd}, "VmHWM"))
		}
	}
	return p.readErr
}

// time changes the Profile, and records the seconds until every cluster runs the releases. Sveltos looks for its workers'
// results only every 10 s, so the seconds until its status says so are a figure of their own. The CPU time runs until then.
func (p *peer) time(ctx context.Context, prefix string, releases []peerRelease, maxUpdate int) error {
	name := fmt.Sprint(prefix, "_", len(p.clusters))
	began, cpuBefore := time.Now(), p.cpu(p.cmd)
	if err := p.changeProfile(ctx, releases, maxUpdate); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	var running time.Duration
	err := p.whileAlive(ctx, func(ctx context.Context) error {
		if err := p.inEveryCluster(ctx, releases, awaitReleases); err != nil {
			return err
		}
		running = time.Since(began)
		return p.awaitProvisioned(ctx)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	reported, cpu := time.Since(began), p.cpu(p.cmd)-cpuBefore
	if err := p.inEveryCluster(ctx, releases, verifyReleases); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	p.record(name+"_s", running.Seconds())
	p.record(name+"_reported_s", reported.Seconds())
	p.record(name+"_cpu_s", cpu)
	return nil
}

func (p *peer) inEveryCluster(ctx context.Context, releases []peerRelease, do func(context.Context, *object.Client, []peerRelease) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, cluster := range p.clusters {
		group.Go(func() error {
			if err := do(ctx, cluster, releases); err != nil {
				return fmt.Errorf("cluster %d: %w", i, err)
			}
			return nil
		})
	}
	return group.Wait()
}
