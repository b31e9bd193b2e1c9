package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// startupPause lets a new cluster finish starting before timing begins.
const startupPause = 2 * time.Second

// sampleRun is one run of one contender, on a cluster of its own.
type sampleRun struct {
	*bench
	workload *workload
	cluster  *harness.Cluster
	client   *object.Client
	typed    kubernetes.Interface
	dir      string
}

// measure makes one run, and returns its figures by name.
func (b *bench) measure(ctx context.Context, c contender, timeout time.Duration) (samples map[string]sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	t := &sampleRun{bench: b, workload: b.workloads[c.workload]}
	if err := b.publish(ctx, t.workload); err != nil {
		return nil, err
	}
	t.cluster, err = harness.StartCluster(harness.ClusterOptions{Nodes: 3, NeedsNetwork: t.workload.needsNetwork})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.cluster.Delete()) }()
	t.dir = filepath.Join(b.work, t.cluster.Name)
	t.typed, err = kubernetes.NewForConfig(t.cluster.Config)
	if err != nil {
		return nil, err
	}
	t.client, err = object.NewClient(t.cluster.Config)
	if err != nil {
		return nil, err
	}
	defer t.client.Close()
	if err := t.makeNamespaces(ctx); err != nil {
		return nil, err
	}
	install, err := c.prepare(ctx, t)
	if err != nil {
		return nil, err
	}
	t.client.Close() // Its watches must not load the API server during the timed run.

	time.Sleep(startupPause)
	first, err := t.timeRun(ctx, install)
	if err == nil {
		err = t.verify(ctx, c.name != "floor")
	}
	samples = map[string]sample{c.name: first}
	if err == nil && c.noop != "" {
		time.Sleep(startupPause / 2)
		samples[c.noop], err = t.timeNoop(ctx, install)
	}
	return samples, err
}

func (t *sampleRun) timeRun(ctx context.Context, work timed) (s sample, err error) {
	dir := filepath.Dir(t.cluster.Kubeconfig)
	before := sandboxCPU(dir)
	s.Load, s.SandboxCPU = loadAverage(), map[string]float64{}
	start := time.Now()
	s.usage, err = work(ctx)
	s.Seconds = time.Since(start).Seconds()
	for name, total := range sandboxCPU(dir) {
		if used := math.Round((total-before[name])*ticksPerSecond) / ticksPerSecond; used > 0 {
			s.SandboxCPU[name] = used
		}
	}
	return s, err
}

func (t *sampleRun) makeNamespaces(ctx context.Context) error {
	made := map[string]bool{metav1.NamespaceSystem: true}
	for _, r := range t.workload.releases {
		if made[r.Namespace] {
			continue
		}
		made[r.Namespace] = true
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace}}
		if _, err := t.typed.CoreV1().Namespaces().Create(ctx, ns, metav1.CreateOptions{}); err != nil {
			return err
		}
		// The default ServiceAccount shows that the controller manager is running.
		if err := t.client.Wait(ctx, object.NewRef(gvr.ServiceAccount, r.Namespace, "default"), object.Exists); err != nil {
			return err
		}
	}
	return nil
}

// verify checks that every Deployment is available and, with byHelm, that every release is deployed.
func (t *sampleRun) verify(ctx context.Context, byHelm bool) error {
	want := len(t.workload.releases)
	deployments, err := t.typed.AppsV1().Deployments("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.namespace!=flux-system"})
	if err != nil {
		return err
	}
	for _, d := range deployments.Items {
		if d.Status.AvailableReplicas == 0 {
			return fmt.Errorf("the clock stopped before Deployment %s was available", d.Name)
		}
	}
	if len(deployments.Items) < want {
		return fmt.Errorf("%d releases made only %d Deployments", want, len(deployments.Items))
	}
	revisions, err := t.typed.CoreV1().Secrets("").List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status=deployed"})
	if err == nil && byHelm && len(revisions.Items) != want {
		err = fmt.Errorf("%d of %d releases are deployed", len(revisions.Items), want)
	}
	return err
}

// timeNoop times a run that has nothing to change, and counts its writes.
func (t *sampleRun) timeNoop(ctx context.Context, install timed) (sample, error) {
	before, err := t.countWrites()
	if err != nil {
		return sample{}, err
	}
	s, err := t.timeRun(ctx, install)
	if err != nil {
		return s, err
	}
	after, err := t.countWrites()
	s.Writes = &writes{Workload: after.Workload - before.Workload, Admin: after.Admin - before.Admin, Lease: after.Lease - before.Lease}
	return s, err
}

// countWrites reads both API servers' audit logs, which list only requests to write.
func (t *sampleRun) countWrites() (w writes, err error) {
	inside, err := harness.ReadWrites("", t.cluster.Name)
	if err != nil {
		return w, err
	}
	if len(inside) == 0 {
		return w, errors.New("the audit log does not show the install, so it cannot show that nothing else was written")
	}
	admin, err := harness.ReadWrites("", "")
	for _, write := range admin {
		if write.Resource == "leases" {
			w.Lease++
		}
	}
	w.Workload, w.Admin = len(inside), len(admin)-w.Lease
	return w, err
}
