// Package pullsecret copies a record's image pull secrets into a workload cluster, attaches them to service accounts,
// and removes both again. pulltest.go tests a changed secret before it replaces a working one.
package pullsecret

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Copy is one pull secret in one namespace. Inventories store it.
type Copy struct {
	Namespace       string   `json:"namespace"`
	Name            string   `json:"name"`
	ServiceAccounts []string `json:"serviceAccounts,omitempty"`
}

// Ref names the copy's Secret.
func (c Copy) Ref() object.Ref { return object.NewRef(gvr.Secret, c.Namespace, c.Name) }

// Input is what Resolve makes the copies from.
type Input struct {
	Wanted []v1.PullSecret
	// Namespaces get each secret that lists none of its own.
	Namespaces []string
	// Read returns a Secret of the record's namespace. When it is nil, the copies are empty.
	Read func(ctx context.Context, name string) (*corev1.Secret, error)
}

// Set is every copy that a cluster should have.
type Set struct {
	// Copies are in the record's order.
	Copies []Copy
	// Warnings name the secrets that are copied to no namespace.
	Warnings []string

	content map[string][]byte
	// untested names the secrets whose source asks for no pull test.
	untested []string
	testOnce sync.Once
	testErr  error
}

// Resolve reads and checks the source Secrets, and reports every problem at once.
func Resolve(ctx context.Context, in Input) (*Set, error) {
	set := &Set{content: map[string][]byte{}}
	var problems []error
	for i, wanted := range in.Wanted {
		field := fmt.Sprintf("spec.imagePullSecrets[%d]", i)
		problems = append(problems,
			checkNames(field+".namespaces", wanted.Namespaces, validation.IsDNS1123Label),
			checkNames(field+".serviceAccounts", wanted.ServiceAccounts, validation.IsDNS1123Subdomain))
		if in.Read != nil {
			content, err := set.read(ctx, in, field, wanted.Name)
			set.content[wanted.Name], problems = content, append(problems, err)
		}
		namespaces := wanted.Namespaces
		if len(namespaces) == 0 {
			namespaces = in.Namespaces
		}
		if len(namespaces) == 0 {
			set.Warnings = append(set.Warnings, fmt.Sprintf("%s: Secret %s is copied nowhere, because no bundle uses a namespace; "+
				"list some under namespaces", field, wanted.Name))
		}
		for _, namespace := range namespaces {
			set.Copies = append(set.Copies, Copy{Namespace: namespace, Name: wanted.Name, ServiceAccounts: wanted.ServiceAccounts})
		}
	}
	return set, errors.Join(problems...)
}

func checkNames(field string, names []string, faults func(string) []string) error {
	var problems []error
	for _, name := range names {
		if len(faults(name)) > 0 {
			problems = append(problems, problem.Field(field, "%q is not a valid name; use lower-case letters, digits and hyphens", name))
		}
	}
	return errors.Join(problems...)
}

func (s *Set) read(ctx context.Context, in Input, field, name string) ([]byte, error) {
	source, err := in.Read(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	const fix = `make it with "kubectl create secret docker-registry"`
	content, ok := source.Data[corev1.DockerConfigJsonKey]
	if !ok {
		return nil, problem.Field(field, "Secret %s has no key %s; %s", name, corev1.DockerConfigJsonKey, fix)
	}
	logins := parseLogins(content)
	if logins == nil {
		return nil, problem.Field(field, `the %s of Secret %s is not JSON with an "auths" object; %s`, corev1.DockerConfigJsonKey, name, fix)
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(logins)), login.usable) {
		return nil, problem.Field(field, "Secret %s has no password or token for any registry; %s", name, fix)
	}
	if source.Annotations[v1.SkipPullTestAnnotation] == "true" {
		s.untested = append(s.untested, name)
	}
	return content, nil
}

// Namespaces lists the namespaces that get a copy, sorted.
func (s *Set) Namespaces() []string {
	var names []string
	for _, c := range s.Copies {
		names = append(names, c.Namespace)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Manifests returns the Secrets of one namespace.
func (s *Set) Manifests(namespace string) []*unstructured.Unstructured {
	var manifests []*unstructured.Unstructured
	for _, c := range s.Copies {
		if c.Namespace != namespace {
			continue
		}
		manifests = append(manifests, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1",
			"kind":       "Secret",
			"metadata":   map[string]any{"name": c.Name, "namespace": c.Namespace},
			"type":       string(corev1.SecretTypeDockerConfigJson),
			"data":       map[string]any{corev1.DockerConfigJsonKey: base64.StdEncoding.EncodeToString(s.content[c.Name])},
		}})
	}
	return manifests
}

// Accounts returns the service accounts of one namespace that get a secret.
func (s *Set) Accounts(namespace string) []Account {
	var accounts []Account
	for _, c := range s.Copies {
		if c.Namespace != namespace {
			continue
		}
		for _, name := range c.ServiceAccounts {
			i := slices.IndexFunc(accounts, func(a Account) bool { return a.Name == name })
			if i < 0 {
				i, accounts = len(accounts), append(accounts, Account{Namespace: namespace, Name: name})
			}
			accounts[i].Secrets = append(accounts[i].Secrets, c.Name)
		}
	}
	return accounts
}

// Union returns the copies of both lists, each with the service accounts of both.
func Union(stored, wanted []Copy) []Copy {
	all := slices.Clone(wanted)
	for _, old := range stored {
		i := indexOf(all, old)
		if i < 0 {
			all = append(all, old)
			continue
		}
		all[i].ServiceAccounts = slices.Concat(all[i].ServiceAccounts, without(old.ServiceAccounts, all[i].ServiceAccounts))
	}
	return all
}

// Removal lists the Secrets to delete from a cluster, and the service accounts to detach them from.
type Removal struct {
	// Accounts lose the secrets that they list here.
	Accounts []Account
	Secrets  []object.Ref
}

// Surplus returns the Secrets and the attachments that stored has and wanted lacks.
func Surplus(stored, wanted []Copy) Removal {
	var removal Removal
	for _, old := range stored {
		accounts := old.ServiceAccounts
		if i := indexOf(wanted, old); i >= 0 {
			accounts = without(accounts, wanted[i].ServiceAccounts)
		} else {
			removal.Secrets = append(removal.Secrets, old.Ref())
		}
		for _, name := range accounts {
			removal.Accounts = append(removal.Accounts, Account{Namespace: old.Namespace, Name: name, Secrets: []string{old.Name}})
		}
	}
	return removal
}

// Empty reports whether there is nothing to remove.
func (r Removal) Empty() bool { return len(r.Accounts)+len(r.Secrets) == 0 }

// Detach removes the secrets from the service accounts. It continues after an error, and ignores an absent account.
func (r Removal) Detach(ctx context.Context, client *object.Client) error {
	var failures []error
	for _, account := range r.Accounts {
		failures = append(failures, object.IgnoreAbsent(account.edit(ctx, client, account.withoutSecrets)))
	}
	return errors.Join(failures...)
}

func indexOf(copies []Copy, c Copy) int {
	return slices.IndexFunc(copies, func(other Copy) bool { return other.Namespace == c.Namespace && other.Name == c.Name })
}

func without(names, drop []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(drop, name) })
}

// Content returns the .dockerconfigjson of one of the record's pull secrets, or nil.
func (s *Set) Content(name string) []byte { return s.content[name] }
