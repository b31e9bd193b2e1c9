package driver

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Set is objects that are planned together, such as those of a repository. Each needs its namespace, if its kind has one.
type Set struct {
	Templates []*v1.ClusterTemplate `json:"templates,omitempty"`
	Platforms []*v1.Platform        `json:"platforms,omitempty"`
	// Charts holds the charts that are not pushed yet, by the name of their Platform object.
	Charts   map[string]PackedCharts `json:"charts,omitempty"`
	Channels []*v1.Channel           `json:"channels,omitempty"`
	Records  []*v1.WorkloadCluster   `json:"records,omitempty"`
	Rollouts []*v1.Rollout           `json:"rollouts,omitempty"`
	// Inputs are Secrets and ConfigMaps. They are never sent to the operator.
	Inputs []*unstructured.Unstructured `json:"-"`
	// Unread names Secrets whose new content is unknown. The plan uses the stored ones, and leaves unchecked what needs one that
	// is absent.
	Unread []Key `json:"unread,omitempty"`
	// Namespaces will be made by something else, if they are absent.
	Namespaces []string `json:"namespaces,omitempty"`
}

// PackedCharts holds each chart's .tgz by the chart's name.
type PackedCharts map[string][]byte

// ChartArchive implements ChartArchives.
func (c PackedCharts) ChartArchive(name string) []byte { return c[name] }

// SetPlan is what storing a Set would bring about. It holds no secret. "slipway plan -o json" prints it.
type SetPlan struct {
	// Objects lists the changes to the set's objects, apart from its records.
	Objects []object.Change `json:"objects"`
	// Clusters has the set's records, and the others that use a Secret which changes.
	Clusters []ClusterPlan `json:"items"`
	// Rollouts are those that would start.
	Rollouts []SetRollout `json:"rollouts"`
	// Unchecked lists the objects whose effect is unknown. ClusterPlan has its own field for that.
	Unchecked []UncheckedObject `json:"unchecked,omitempty"`
	// Failures say why an object would be refused, or could not be planned.
	Failures []Failure `json:"errors,omitempty"`
	// Warnings are about the set as a whole.
	Warnings []string `json:"warnings,omitempty"`
}

// ClusterPlan is one cluster's part of a SetPlan.
type ClusterPlan struct {
	// Namespace and Name are the record's.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Changed covers only what was checked.
	Changed bool `json:"changed"`
	// Unchecked says why part or all of the plan is missing, as when the cluster is offline.
	Unchecked string `json:"unchecked,omitempty"`
	// Compared says that the steps come from comparing two renders of the platform, and not from a dry run on the cluster.
	Compared bool `json:"compared,omitempty"`
	// NoRollback says why the change cannot be undone.
	NoRollback string `json:"noRollback,omitempty"`
	Plan
}

// Key returns the key of the cluster's record.
func (c ClusterPlan) Key() Key { return Key{Namespace: c.Namespace, Name: c.Name} }

// SetRollout is a rollout that a Set would start.
type SetRollout struct {
	// Object is the Channel or the Rollout.
	Object object.Ref `json:"object"`
	// To is what the clusters move to.
	To v1.Versions `json:"to"`
	// After says what must happen first. It is empty for a rollout that starts at once.
	After string `json:"after,omitempty"`
	RolloutPlan
	// Changes has a plan for each cluster that moves. It includes the changes of the cluster's own record.
	Changes []ClusterPlan `json:"changes,omitempty"`
}

// UncheckedObject is an object of a Set whose effect is unknown.
type UncheckedObject struct {
	// Object names it.
	Object object.Ref `json:"object"`
	// Reason says why.
	Reason string `json:"reason"`
}

// namespaceToCome is the Reason of an object that is sure to be new.
const namespaceToCome = "its namespace is yet to be made"

// Failure is one error of a SetPlan.
type Failure struct {
	// Object is what the error is about, and Field the part of it, if that is known.
	Object object.Ref `json:"object"`
	Field  string     `json:"field,omitempty"`
	// Message holds no secret.
	Message string `json:"message"`
	// Invalid says that the input is at fault.
	Invalid bool `json:"invalid,omitempty"`

	// cause is nil if the operator made the plan.
	cause error
}

func failuresOf(ref object.Ref, err error) (failures []Failure) {
	for _, each := range problem.Split(err) {
		failure := Failure{Object: ref, Message: each.Error(), Invalid: problem.Is(each), cause: each}
		if p, bare := each.(*problem.Problem); bare && p.File == "" {
			failure.Field, failure.Message = p.Field, p.Message
		}
		failures = append(failures, failure)
	}
	return failures
}

// Err returns the failure as an error, without the object's name.
func (f Failure) Err() error {
	switch {
	case f.cause != nil:
		return f.cause
	case f.Invalid:
		return problem.Field(f.Field, "%s", f.Message)
	}
	return errors.New(f.Message)
}

// Changed reports whether anything that was checked would change.
func (p *SetPlan) Changed() bool {
	return slices.ContainsFunc(p.Objects, object.Change.Writes) || len(p.Rollouts) > 0 ||
		slices.ContainsFunc(p.Unchecked, func(u UncheckedObject) bool { return u.Reason == namespaceToCome }) ||
		slices.ContainsFunc(p.Clusters, func(c ClusterPlan) bool { return c.Changed })
}

// HasUncheckedCluster reports whether some or all of any cluster's plan is missing.
func (p *SetPlan) HasUncheckedCluster() bool {
	return slices.ContainsFunc(p.AllClusters(), func(c ClusterPlan) bool { return c.Unchecked != "" }) ||
		slices.ContainsFunc(p.Unchecked, func(u UncheckedObject) bool { return u.Object.Kind == v1.WorkloadClusterKind })
}

// AllClusters returns the plans of the records, and then those of the rollouts' clusters.
func (p *SetPlan) AllClusters() []ClusterPlan {
	all := slices.Clone(p.Clusters)
	for _, r := range p.Rollouts {
		all = append(all, r.Changes...)
	}
	return all
}

// Refusals returns every reason not to store the set: the Failures, each record's refusals, and each rollout's blockers.
func (p *SetPlan) Refusals() []Failure {
	all := slices.Clone(p.Failures)
	for _, c := range p.AllClusters() {
		all = append(all, failuresOf(object.NewRef(gvr.WorkloadCluster, c.Namespace, c.Name), c.Err())...)
	}
	for _, r := range p.Rollouts {
		all = append(all, failuresOf(r.Object, r.Err())...)
	}
	return all
}
