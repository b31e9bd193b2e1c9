package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
)

const tunnelShard = "tunnels"

// tunnels gives each cluster of a simulated fleet an agent in this process. An operator with no record of its own then holds the
// tunnels, so that its growth is theirs alone. After that, one that also works on all of the clusters is killed and started again.
func (b *bench) tunnels(ctx context.Context) error {
	if err := b.newFleet(ctx, tunnelShard); err != nil {
		return err
	}
	if err := b.startSimulator(ctx, b.small); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var agents sync.WaitGroup
	defer func() {
		cancel()
		agents.Wait()
		b.stopOperators()
		stop(b.simulator.cmd)
		b.simulator = nil
	}()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := listener.Addr().String()
	_ = listener.Close()
	flags := []string{"--gateway-url", "https://" + address, "--gateway-address", address, "--agent-image", "slipway:dev"}
	o, err := b.startOperator(ctx, "gateway", flags...)
	if err != nil {
		return err
	}
	b.recordHeap(ctx, "no_tunnels")
	b.record("no_tunnels_rss_mib", b.memory(o, "VmRSS"))
	var gateway corev1.ConfigMap
	if err := b.admin.GetInto(ctx, object.NewRef(gvr.ConfigMap, v1.SystemNamespace, tunnel.GatewayName), &gateway); err != nil {
		return err
	}
	err = each(0, b.small, func(i int) error {
		agent, err := b.join(ctx, i)
		if agent.URL, agent.CA = gateway.Data["url"], gateway.Data["ca.crt"]; err == nil {
			agents.Go(func() { b.noteReadErr(agent.Run(ctx)) })
		}
		return err
	})
	if err == nil {
		err = o.awaitTunnels(ctx, b.small)
	}
	if err != nil {
		return err
	}
	used, err := b.measure(ctx, "tunnels_idle", func() error { return sleep(ctx, 30*time.Second) })
	if err != nil {
		return err
	}
	b.record("tunnels_idle_cores", used["operator_cpu_s"]/used["s"])
	b.record("tunnels_rss_mib", b.memory(o, "VmRSS"))
	b.recordHeap(ctx, "tunnels")
	return b.restartWithTunnels(ctx, flags)
}

// join stores a record and its agent's Secret, and returns the agent without the gateway's settings.
func (b *bench) join(ctx context.Context, i int) (agent tunnel.Agent, _ error) {
	ref := b.recordRef(i)
	record := &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, Labels: map[string]string{v1.ShardLabel: tunnelShard}},
		Spec: v1.WorkloadClusterSpec{
			Existing: &v1.Existing{Agent: &v1.Agent{}},
			Platform: &v1.PlatformSelection{VersionedRef: v1.VersionedRef{Name: platformName, Version: firstVersion}},
		},
	}
	if err := b.create(ctx, ref, record); err != nil {
		return agent, err
	}
	agent = tunnel.Agent{Record: tunnel.Key{Namespace: ref.Namespace, Name: ref.Name}, Rotation: tunnel.DefaultRotation, Log: slog.New(slog.DiscardHandler)}
	kubeconfig, err := b.simulator.kubeconfig(i)
	if err == nil {
		agent.API, err = clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	}
	if err != nil {
		return agent, err
	}
	manifest, err := tunnel.Join(ctx, b.admin, record, tunnel.JoinOptions{Lifetime: time.Hour})
	if err != nil {
		return agent, err
	}
	objects, err := templates.Objects("agent", manifest)
	cluster := core.NewForConfigOrDie(agent.API)
	if err == nil {
		_, err = cluster.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		err = nil
	}
	for _, o := range objects {
		secret := &corev1.Secret{}
		if o.GroupVersionKind() == gvr.Namespace {
			_, err = cluster.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.GetName()}}, metav1.CreateOptions{})
		} else if err == nil && o.GroupVersionKind() == gvr.Secret && object.Into(o, secret) == nil {
			_, err = cluster.Secrets(secret.Namespace).Create(ctx, secret, metav1.CreateOptions{})
		}
	}
	return agent, err
}

func (o *operator) awaitTunnels(ctx context.Context, want int) error {
	return wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, waitTimeout, true, func(ctx context.Context) (bool, error) {
		open, err := o.metric(ctx, "slipway_tunnels")
		return int(open) == want, err
	})
}

// restartWithTunnels installs the platform through the tunnels, and times their return from the operator's death.
func (b *bench) restartWithTunnels(ctx context.Context, flags []string) error {
	b.stopOperators()
	o, err := b.startOperator(ctx, tunnelShard, flags...)
	if err == nil {
		_, err = b.measure(ctx, "tunnels_install", func() error { return o.awaitRuns(ctx, b.small) })
	}
	if err != nil {
		return err
	}
	killed := time.Now()
	_ = o.cmd.Process.Kill()
	b.stopOperators()
	if o, err = b.startOperator(ctx, tunnelShard, flags...); err == nil {
		err = o.awaitTunnels(ctx, b.small)
	}
	if err != nil {
		return err
	}
	b.record("tunnels_back_s", time.Since(killed).Seconds())
	if _, err = b.measure(ctx, "tunnels_restart", func() error { return o.awaitRuns(ctx, b.small) }); err != nil {
		return err
	}
	b.record("tunnels_restart_rss_mib", b.memory(o, "VmRSS"))
	failed, err := o.metric(ctx, "slipway_runs_total", `result="Failed"`)
	if b.noteReadErr(err); failed > 0 {
		return fmt.Errorf("%v runs failed after the restart", failed)
	}
	return b.requireNoWrites("tunnels_restart")
}
