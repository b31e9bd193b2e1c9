package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// secretReader is a run's only way to a record's Secrets. It cannot leave the record's namespace, and reads each
// Secret once so that the run sees one version of it.
type secretReader struct {
	admin  *object.Client
	record *v1.WorkloadCluster

	mu   sync.Mutex
	seen map[string]*corev1.Secret
}

func (s *secretReader) read(ctx context.Context, name string) (*corev1.Secret, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if secret := s.seen[name]; secret != nil {
		return secret, nil
	}
	ref, secret := object.NewRef(gvr.Secret, s.record.Namespace, name), &corev1.Secret{}
	switch err := s.admin.GetInto(ctx, ref, secret); {
	case object.IsAbsent(err):
		return nil, problem.InSecret(ref.Namespace, name, problem.New("%s does not exist; create it in the record's namespace", ref))
	case err != nil:
		return nil, err
	}
	if err := CheckInputSecret(s.record, secret); err != nil {
		return nil, err
	}
	if s.seen == nil {
		s.seen = map[string]*corev1.Secret{}
	}
	s.seen[name] = secret
	return secret, nil
}

// versions returns the resource version of each Secret that has been read.
func (s *secretReader) versions() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	versions := map[string]string{}
	for name, secret := range s.seen {
		versions[name] = secret.ResourceVersion
	}
	return versions
}

// secretVariables merges the record's variablesFrom.
func (r *run) secretVariables(ctx context.Context) (map[string]string, error) {
	variables := map[string]string{}
	var problems []error
	for i, source := range r.record.Spec.VariablesFrom {
		secret, err := r.secrets.read(ctx, source.SecretRef.Name)
		if problem.Is(err) {
			err = problem.InSecret(r.record.Namespace, source.SecretRef.Name, problem.Field(fmt.Sprintf("spec.variablesFrom[%d]", i), "%v", err))
		}
		if err != nil {
			problems = append(problems, err)
			continue
		}
		for key, value := range secret.Data {
			variables[key] = string(value)
		}
	}
	return variables, errors.Join(problems...)
}
