// Package registration registers a workload cluster with other systems that run on the admin cluster.
//
// Each system has a file of its own, which defines one value of the type system. To add one:
//  1. Add a v1.Registration constant, and extend its Enum marker.
//  2. Write the system's file. verrazzano.go is the shortest example.
//  3. List it in systems, below.
//  4. Give the operator its rights, in charts/slipway/templates/operator-rights.yaml.
//  5. For Rancher, name it in options.go and ClusterForm.vue. If it writes outside the record's namespace, give it a Role
//     in internal/entry/rancher/setup.yaml.tmpl, and accept its name in Setup.Manifests.
//  6. Describe it in docs/guides/registration.md, and add its object's name to test/stored.
package registration

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/adminaccount"
	"slipway.dev/slipway/pkg/object"
)

// systems lists every system that spec.register can name.
var systems = map[v1.Registration]system{
	v1.RegisterArgoCD:         argoCD,
	v1.RegisterClusterProfile: clusterProfile,
	v1.RegisterRancher:        rancher,
	v1.RegisterVerrazzano:     verrazzano,
}

// system says how to register a cluster with one system. The first three fields are required.
type system struct {
	// kind is served by the admin cluster only if the system is installed.
	kind schema.GroupVersionKind
	// ref names the object that register writes. It is stored, so it must never change for a record.
	ref func(*Registrar) (object.Ref, error)
	// register creates or updates that object. It is called on every reconcile.
	register func(context.Context, *Registrar, object.Ref, Target) error

	// validate refuses a record that cannot be registered. It contacts no cluster.
	validate func(*Registrar) error
	// authorize returns ErrNotAllowed if an administrator must first allow the record's namespace.
	authorize func(context.Context, *Registrar) error
	// revert is set if register edits an object that it did not create. Unregister then calls it, and deletes nothing.
	revert func(context.Context, *Registrar, object.Ref) error
	// account is the service account that register creates in the workload cluster, if any. Its name is also its owner ID.
	account *adminaccount.Account
}

var (
	// ErrNotInstalled says that the admin cluster lacks the system to register with.
	ErrNotInstalled = errors.New("not installed on the admin cluster")
	// ErrNotAllowed says that no administrator has let the record's namespace register with the system.
	ErrNotAllowed = errors.New("not allowed")
)

// Entry is one registration, as the record's state stores it.
type Entry struct {
	System v1.Registration `json:"system"`
	// Object is the object that was created, or for Rancher the Cluster that was labelled.
	Object object.Ref `json:"object"`
}

// Change describes making the entry, or removing it, for a plan.
func (e Entry) Change(wanted bool) object.Change {
	change := object.Change{Ref: e.Object, Action: object.Create, Note: "registers with " + string(e.System)}
	if !wanted {
		change.Action, change.Note = object.Delete, "unregisters from "+string(e.System)
	}
	if systems[e.System].revert != nil {
		change.Action = object.Update
	}
	return change
}

// GrantsAccess reports whether the entry has a service account in the workload cluster.
func (e Entry) GrantsAccess() bool { return systems[e.System].account != nil }

// Accounts describes the accounts with cluster-admin that Slipway has created in a record's cluster for other systems.
func Accounts(record *v1.WorkloadCluster, entries []Entry) (accounts []string) {
	for _, entry := range entries {
		if entry.GrantsAccess() {
			accounts = append(accounts, systems[entry.System].account.String())
		}
	}
	if madeByRancher(record) {
		accounts = append(accounts, adminaccount.Rancher.String())
	}
	return accounts
}

// Registrar registers one record's cluster.
type Registrar struct {
	Admin  *object.Client
	Owner  object.Owner
	Record *v1.WorkloadCluster
	// ClusterName names the Cluster API Cluster, if there is one.
	ClusterName string
}

// Target is the running workload cluster.
type Target struct {
	Client            *object.Client
	KubernetesVersion string
	// Kubeconfig is nil for the admin cluster. Otherwise it is from the key SecretKey of Secret.
	Kubeconfig []byte
	Secret     object.Ref
	SecretKey  string
}

// Check refuses registrations that cannot work for this record. It contacts no cluster.
func (r *Registrar) Check() error {
	var problems []error
	for _, name := range r.Record.Spec.Register {
		if validate := systems[name].validate; validate != nil {
			problems = append(problems, validate(r))
		}
	}
	return errors.Join(problems...)
}

// Entry returns the entry that Register would write for a system. It returns ErrNotInstalled if the system's CRD is
// absent, and ErrNotAllowed if the record's namespace may not use the system.
func (r *Registrar) Entry(ctx context.Context, name v1.Registration) (entry Entry, err error) {
	entry.System = name
	s, known := systems[name]
	if !known {
		return entry, problem.Field("spec.register", "this Slipway does not know %q; use a newer one", name)
	}
	entry.Object, err = s.ref(r)
	if err != nil {
		return entry, err
	}
	_, err = r.Admin.Mapper().Find(s.kind)
	if object.IsAbsent(err) {
		return entry, fmt.Errorf("%s is %w", s.kind.GroupKind(), ErrNotInstalled)
	}
	if err == nil && s.authorize != nil {
		err = s.authorize(ctx, r)
	}
	return entry, err
}

// Register creates or updates the object of an entry that Entry returned. The caller must store the entry first.
func (r *Registrar) Register(ctx context.Context, entry Entry, target Target) error {
	return systems[entry.System].register(ctx, r, entry.Object, target)
}

// Unregister undoes Register. If cluster is not nil, it also deletes the entry's account from the workload cluster.
func (r *Registrar) Unregister(ctx context.Context, entry Entry, cluster *object.Client) error {
	s := systems[entry.System]
	if s.revert != nil {
		return s.revert(ctx, r, entry.Object)
	}
	_, err := r.Admin.Delete(ctx, entry.Object, r.Owner)
	if err != nil || s.account == nil || cluster == nil {
		return err
	}
	return s.account.Revoke(ctx, cluster, object.Owner{ID: s.account.Name})
}

var trackingLabel = regexp.MustCompile(`^(app\.kubernetes\.io|applyset\.kubernetes\.io|argocd\.argoproj\.io|[a-z.]+\.fluxcd\.io)/`)

// labels returns the record's labels, so that other systems can select clusters as rollouts do. It leaves out the tracking
// labels of GitOps tools, which would prune a registration that had them.
func (r *Registrar) labels() map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, r.Record.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return trackingLabel.MatchString(key) })
	return labels
}

// sharedName returns the name of an object in a namespace that all teams share. A digest makes it unique to the record.
func (r *Registrar) sharedName() string {
	digest := sha256.Sum256([]byte(r.Record.Namespace + "/" + r.Record.Name))
	return fmt.Sprintf("%.40s-%x", r.Record.Name, digest[:5])
}

func newObject(ref object.Ref, spec map[string]any) *unstructured.Unstructured {
	o := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	o.SetGroupVersionKind(ref.GroupVersionKind())
	o.SetNamespace(ref.Namespace)
	o.SetName(ref.Name)
	return o
}
