package standin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/runtime/cel"
	"helm.sh/helm/v4/pkg/action"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const fieldManager = "helm-controller"

// Helm takes its field manager only from this variable. Nothing else in the sandbox applies objects with Helm.
func init() { kube.ManagedFieldsManager = fieldManager }

// helmClient runs the actions of Helm's SDK with the options in a HelmRelease's spec.
//
// It always turns OpenAPI validation off. Helm would download and parse the OpenAPI documents for each action, only to
// find that the API server validates fields itself.
type helmClient struct {
	hr          *helmv2.HelmRelease
	config      *action.Configuration
	mapper      meta.ResettableRESTMapper
	waitOptions []kube.WaitOption
}

// newHelmClient returns a client for a release in namespace. ctx ends every wait, and waitCtx only the wait for the release's
// objects to become ready: Flux never abandons a hook.
func newHelmClient(ctx, waitCtx context.Context, config *rest.Config, hr *helmv2.HelmRelease, namespace string) (*helmClient, error) {
	healthChecks, err := cel.NewStatusReader(hr.Spec.HealthCheckExprs)
	if err != nil {
		return nil, err
	}
	uncached, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(uncached)
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(cached)
	h := &helmClient{
		hr: hr, mapper: mapper, config: action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler)),
		waitOptions: []kube.WaitOption{
			kube.WithWaitContext(ctx), kube.WithWaitMethodContext(waitCtx), kube.WithWaitWithJobsMethodContext(waitCtx),
			kube.WithKStatusReaders(healthChecks(mapper)),
		},
	}
	getter := restClientGetter{config: config, discovery: cached, mapper: mapper, namespace: namespace}
	return h, h.config.Init(getter, hr.Status.StorageNamespace, "secret")
}

// lastRevision returns nil if the release has no revision.
func (h *helmClient) lastRevision() (*releasev1.Release, error) {
	return revisionOrNil(h.config.Releases.Last(h.hr.GetReleaseName()))
}

// revision returns nil if Helm's storage has no such revision.
func (h *helmClient) revision(version int) (*releasev1.Release, error) {
	return revisionOrNil(h.config.Releases.Get(h.hr.GetReleaseName(), version))
}

func revisionOrNil(stored release.Releaser, err error) (*releasev1.Release, error) {
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, nil
	}
	revision, _ := stored.(*releasev1.Release)
	return revision, err
}

func (h *helmClient) install(want desired) error {
	hr, spec := h.hr, h.hr.GetInstall()
	serverSide := spec.ServerSideApply == nil || *spec.ServerSideApply
	if err := h.applyCRDs(want, spec.CRDs, serverSide); err != nil {
		return err
	}
	install := action.NewInstall(h.config)
	install.ReleaseName, install.Namespace = hr.GetReleaseName(), hr.GetReleaseNamespace()
	install.CreateNamespace = spec.CreateNamespace && hr.Spec.TargetNamespace != ""
	install.ServerSideApply, install.ForceConflicts = serverSide, serverSide
	install.TakeOwnership, install.Replace = !spec.DisableTakeOwnership, spec.Replace
	install.SkipCRDs, install.DisableHooks = true, spec.DisableHooks
	install.DisableOpenAPIValidation, install.SkipSchemaValidation = true, spec.DisableSchemaValidation
	install.PostRenderer, install.PostRenderStrategy = postRenderer{hr}, postRenderStrategy(hr)
	install.WaitStrategy, install.WaitForJobs = waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
	install.WaitOptions, install.Timeout = h.waitOptions, spec.GetTimeout(hr.GetTimeout()).Duration
	_, err := install.Run(want.chart, want.values)
	return err
}

func (h *helmClient) upgrade(want desired) error {
	hr, spec := h.hr, h.hr.GetUpgrade()
	last, err := h.lastRevision()
	if err != nil {
		return err
	}
	serverSide := usesServerSideApply(spec.ServerSideApply, last)
	if err := h.applyCRDs(want, spec.CRDs, serverSide); err != nil {
		return err
	}
	upgrade := action.NewUpgrade(h.config)
	upgrade.Namespace, upgrade.MaxHistory = hr.GetReleaseNamespace(), hr.GetMaxHistory()
	upgrade.ServerSideApply, upgrade.ForceConflicts = strconv.FormatBool(serverSide), serverSide
	upgrade.TakeOwnership, upgrade.ForceReplace = !spec.DisableTakeOwnership, spec.Force && !serverSide
	upgrade.ReuseValues, upgrade.ResetValues = spec.PreserveValues, !spec.PreserveValues
	upgrade.CleanupOnFail, upgrade.DisableHooks = spec.CleanupOnFail, spec.DisableHooks
	upgrade.DisableOpenAPIValidation, upgrade.SkipSchemaValidation = true, spec.DisableSchemaValidation
	upgrade.PostRenderer, upgrade.PostRenderStrategy = postRenderer{hr}, postRenderStrategy(hr)
	upgrade.WaitStrategy, upgrade.WaitForJobs = waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
	upgrade.WaitOptions, upgrade.Timeout = h.waitOptions, spec.GetTimeout(hr.GetTimeout()).Duration
	_, err = upgrade.Run(hr.GetReleaseName(), want.chart, want.values)
	return err
}

func (h *helmClient) rollback(version int) error {
	hr, spec := h.hr, h.hr.GetRollback()
	target, err := h.revision(version)
	if err != nil {
		return err
	}
	serverSide := usesServerSideApply(spec.ServerSideApply, target)
	rollback := action.NewRollback(h.config)
	rollback.Version, rollback.MaxHistory = version, hr.GetMaxHistory()
	rollback.ServerSideApply, rollback.ForceConflicts = strconv.FormatBool(serverSide), serverSide
	rollback.ForceReplace = spec.Force && !serverSide
	rollback.CleanupOnFail, rollback.DisableHooks = spec.CleanupOnFail, spec.DisableHooks
	rollback.WaitStrategy, rollback.WaitForJobs = waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
	rollback.WaitOptions, rollback.Timeout = h.waitOptions, spec.GetTimeout(hr.GetTimeout()).Duration
	return rollback.Run(hr.GetReleaseName())
}

// uninstall takes the release's name because the spec may already name another. It succeeds if the release is gone.
func (h *helmClient) uninstall(name string) error {
	last, err := revisionOrNil(h.config.Releases.Last(name))
	if last == nil || last.Info.Status == common.StatusUninstalled {
		return err
	}
	spec := h.hr.GetUninstall()
	uninstall := action.NewUninstall(h.config)
	uninstall.KeepHistory, uninstall.DisableHooks = spec.KeepHistory, spec.DisableHooks
	uninstall.DeletionPropagation, uninstall.WaitStrategy = spec.GetDeletionPropagation(), waitStrategy(spec.DisableWait)
	uninstall.WaitOptions, uninstall.Timeout = h.waitOptions, spec.GetTimeout(h.hr.GetTimeout()).Duration
	_, err = uninstall.Run(name)
	return err
}

// test runs the release's test hooks, and returns the results of those that ran. They are nil if Helm failed before the first.
func (h *helmClient) test() (map[string]*helmv2.TestHookStatus, error) {
	spec := h.hr.GetTest()
	test := action.NewReleaseTesting(h.config)
	test.Namespace = h.hr.GetReleaseNamespace()
	test.WaitOptions, test.Timeout = h.waitOptions, spec.GetTimeout(h.hr.GetTimeout()).Duration
	for _, filter := range spec.GetFilters() {
		key := action.IncludeNameFilter
		if filter.Exclude {
			key = action.ExcludeNameFilter
		}
		test.Filters[key] = append(test.Filters[key], filter.Name)
	}
	stored, deleteHooks, err := test.Run(h.hr.GetReleaseName())
	err = errors.Join(err, deleteHooks())
	results := map[string]*helmv2.TestHookStatus{}
	if tested, _ := stored.(*releasev1.Release); tested != nil {
		for _, hook := range tested.Hooks {
			if last := hook.LastRun; slices.Contains(hook.Events, releasev1.HookTest) && last.Phase != "" {
				results[hook.Name] = &helmv2.TestHookStatus{
					LastStarted: metav1.NewTime(last.StartedAt), LastCompleted: metav1.NewTime(last.CompletedAt), Phase: last.Phase.String(),
				}
			}
		}
	}
	if err != nil && len(results) == 0 {
		return nil, err
	}
	return results, err
}

// applyCRDs applies the CRDs in the chart's crds folder. As in Flux, the policy Create also overwrites a CRD that exists,
// unless server-side apply is off.
func (h *helmClient) applyCRDs(want desired, policy helmv2.CRDsPolicy, serverSide bool) error {
	if policy == helmv2.Skip || len(want.chart.CRDObjects()) == 0 {
		return nil
	}
	if err := chartutil.ProcessDependencies(want.chart, want.values); err != nil { // This drops disabled subcharts.
		return err
	}
	overwrite := serverSide || policy == helmv2.CreateReplace
	var applied kube.ResourceList
	for _, file := range want.chart.CRDObjects() {
		objects, err := h.config.KubeClient.Build(bytes.NewReader(file.File.Data), false)
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
		for _, o := range objects {
			if o.Mapping.GroupVersionKind.Kind != "CustomResourceDefinition" {
				continue
			}
			metadata := o.Object.(metav1.Object)
			metadata.SetLabels(labels.Merge(metadata.GetLabels(), originLabels(h.hr)))
			_, err := h.config.KubeClient.Create(kube.ResourceList{o}, kube.ClientCreateOptionServerSideApply(overwrite, overwrite))
			if err != nil && !apierrors.IsAlreadyExists(err) {
				return fmt.Errorf("applying CRD %s: %w", o.Name, err)
			}
			applied.Append(o)
		}
	}
	waiter, err := h.config.KubeClient.GetWaiter(kube.StatusWatcherStrategy)
	if err != nil {
		return err
	}
	defer h.mapper.Reset()
	return waiter.Wait(applied, time.Minute)
}

// usesServerSideApply resolves the mode auto, which is the default, to the method that a revision was applied with.
func usesServerSideApply(mode helmv2.ServerSideApplyMode, revision *releasev1.Release) bool {
	if mode == "" || mode == helmv2.ServerSideApplyAuto {
		return revision != nil && revision.ApplyMethod == string(releasev1.ApplyMethodServerSideApply)
	}
	return mode == helmv2.ServerSideApplyEnabled
}

func postRenderStrategy(hr *helmv2.HelmRelease) action.PostRenderStrategy {
	return cmp.Or(action.PostRenderStrategy(hr.GetPostRenderStrategy()), action.PostRenderStrategyCombined)
}

func waitStrategy(disableWait bool) kube.WaitStrategy {
	if disableWait {
		return kube.HookOnlyStrategy
	}
	return kube.StatusWatcherStrategy
}

// restClientGetter gives Helm a cluster with no kubeconfig file and no discovery cache on disk.
type restClientGetter struct {
	config    *rest.Config
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
	namespace string
}

func (g restClientGetter) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(g.config), nil }

func (g restClientGetter) ToRESTMapper() (meta.RESTMapper, error) { return g.mapper, nil }

func (g restClientGetter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return g.discovery, nil
}

// ToRawKubeConfigLoader is where Helm finds the namespace for objects that name none.
func (g restClientGetter) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	overrides := &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: g.namespace}}
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, overrides)
}
