package rancher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rancher/kontainer-engine/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Rancher sets no deadline, and does nothing else with a cluster during a call, so every call sets its own.
const (
	requestTimeout = time.Minute
	storeTimeout   = 3 * time.Minute
)

// Create is the same as Update, because Rancher chooses between them by how its last call ended and not by what exists.
// Both return once the record and Cluster API's objects are stored; PostCheck waits for the cluster.
func (a *adapter) Create(ctx context.Context, given *types.DriverOptions, info *types.ClusterInfo) (*types.ClusterInfo, error) {
	return a.Update(ctx, info, given)
}

// Update stores the options in the record. For a provisioned cluster it reports a failure in the condition RancherSynced
// and not to Rancher; worker.go says why. The record keeps its lastApplied, so the next save in Rancher retries the edit.
func (a *adapter) Update(ctx context.Context, info *types.ClusterInfo, given *types.DriverOptions) (*types.ClusterInfo, error) {
	if !provisioned(info) {
		return a.update(ctx, info, given)
	}
	call := workerCall{Method: methodUpdate, Info: info, Options: given}
	reply, err := a.callWorker(ctx, storeTimeout+requestTimeout, call)
	if err == nil {
		return reply, nil
	}
	log := a.log.With("cluster", given.GetStringOptions()["name"])
	log.Error("the edit failed; correct the cause, and save the cluster again", "error", err)
	call.Method, call.Failure = methodReportFailure, asFailure(err)
	if _, err := a.callWorker(ctx, requestTimeout, call); err != nil {
		log.Error("the failed edit could not be reported on the record", "error", err)
	}
	return info, nil
}

// update does the work of Update. Once it has tried a write, it returns the metadata even with an error: Rancher stores the
// metadata of a failed Create, so Remove can then find the record.
func (a *adapter) update(ctx context.Context, info *types.ClusterInfo, given *types.DriverOptions) (*types.ClusterInfo, error) {
	m, err := readMetadata(info)
	if err != nil {
		return nil, err
	}
	s, err := a.open(m)
	if err != nil {
		return nil, err
	}
	defer s.close()
	r, err := readRequest(given)
	if err != nil {
		return nil, err
	}
	s.metadata.ClusterID, s.metadata.WaitSeconds = r.clusterID, r.waitSeconds

	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var record *v1.WorkloadCluster
	err = object.OnConflict(func() (err error) {
		record, err = s.store(ctx, r)
		return err
	})
	if err == nil {
		s.metadata.Namespace, s.metadata.Name = record.Namespace, record.Name
		err = s.markSynced(ctx, record)
	}
	return s.metadata.addedTo(info), err
}

// store creates the cluster's record, or updates the one that exists.
func (s *session) store(ctx context.Context, r *request) (*v1.WorkloadCluster, error) {
	stored, err := s.find(ctx)
	if err != nil {
		return nil, err
	}
	// A Rancher cluster that is applied with kubectl chooses its ID, so an earlier one with that ID may still be terminating.
	if stored != nil && stored.DeletionTimestamp != nil && s.metadata.Name == "" {
		if err := s.freeName(ctx, keyOf(stored)); err != nil {
			return nil, err
		}
		stored = nil
	}
	if stored == nil {
		return s.create(ctx, r)
	}
	record, err := r.applyTo(stored)
	if err != nil {
		return nil, err
	}
	if err := s.checkSecrets(ctx, record, stored); err != nil {
		return nil, err
	}
	_, err = s.driver.Update(ctx, record, driver.RunOptions{NoWait: true})
	return record, err
}

func (s *session) create(ctx context.Context, r *request) (*v1.WorkloadCluster, error) {
	name := r.displayName
	if len(validation.IsDNS1123Label(name)) > 0 {
		name = r.clusterID
	}
	record := r.newRecord(cmp.Or(r.namespace, s.namespaces[0]), cmp.Or(r.name, name))
	if err := s.checkNamespace(record.Namespace); err != nil {
		return nil, err
	}
	if err := s.checkSecrets(ctx, record, &v1.WorkloadCluster{}); err != nil {
		return nil, err
	}
	if err := s.freeName(ctx, keyOf(record)); err != nil {
		return nil, err
	}
	_, err := s.driver.Create(ctx, record, driver.RunOptions{NoWait: true})
	if apierrors.IsAlreadyExists(err) {
		return nil, nameTaken(keyOf(record))
	}
	return record, err
}

func nameTaken(key driver.Key) error {
	return problem.Field(nameOption, "the record %s belongs to another cluster; choose another name", key)
}

// freeName fails if a record has the name. If that is a deleted Rancher cluster's record, it finishes the removal instead.
func (s *session) freeName(ctx context.Context, key driver.Key) error {
	other, err := s.driver.Get(ctx, key)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case other.DeletionTimestamp == nil || other.Annotations[v1.RancherAnnotation] == "":
		return nameTaken(key)
	}
	if _, err := s.driver.Converge(ctx, key, driver.RunOptions{CleanupTimeout: cleanupTimeout}); err != nil {
		return fmt.Errorf("an earlier cluster %s is still being removed: %w", key, err)
	}
	return nil
}

// secretUse is one reference to a Secret. The option and the key are part of it, because they decide which data reaches the
// workload cluster: the data of variablesFrom stays in the admin cluster, while that of valuesFrom does not.
type secretUse struct{ option, name, key string }

func secretUses(record *v1.WorkloadCluster) (uses []secretUse) {
	for _, source := range record.Spec.VariablesFrom {
		uses = append(uses, secretUse{option: "variablesFrom", name: source.SecretRef.Name})
	}
	if record.Spec.Platform != nil {
		for _, source := range record.Spec.Platform.ValuesFrom {
			uses = append(uses, secretUse{option: "valuesFrom", name: source.SecretRef.Name, key: cmp.Or(source.SecretRef.Key, "values.yaml")})
		}
	}
	for _, secret := range record.Spec.ImagePullSecrets {
		uses = append(uses, secretUse{option: "imagePullSecrets", name: secret.Name})
	}
	return uses
}

// checkSecrets refuses a reference that the stored record lacks, unless the Secret is shared or Slipway made it for
// this cluster. The driver may read every Secret in the namespace, and Rancher does not say who the user is. For a new
// cluster, stored is empty.
func (s *session) checkSecrets(ctx context.Context, record, stored *v1.WorkloadCluster) error {
	known, id := secretUses(stored), stored.Annotations[v1.IDAnnotation]
	var problems []error
	for _, use := range secretUses(record) {
		if slices.Contains(known, use) {
			continue
		}
		known = append(known, use)
		if len(validation.IsDNS1123Subdomain(use.name)) > 0 {
			// The text is not repeated, because the likely mistake is to give the secret itself.
			problems = append(problems, problem.Field(use.option, "has an entry that is not the name of a Secret; give names only"))
			continue
		}
		secret, err := s.admin.Find(ctx, object.NewRef(gvr.Secret, record.Namespace, use.name))
		if err != nil {
			return err
		}
		if secret != nil && (secret.GetLabels()[v1.SharedLabel] == "true" || id != "" && object.OwnedBy(secret, id)) {
			continue
		}
		// The message is the same for a missing and an unshared Secret, so users cannot learn which Secrets exist.
		problems = append(problems, problem.Field(use.option,
			`Secret %[1]s/%[2]s does not exist or is not shared; to let all of Rancher's users use it, `+
				`an administrator runs "kubectl -n %[1]s label secret %[2]s %[3]s=true"`,
			record.Namespace, use.name, v1.SharedLabel))
	}
	return errors.Join(problems...)
}
