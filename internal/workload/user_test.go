package workload

import (
	"context"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/harness"
)

// This file is what a person does to the cluster with kubectl and helm.

var helmReleaseKind = helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)

func (r *rig) configMap(name string) object.Ref   { return object.NewRef(gvr.ConfigMap, r.ns, name) }
func (r *rig) secret(name string) object.Ref      { return object.NewRef(gvr.Secret, r.ns, name) }
func (r *rig) deployment(name string) object.Ref  { return object.NewRef(gvr.Deployment, r.ns, name) }
func (r *rig) job(name string) object.Ref         { return object.NewRef(gvr.Job, r.ns, name) }
func (r *rig) helmRelease(name string) object.Ref { return object.NewRef(helmReleaseKind, r.ns, name) }

// field reads a string from an object that must exist.
func (r *rig) field(ref object.Ref, path ...string) string {
	r.t.Helper()
	o := r.get(ref)
	require.NotNil(r.t, o, "%s does not exist", ref)
	value, _, _ := unstructured.NestedString(o.Object, path...)
	return value
}

func (r *rig) secretValue(ref object.Ref, key string) string {
	r.t.Helper()
	value, err := base64.StdEncoding.DecodeString(r.field(ref, "data", key))
	require.NoError(r.t, err)
	return string(value)
}

func (r *rig) parse(manifests string) []*unstructured.Unstructured {
	all, err := templates.Objects("test", r.expand(manifests))
	require.NoError(r.t, err)
	return all
}

func (r *rig) create(manifests string) {
	r.t.Helper()
	for _, o := range r.parse(manifests) {
		require.NoError(r.t, r.user.Do(context.Background(), object.RefOf(o), func(ctx context.Context, resource dynamic.ResourceInterface) error {
			_, err := resource.Create(ctx, o, metav1.CreateOptions{FieldManager: "person"})
			return err
		}))
	}
}

func (r *rig) createNamespace() { r.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}") }

func (r *rig) patch(ref object.Ref, json string) {
	r.t.Helper()
	require.NoError(r.t, r.user.Do(context.Background(), ref, func(ctx context.Context, resource dynamic.ResourceInterface) error {
		_, err := resource.Patch(ctx, ref.Name, types.MergePatchType, []byte(json), metav1.PatchOptions{FieldManager: "person"})
		return err
	}))
}

func (r *rig) delete(ref object.Ref) {
	r.t.Helper()
	require.NoError(r.t, unlessAbsent(r.user.Do(context.Background(), ref, func(ctx context.Context, resource dynamic.ResourceInterface) error {
		return resource.Delete(ctx, ref.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	})))
}

func (r *rig) await(ref object.Ref, expression string) {
	r.t.Helper()
	check, err := object.Expression(expression)
	require.NoError(r.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	defer cancel()
	require.NoError(r.t, r.user.Wait(ctx, ref, check))
}

func (r *rig) pods() []types.UID {
	pods, err := r.user.List(context.Background(), gvr.Pod, r.ns, "")
	require.NoError(r.t, err)
	var uids []types.UID
	for _, pod := range pods {
		uids = append(uids, pod.GetUID())
	}
	require.NotEmpty(r.t, uids)
	return slices.Sorted(slices.Values(uids))
}

func (r *rig) suspended(name string) bool {
	suspended, _, _ := unstructured.NestedBool(r.get(r.helmRelease(name)).Object, "spec", "suspend")
	return suspended
}

func (r *rig) retireHelmReleases() {
	all, err := r.user.List(context.Background(), helmReleaseKind, r.ns, "")
	require.NoError(r.t, unlessAbsent(err))
	for _, o := range all {
		r.patch(object.RefOf(o), `{"spec": {"suspend": true}}`)
		r.delete(object.RefOf(o))
	}
}

// helmInstall installs or upgrades demo-app with the helm CLI, and skips the test if there is none.
func (r *rig) helmInstall(name string, args ...string) {
	r.t.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		r.t.Skip("helm is not on PATH")
	}
	app := filepath.Join(harness.Root(r.t), "examples", "platforms", "demo", "charts", "app")
	helm := exec.Command("helm", append([]string{"upgrade", "--install", "--create-namespace", "--kubeconfig", r.cluster.Kubeconfig, "-n", r.ns, name, app}, args...)...)
	helm.Env = append(os.Environ(), "HOME="+r.t.TempDir())
	out, err := helm.CombinedOutput()
	require.NoError(r.t, err, "%s", out)
}

func unlessAbsent(err error) error {
	if object.IsAbsent(err) {
		return nil
	}
	return err
}
