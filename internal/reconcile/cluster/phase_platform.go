package cluster

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload"
)

// platformPhase applies the record's platform and pull secrets, through package workload.
type platformPhase struct {
	scope *scope
	state *recordState
	// platform is nil when the record has none.
	platform *platform.Platform
	// setsVersion says that the record chooses the cluster's Kubernetes version.
	setsVersion bool
	// untrusted is set only in a plan.
	untrusted *workload.Untrusted

	// placeholders is .Cluster while there is no cluster to ask. connectErr is why prepare could not connect.
	placeholders platform.Cluster
	connectErr   error
	// workload is nil until render has run, which needs the cluster's API. It was rendered for kubernetesVersion.
	workload          *workload.Prepared
	kubernetesVersion string
}

// prepare renders the bundle against the cluster if that answers already, and otherwise checks it with placeholders.
func (p *platformPhase) prepare(ctx context.Context, machines *capi.Desired) error {
	p.placeholders = placeholderFacts(p.scope.record, machines)
	if err := site.Check(ctx, p.scope.admin, p.scope.record.Namespace, p.scope.record.Spec.EffectiveSite()); err != nil {
		return err
	}
	if p.untrusted != nil {
		return nil
	}
	if p.state.expectsAPI() || p.scope.record.Spec.Allows(v1.AllowAdopt) && p.clusterExists(ctx) {
		if p.connectErr = p.scope.api.connect(ctx); p.connectErr == nil {
			return p.render(ctx)
		}
	}
	err := workload.CheckOffline(ctx, p.input(p.placeholders))
	if errors.Is(err, platform.ErrNeedsCluster) {
		return nil
	}
	return err
}

// render renders the bundle against the connected cluster.
func (p *platformPhase) render(ctx context.Context) error {
	facts, err := p.liveFacts(ctx)
	if err != nil {
		return err
	}
	p.kubernetesVersion = facts.KubernetesVersion
	p.workload, err = workload.Prepare(ctx, p.scope.api.client, p.input(facts))
	return err
}

// liveFacts returns .Cluster for the connected cluster. It has the record's Kubernetes version if the record sets it, so that
// a bundle renders the same before, during and after an upgrade.
func (p *platformPhase) liveFacts(ctx context.Context) (facts platform.Cluster, err error) {
	s := p.scope
	endpoint := s.api.client.Config().Host
	if s.record.HasAgent() {
		if endpoint, err = ownEndpoint(ctx, s.api.client, s.record.Spec.Existing.Agent); err != nil {
			return facts, err
		}
	}
	facts = RecordFacts(s.record, endpoint)
	if name := s.record.ClusterName(); name != "" {
		live, err := capi.GetCluster(ctx, s.admin, s.record.Namespace, name)
		if err != nil {
			return facts, err
		}
		facts.PodCIDRs, facts.ServiceCIDRs = CIDRs(live)
	}
	if !p.setsVersion {
		facts.KubernetesVersion, err = serverVersion(s.api.client)
	}
	return facts, err
}

func (p *platformPhase) input(facts platform.Cluster) workload.Input {
	s := p.scope
	return workload.Input{
		Record: s.record, ID: p.state.id, Platform: p.platform, Cluster: facts, ReadSecret: s.secrets.read, Charts: s.charts,
		Only: s.options.Only, SkipUnknown: s.options.skipUnknown, Downgrade: rollingBack(s),
		InventoryWritten: p.state.store.Get().InventoryWritten, Delivery: p.state.found.rememberedDelivery(),
	}
}

// delivery returns the cluster's delivery at the start of the run, or "" if only its inventory has it and cannot be read.
func (p *platformPhase) delivery() v1.Delivery {
	switch {
	case p.workload != nil:
		return p.workload.Delivery()
	case p.state.found.InventoryWritten:
		return p.state.found.Delivery
	}
	return workload.ChooseDelivery(p.scope.record, p.state.found.rememberedDelivery(), p.platform)
}

func (p *platformPhase) plan(ctx context.Context) (workload.Plan, error) {
	if p.untrusted != nil {
		return p.compare(ctx)
	}
	if p.workload == nil {
		err := p.connectErr
		if err == nil {
			err = p.scope.api.connect(ctx)
		}
		// If the API should answer, a plan without the platform must not read as "no changes".
		if err != nil && p.state.expectsAPI() {
			return workload.Plan{}, markUnchecked(err)
		}
		if err != nil || !p.clusterExists(ctx) {
			const warning = `the platform is unchecked until the cluster's API answers; "slipway render --workload" prints it`
			return workload.Plan{Warnings: []string{warning}}, nil
		}
		if err := p.render(ctx); err != nil {
			return workload.Plan{}, err
		}
	}
	return p.workload.Plan(ctx)
}

func (p *platformPhase) compare(ctx context.Context) (_ workload.Plan, err error) {
	facts := p.placeholders
	if p.state.expectsAPI() {
		if err := p.scope.api.connect(ctx); err != nil {
			return workload.Plan{}, markUnchecked(err)
		}
		if facts, err = p.liveFacts(ctx); err != nil {
			return workload.Plan{}, err
		}
	}
	plan, err := workload.Compare(ctx, p.scope.api.client, p.input(facts), *p.untrusted)
	if errors.Is(err, platform.ErrNeedsCluster) {
		return workload.Plan{}, uncheckedError{err}
	}
	return plan, err
}

// markUnchecked marks the error of a connection, unless the kubeconfig or the caller's rights are at fault.
func markUnchecked(err error) error {
	if problem.Is(err) || apierrors.IsForbidden(err) {
		return err
	}
	return uncheckedError{err}
}

// clusterExists is false for a record whose Cluster is yet to be made, whatever a kubeconfig of that name leads to.
func (p *platformPhase) clusterExists(ctx context.Context) bool {
	if p.state.expectsAPI() {
		return true
	}
	_, err := capi.GetCluster(ctx, p.scope.admin, p.scope.record.Namespace, p.scope.record.Name)
	return err == nil
}

// steps returns the phase's steps. renderAgain says that the machines are upgraded first, which outdates prepare's render.
func (p *platformPhase) steps(renderAgain bool, t *tracker) (check, apply graph.Step) {
	var checked *workload.Checked
	check = graph.Step{Name: stepCheckPlatform, DependsOn: []string{stepConnect}}
	check.Run = within(requestsTimeout, func(ctx context.Context) (err error) {
		checked, err = p.check(ctx, renderAgain)
		return err
	})
	apply = graph.Step{Name: stepApplyPlatform, DependsOn: []string{stepCheckPlatform}}
	apply.Run = func(ctx context.Context) error { return p.apply(ctx, checked, t) }
	return check, apply
}

func (p *platformPhase) check(ctx context.Context, renderAgain bool) (*workload.Checked, error) {
	if p.workload == nil || renderAgain {
		if err := p.render(ctx); err != nil {
			return nil, err
		}
	} else if earlier := p.scope.options.Checked; earlier.covers(p.scope, p.state.found) {
		p.scope.consents.Add(earlier.consents...)
		return p.workload.SkipCheck(), nil
	}
	return p.workload.Check(ctx)
}

func (p *platformPhase) apply(ctx context.Context, checked *workload.Checked, t *tracker) error {
	started, err := checked.Begin(ctx)
	if err != nil {
		return err
	}
	if err := p.state.store.Update(ctx, func(s *state) { s.InventoryWritten, s.Delivery = true, p.workload.Delivery() }); err != nil {
		return err
	}
	if err := started.Run(ctx); err != nil || p.scope.partial() {
		return err
	}
	target, held := p.scope.record.Spec.Written().Platform, p.workload.Held()
	reached := len(held) == 0 || sameVersion(p.state.store.Get().Running.Platform, target)
	if err := p.workload.CheckHeld(ctx); err != nil {
		t.heldBack(heldBack{message: err.Error(), broken: true})
	} else if !reached {
		t.heldBack(heldBack{message: "the platform is applied, but for the steps on hold: " + graph.Some(held)})
	}
	return p.state.store.Update(ctx, func(s *state) {
		s.Delivery = p.workload.Delivery()
		if reached {
			advance(&s.Running.Platform, &s.Previous.Platform, target)
		}
		if link := p.scope.api.link; link != nil {
			s.Cluster = link.Target().Digest
		}
		if !p.setsVersion {
			s.Running.KubernetesVersion = p.kubernetesVersion
		}
	})
}

// RecordFacts returns what a bundle sees as .Cluster, as far as it follows from a record and its cluster's address.
func RecordFacts(record *v1.WorkloadCluster, endpoint string) platform.Cluster {
	facts := platform.Cluster{
		Name: record.Name, Namespace: record.Namespace, Labels: record.Labels,
		KubernetesVersion: record.Spec.KubernetesVersion, APIEndpoint: endpoint,
	}
	if address, err := url.Parse(endpoint); err == nil {
		facts.APIHost, facts.APIPort = address.Hostname(), cmp.Or(address.Port(), "443")
	}
	if s := record.Spec.EffectiveSite(); s != nil {
		facts.Site = platform.Site{Mirror: strings.TrimPrefix(s.Mirror+"/", "/"), CA: s.CA, Proxy: s.Proxy, NoProxy: strings.Join(s.NoProxy, ",")}
	}
	for _, secret := range record.Spec.ImagePullSecrets {
		facts.ImagePullSecrets = append(facts.ImagePullSecrets, secret.Name)
	}
	return facts
}

// placeholderFacts returns .Cluster for a cluster that cannot be asked. machines may be nil.
func placeholderFacts(record *v1.WorkloadCluster, machines *capi.Desired) platform.Cluster {
	facts := RecordFacts(record, "https://"+record.Name+".invalid:6443")
	if machines != nil {
		facts.PodCIDRs, facts.ServiceCIDRs = CIDRs(contract.Set(machines.Objects).Cluster())
	}
	return facts
}

// CIDRs returns the networks of a Cluster.
func CIDRs(cluster *unstructured.Unstructured) (pods, services []string) {
	pods, _, _ = unstructured.NestedStringSlice(cluster.Object, "spec", "clusterNetwork", "pods", "cidrBlocks")
	services, _, _ = unstructured.NestedStringSlice(cluster.Object, "spec", "clusterNetwork", "services", "cidrBlocks")
	return pods, services
}
