package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/endpoint"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/internal/reconcile/rollout"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// This file holds every rule by which the operator keeps a plan within what its caller may know.

// dropForbidden takes out of the set the records, channels and rollouts that the caller may not plan.
func (p *setPlanner) dropForbidden(ctx context.Context) (failure error) {
	forbidden := func(kind schema.GroupVersionKind, o metav1.Object) bool {
		ref := object.NewRef(kind, o.GetNamespace(), o.GetName())
		why, err := p.whyForbidden(ctx, ref)
		if failure = cmp.Or(failure, err); why != "" {
			p.fail(ref, errors.New(why))
		}
		return why != ""
	}
	s := &p.set
	s.Records = slices.DeleteFunc(slices.Clone(s.Records), func(r *v1.WorkloadCluster) bool { return forbidden(gvr.WorkloadCluster, r) })
	s.Channels = slices.DeleteFunc(slices.Clone(s.Channels), func(c *v1.Channel) bool { return forbidden(gvr.Channel, c) })
	s.Rollouts = slices.DeleteFunc(slices.Clone(s.Rollouts), func(r *v1.Rollout) bool { return forbidden(gvr.Rollout, r) })
	return failure
}

// whyForbidden returns "" if the caller may plan an object. One in Slipway's namespace reaches all namespaces.
func (p *setPlanner) whyForbidden(ctx context.Context, ref object.Ref) (string, error) {
	if p.caller == nil {
		return "", nil
	}
	namespace, where := rollout.Scope(Key{Namespace: ref.Namespace}), "all namespaces"
	if namespace != metav1.NamespaceAll {
		where = "namespace " + namespace
	}
	needed := []right{slipwayRight("create", "planrequests"), slipwayRight("list", "workloadclusters"), slipwayRight("get", strings.ToLower(ref.Kind)+"s")}
	if allowed, err := p.caller.may(ctx, namespace, needed...); err != nil || !allowed {
		return "you may not plan in " + where + "; ask for the role slipway-planner there", err
	}
	for _, unpublished := range slices.SortedFunc(maps.Keys(p.unpublished), func(a, b object.Ref) int { return cmp.Compare(a.Name, b.Name) }) {
		if allowed, err := p.caller.may(ctx, namespace, slipwayRight("plan", strings.ToLower(unpublished.Kind)+"s")); err != nil || !allowed {
			return fmt.Sprintf("%s is not published as it is given, and planning with it takes the role slipway-unpublished-planner in %s; "+
				"ask for that, or leave it out", unpublished, where), err
		}
	}
	return "", nil
}

// hideSecret keeps a rollout's preflight checks from the Secrets that are unknown, or that the caller may not read.
func (p *setPlanner) hideSecret(ctx context.Context, namespace, name string) error {
	if p.caller != nil {
		if allowed, err := p.caller.may(ctx, namespace, secretRight(name)); err != nil || !allowed {
			return cmp.Or(err, errors.New("you may not read it"))
		}
	}
	if p.absent[Key{Namespace: namespace, Name: name}] {
		return errors.New("its content is unknown")
	}
	return nil
}

// limitToCaller decides how far a cluster is planned for the caller: in full, by comparing renders, or not at all and why.
func (p *setPlanner) limitToCaller(ctx context.Context, r plannedRecord, sources cluster.Sources) (_ *workload.Untrusted, unchecked string, _ error) {
	if p.caller == nil {
		return nil, "", nil
	}
	namespace, next, stored := r.next.Namespace, r.next.Effective(), &v1.WorkloadCluster{}
	if r.stored != nil {
		stored = r.stored.Effective()
	}
	for _, name := range addedSecrets(&stored.Spec, next) {
		if allowed, err := p.caller.may(ctx, namespace, secretRight(name)); err != nil || !allowed {
			return nil, fmt.Sprintf("it newly uses Secret %s, which you may not read", name), err
		}
	}
	mayEdit, err := p.caller.may(ctx, namespace, slipwayRight("patch", "workloadclusters"))
	if err != nil {
		return nil, "", err
	}
	published := map[string]bool{v1.ClusterTemplateKind: true, v1.PlatformKind: true}
	for _, ref := range catalogRefs(r.next.Spec.Target()) {
		_, differs := p.unpublished[ref]
		published[ref.Kind] = !differs
	}
	if why := whyNoMachinePlan(stored, next, published[v1.ClusterTemplateKind], mayEdit); why != "" {
		return nil, why, nil
	}
	if published[v1.PlatformKind] && (mayEdit || samePlatformInput(stored, next)) {
		return nil, "", nil
	}
	running, err := p.runningPlatform(ctx, r.stored)
	return &workload.Untrusted{
		Stored: stored, Running: running, Published: published[v1.PlatformKind], Archives: sources.Charts,
		MayLookUp: func(ctx context.Context, resource schema.GroupResource) (bool, error) {
			return p.caller.may(ctx, namespace, right{verb: "plan", group: v1.GroupVersion.Group, resource: "lookups", name: resource.String()})
		},
		MayReach: func(ctx context.Context, source string) error { return p.mayReach(ctx, namespace, source) },
	}, "", err
}

// whyNoMachinePlan returns "" unless a dry run in the admin cluster could show the caller a Secret, or someone else's object.
func whyNoMachinePlan(stored, next *v1.WorkloadCluster, published, mayEdit bool) string {
	secretInput, adopts := len(stored.Spec.VariablesFrom)+len(next.Spec.VariablesFrom) > 0, next.Spec.Allows(v1.AllowAdopt)
	written := func(record *v1.WorkloadCluster) v1.WorkloadClusterSpec {
		spec := record.Spec
		spec.Assigned, spec.Platform = nil, nil
		return spec
	}
	switch {
	case !published && (secretInput || adopts):
		return "its template is not published, and could show what variablesFrom or Adopt gives it; publish the template first, which changes no cluster"
	case mayEdit:
	case adopts && !equality.Semantic.DeepEqual(written(stored), written(next)):
		return "with Adopt its plan shows others' objects, and you may not edit the record"
	case secretInput && stored.Name != "" && !variableNames(stored).IsSuperset(variableNames(next)):
		return "a new variable could test a guess at one under variablesFrom, and you may not edit the record"
	}
	return ""
}

func variableNames(record *v1.WorkloadCluster) sets.Set[string] {
	names := sets.KeySet(record.Spec.Variables)
	if record.Spec.ControlPlane != nil {
		names = names.Union(sets.KeySet(record.Spec.ControlPlane.Variables))
	}
	for _, pool := range record.Spec.NodePools {
		names = names.Union(sets.KeySet(pool.Variables))
	}
	return names
}

// samePlatformInput reports whether two effective records give a platform the same text. Many charts run their values as
// templates, so new text is new code. Choosing another published version, bundle or step adds none.
func samePlatformInput(a, b *v1.WorkloadCluster) bool {
	text := func(record *v1.WorkloadCluster) []any {
		selection := cmp.Or(record.Spec.Platform, &v1.PlatformSelection{})
		return []any{
			record.Labels, v1.MergeValues(selection.Values), v1.MergeValues(record.Spec.SharedValues()), selection.ValuesFrom, selection.Overrides,
			record.Spec.ImagePullSecrets, record.Spec.Existing, record.Spec.Variables, record.Spec.Site,
		}
	}
	return equality.Semantic.DeepEqual(text(a), text(b))
}

func (p *setPlanner) mayReach(ctx context.Context, namespace, source string) error {
	address, err := endpoint.Parse(strings.Replace(source, "oci://", "https://", 1))
	if err != nil {
		return problem.New("its %v", err)
	}
	return endpoint.CheckListed(ctx, p.stored.admin, namespace, address)
}

// secretReference is one use of a Secret by a record.
type secretReference struct {
	name  string
	entry any
}

func secretReferences(spec *v1.WorkloadClusterSpec) (all []secretReference) {
	for _, entry := range spec.VariablesFrom {
		all = append(all, secretReference{entry.SecretRef.Name, entry})
	}
	for _, entry := range cmp.Or(spec.Platform, &v1.PlatformSelection{}).ValuesFrom {
		all = append(all, secretReference{entry.SecretRef.Name, entry})
	}
	for _, entry := range spec.ImagePullSecrets {
		all = append(all, secretReference{entry.Name, entry})
	}
	switch existing := spec.Existing; {
	case existing == nil:
	case existing.KubeconfigSecret != nil:
		all = append(all, secretReference{existing.KubeconfigSecret.Name, *existing})
	case existing.Cluster != nil:
		all = append(all, secretReference{existing.Cluster.Name + "-kubeconfig", *existing})
	}
	return all
}

// addedSecrets names the Secrets that the author of an edit must be able to read. It is the rule of the admission policy
// slipway-record-secrets, which sees only the operator in a dry run for someone else.
func addedSecrets(stored *v1.WorkloadClusterSpec, record *v1.WorkloadCluster) (names []string) {
	next := &record.Spec
	unshared := func(spec *v1.WorkloadClusterSpec) []secretReference {
		return slices.DeleteFunc(secretReferences(spec), func(r secretReference) bool { return slices.Contains(spec.SharedSecrets, r.name) })
	}
	had := unshared(stored)
	if !equality.Semantic.DeepEqual(stored.Existing, next.Existing) {
		had = nil
		if record.HasAgent() {
			names = append(names, tunnel.SecretRef(Key{Namespace: record.Namespace, Name: record.Name}).Name)
		}
	}
	for _, reference := range unshared(next) {
		if !slices.ContainsFunc(had, func(old secretReference) bool { return equality.Semantic.DeepEqual(old.entry, reference.entry) }) {
			names = append(names, reference.name)
		}
	}
	return names
}
