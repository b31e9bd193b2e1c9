package rancher

import (
	"context"
	"fmt"
	"math"

	"github.com/rancher/kontainer-engine/types"
	"k8s.io/utils/ptr"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// This file has the calls for a cluster's version and size. Rancher sends an Update instead; other hosts of drivers use them.

func (a *adapter) GetVersion(ctx context.Context, info *types.ClusterInfo) (*types.KubernetesVersion, error) {
	version := &types.KubernetesVersion{}
	err := a.withRecord(ctx, info, func(_ context.Context, _ *session, record *v1.WorkloadCluster) error {
		version.Version = record.Status.Running.KubernetesVersion
		if version.Version == "" {
			return fmt.Errorf("cluster %s is not running yet", keyOf(record))
		}
		return nil
	})
	return version, err
}

func (a *adapter) SetVersion(ctx context.Context, info *types.ClusterInfo, version *types.KubernetesVersion) error {
	return a.editSpec(ctx, info, func(spec *v1.WorkloadClusterSpec) error {
		spec.KubernetesVersion = version.GetVersion()
		return nil
	})
}

// GetClusterSize counts the workers that have joined.
func (a *adapter) GetClusterSize(ctx context.Context, info *types.ClusterInfo) (*types.NodeCount, error) {
	size := &types.NodeCount{}
	err := a.withRecord(ctx, info, func(ctx context.Context, s *session, record *v1.WorkloadCluster) error {
		workload, _, err := s.connectWorkload(ctx, record)
		if err != nil {
			return err
		}
		defer workload.Close()
		size.Count, err = countWorkers(ctx, workload)
		return err
	})
	return size, err
}

func (a *adapter) SetClusterSize(ctx context.Context, info *types.ClusterInfo, size *types.NodeCount) error {
	return a.editSpec(ctx, info, func(spec *v1.WorkloadClusterSpec) error { return resize(spec.NodePools, size.GetCount()) })
}

func (a *adapter) editSpec(ctx context.Context, info *types.ClusterInfo, edit func(*v1.WorkloadClusterSpec) error) error {
	return a.withRecord(ctx, info, func(ctx context.Context, s *session, stored *v1.WorkloadCluster) error {
		record := editable(stored)
		if err := edit(&record.Spec); err != nil {
			return err
		}
		if _, err := s.driver.Update(ctx, record, driver.RunOptions{NoWait: true}); err != nil {
			return err
		}
		_, err := a.reconcile(ctx, s, keyOf(record))
		return err
	})
}

// resize changes the first pool so that all pools together have the given number of workers.
func resize(pools []v1.NodePool, workers int64) error {
	if len(pools) == 0 {
		return problem.New("the cluster has no pool to resize; add one under the option %s", poolsOption)
	}
	var others int64
	for i, pool := range pools {
		if pool.Autoscaling != nil {
			return problem.New("the autoscaler sizes pool %q; change its range under the option %s", pool.Name, poolsOption)
		}
		if i > 0 {
			others += int64(ptr.Deref(pool.Replicas, 1))
		}
	}
	if workers < others || workers > math.MaxInt32 {
		return problem.New("the number of workers must be from %d to %d, because only pool %q is resized", others, math.MaxInt32, pools[0].Name)
	}
	pools[0].Replicas = new(int32(workers - others))
	return nil
}

func countWorkers(ctx context.Context, workload *object.Client) (int64, error) {
	nodes, err := workload.List(ctx, gvr.Node, "", "!node-role.kubernetes.io/control-plane")
	return int64(len(nodes)), err
}
