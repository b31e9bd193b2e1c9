package workload

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/job"
	"slipway.dev/slipway/pkg/object"
)

// jobStep runs a Job once for each content that it has.
type jobStep struct {
	stepInput
	// job is set by list.
	job *job.Job
}

func (s *jobStep) manifests() ([]*unstructured.Unstructured, error) {
	return []*unstructured.Unstructured{s.spec.Job}, nil
}

func (s *jobStep) list(_ context.Context, entry *stepEntry) (err error) {
	s.job, err = job.New(s.spec.Job, s.scope.owner.ID)
	if err != nil {
		return err
	}
	entry.Objects = []object.Ref{s.job.Ref()}
	if old := findStep(s.scope.stored.Steps, s.spec.Name); old != nil && old.JobDone == s.job.Digest {
		entry.JobDone = s.job.Digest
	}
	return nil
}

func (s *jobStep) task(entries stepEntries, m *migrations) task {
	// The inventory says whether the Job has completed, since the Job itself may have expired.
	if findStep(entries.wanted, s.spec.Name).JobDone != "" {
		return task{run: func(context.Context) error { return nil }}
	}
	client, owner, ref := s.scope.client, s.scope.owner, s.job.Ref()
	return task{
		timeout: s.spec.Timeout,
		run:     func(ctx context.Context) error { return s.job.Run(ctx, client, owner) },
		record: func(inv *inventory) {
			if entry := findStep(inv.Steps, s.spec.Name); entry != nil {
				entry.JobDone = s.job.Digest
			}
		},
		afterRecord: func(ctx context.Context) error { return s.job.Expire(ctx, client) },
		plan: func(ctx context.Context) ([]object.Change, error) {
			change, err := s.job.Plan(ctx, client, owner)
			if err != nil && mayPassLater(s.scope, m, ref, err) {
				change, err = unchecked(ctx, ref, err), nil
			}
			return []object.Change{change}, err
		},
		standIns: func(_ context.Context, b *platform.Bundle, _ secretdiff.Style) ([]*unstructured.Unstructured, error) {
			other := stepIn(b, s.spec.Name).Job.DeepCopy()
			if other == nil {
				return nil, nil
			}
			other.SetName(ref.Name) // The real Job's name has a digest of its content.
			return []*unstructured.Unstructured{other}, nil
		},
	}
}
