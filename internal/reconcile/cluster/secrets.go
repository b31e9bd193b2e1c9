package cluster

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/managed"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/sops"
	"slipway.dev/slipway/internal/reconcile/pacing"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// secretReader reads the Secrets that a run uses as input. It reads only from the record's namespace, and reads each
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

// managers returns the field manager that last changed each Secret that has been read.
func (s *secretReader) managers() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	managers := map[string]string{}
	for name, secret := range s.seen {
		managers[name] = cmp.Or(managed.LastWriter(secret, "data"), managed.LastWriter(secret, "stringData"))
	}
	return managers
}

// variables merges the record's variablesFrom.
func (s *secretReader) variables(ctx context.Context) (map[string]string, error) {
	variables := map[string]string{}
	var problems []error
	for i, source := range s.record.Spec.VariablesFrom {
		secret, err := s.read(ctx, source.SecretRef.Name)
		if problem.Is(err) {
			field := fmt.Sprintf("spec.variablesFrom[%d]", i)
			err = problem.InSecret(s.record.Namespace, source.SecretRef.Name, problem.Field(field, "%v", err))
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

// Cluster API gives the Secrets that it makes this type. One that a user or a provider supplies in their place has the
// label, and is named after the cluster with one of the suffixes.
const (
	clusterSecretType = "cluster.x-k8s.io/secret"
	clusterNameLabel  = "cluster.x-k8s.io/cluster-name"
)

var clusterSecretSuffixes = []string{
	"kubeconfig", "admin-kubeconfig", "user-kubeconfig", "kubeconfig-user", "ca", "etcd", "sa", "proxy", "apiserver-etcd-client",
}

// CheckInputSecret refuses a Secret whose content the record may not use as values, variables or a login.
func CheckInputSecret(record *v1.WorkloadCluster, secret *corev1.Secret) error {
	if isClusterSecret(secret) {
		err := problem.New("Secret %s/%s holds a cluster's credentials for Cluster API, and is never used as values or variables; "+
			"put what the record needs in a Secret of its own", secret.Namespace, secret.Name)
		return problem.InSecret(secret.Namespace, secret.Name, err)
	}
	if err := checkShared(record, secret); err != nil {
		return err
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(secret.Data)), sops.InText) {
		err := problem.New("Secret %s/%s was stored while encrypted with SOPS; decrypt it as you apply it, or turn on decryption in the sync",
			secret.Namespace, secret.Name)
		return problem.InSecret(secret.Namespace, secret.Name, err)
	}
	return nil
}

func isClusterSecret(secret *corev1.Secret) bool {
	cluster := secret.Labels[clusterNameLabel]
	return secret.Type == clusterSecretType ||
		slices.ContainsFunc(clusterSecretSuffixes, func(suffix string) bool { return secret.Name == cluster+"-"+suffix })
}

// checkShared refuses a Secret that the record lists as shared and that is not. The admission policy does not ask
// whether the record's author may read a listed Secret, so every read of a record's Secrets must pass through here.
func checkShared(record *v1.WorkloadCluster, secret *corev1.Secret) error {
	if slices.Contains(record.Spec.SharedSecrets, secret.Name) && secret.Labels[v1.SharedLabel] != "true" {
		err := problem.New("Secret %s/%s is in spec.sharedSecrets, but is not shared; ask an administrator to label it %s=true or, "+
			"if you may read it, take it out of that list", secret.Namespace, secret.Name, v1.SharedLabel)
		return problem.InSecret(secret.Namespace, secret.Name, err)
	}
	return nil
}

// revisionOf is keyed with the Secret's UID, so that someone who may read only the record cannot guess at the content.
func revisionOf(secret *corev1.Secret) string {
	content, _ := json.Marshal(secret.Data) // Bytes always marshal.
	mac := hmac.New(sha256.New, []byte(secret.UID))
	mac.Write(content)
	return fmt.Sprintf("%x", mac.Sum(nil)[:8])
}

// readRevisions compares the record's Secrets with the revisions in its status. A Secret that cannot be read keeps its
// entry, and prepare reports the error.
func readRevisions(ctx context.Context, s *scope) (secrets []v1.SecretStatus, err error) {
	for _, name := range s.record.Spec.InputSecrets() {
		entry := v1.SecretStatus{Name: name}
		i := slices.IndexFunc(s.record.Status.Secrets, func(old v1.SecretStatus) bool { return old.Name == name })
		wasReady := meta.IsStatusConditionTrue(s.record.Status.Conditions, v1.ConditionReady)
		if i >= 0 {
			entry.Applied, wasReady = s.record.Status.Secrets[i].Applied, wasReady || s.record.Status.Secrets[i].WasReady
		}
		secret, err := s.secrets.read(ctx, name)
		if err != nil && !problem.Is(err) && s.options.Peers != nil {
			return nil, err // A second read could succeed, and apply a change before this cluster's stage.
		}
		if err == nil && revisionOf(secret) != entry.Applied {
			entry.Pending, entry.WasReady = revisionOf(secret), wasReady
		}
		secrets = append(secrets, entry)
	}
	return secrets, nil
}

// everApplied leaves out the Secrets that the cluster has never had, since a change to those can break nothing.
func everApplied(secrets []v1.SecretStatus) []v1.SecretStatus {
	return slices.DeleteFunc(slices.Clone(secrets), func(s v1.SecretStatus) bool { return s.Applied == "" })
}

func anyPending(secrets []v1.SecretStatus) bool {
	return slices.ContainsFunc(secrets, func(s v1.SecretStatus) bool { return s.Pending != "" })
}

// paceSecrets returns the revisions of the record's Secrets. If one has changed, it says so in the status before the run
// applies it, and reports whether the run is postponed until other clusters have applied the change.
func paceSecrets(ctx context.Context, s *scope) (revisions []v1.SecretStatus, postponed bool, err error) {
	if s.record.Spec.Suspend {
		return nil, false, nil
	}
	revisions, err = readRevisions(ctx, s)
	secrets := everApplied(revisions)
	reason, reported := pacing.Reason(s.record), slices.Equal(secrets, s.record.Status.Secrets)
	// A run of single steps, as for a hold, does not begin the change. The retry of a failed change has begun it already.
	if !anyPending(secrets) || s.partial() || reported && reason == v1.ReasonSecretChangeFailed {
		return revisions, false, err
	}
	var peers []*v1.WorkloadCluster
	if s.options.Peers != nil {
		peers = slices.DeleteFunc(s.options.Peers(s.record.Namespace), func(p *v1.WorkloadCluster) bool { return p.Name == s.record.Name })
	}
	verdict := pacing.NewQueue(append(peers, s.record)).Verdict(s.record.Name, secrets)
	_, err = s.stored.editStatus(ctx, func(status *v1.WorkloadClusterStatus) { setSecretChange(status, s.record, secrets, verdict) })
	if err != nil {
		return nil, false, err
	}
	if verdict.Reason != reason || !reported {
		recordEvent(ctx, s, verdict.Reason == v1.ReasonSecretChangeHalted, verdict.Reason, verdict.Message)
	}
	return revisions, verdict.Waits(), nil
}
