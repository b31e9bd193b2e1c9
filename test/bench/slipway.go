package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

const recordYAML = `apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: %[1]s, namespace: default}
spec:
  existing: {kubeconfigSecret: {name: %[1]s}}
  platform: {name: %s, version: 1.0.0, bundle: %s, delivery: %s}
`

// slipwayApply times the binary from its start to its exit.
func slipwayApply(delivery v1.Delivery) func(context.Context, *sampleRun) (timed, error) {
	return func(ctx context.Context, t *sampleRun) (timed, error) {
		if err := t.storeKubeconfig(ctx); err != nil {
			return nil, err
		}
		file := filepath.Join(t.dir, "record.yaml")
		choose := func(bundle string) error {
			return writeFile(file, fmt.Appendf(nil, recordYAML, t.cluster.Name, t.platform(t.workload), bundle, delivery))
		}
		apply := func(ctx context.Context) (usage, error) {
			return executeWatchingMemory(t.command(ctx, "apply", "-f", file))
		}
		if delivery == v1.DeliveryFlux {
			written := choose("bare")
			if _, err := apply(ctx); err != nil {
				return nil, errors.Join(written, err)
			}
			if err := t.awaitFlux(ctx); err != nil {
				return nil, err
			}
		}
		return apply, choose("full")
	}
}

func (t *sampleRun) storeKubeconfig(ctx context.Context) error {
	kubeconfig, err := os.ReadFile(t.cluster.Kubeconfig)
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", t.sandbox.Kubeconfig)
	if err != nil {
		return err
	}
	admin, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: t.cluster.Name}, Data: map[string][]byte{"value": kubeconfig}}
	_, err = admin.CoreV1().Secrets(metav1.NamespaceDefault).Create(ctx, secret, metav1.CreateOptions{})
	return err
}
