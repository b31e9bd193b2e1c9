// Package importer describes a running cluster as a record, a template and a platform, which Slipway can then adopt with no
// change. It stores no record. Start with Import, in importer.go.
package importer

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Options are those of driver.ImportOptions, which documents them.
type Options struct {
	From        *rest.Config
	PlatformDir string
	Sources     map[string]string
	Skip        []string
}

// Result is driver.Imported, which documents it.
type Result struct {
	Record   *v1.WorkloadCluster
	Template *v1.ClusterTemplate
	Warnings []string
	Notes    []string
}

// Import describes a cluster. It makes every check before it writes a file, a Secret or a service account.
func Import(ctx context.Context, admin *object.Client, key types.NamespacedName, options Options) (*Result, error) {
	if len(validation.IsDNS1123Label(key.Name)) > 0 {
		return nil, problem.New("%q cannot be a record's name; use at most 63 lower-case letters, digits and hyphens", key.Name)
	}
	record := &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		Spec:       v1.WorkloadClusterSpec{Allow: []v1.Consent{v1.AllowAdopt}},
	}
	r, cfg := &Result{Record: record}, options.From
	var err error
	if cfg != nil {
		record.Spec.Existing = &v1.Existing{KubeconfigSecret: &v1.SecretKeyRef{Name: key.Name + "-access"}}
		err = errors.Join(remote.Ping(ctx, cfg), checkSecret(ctx, admin, key.Namespace, key.Name+"-access"))
	} else if err = r.readMachines(ctx, admin); err == nil && options.PlatformDir != "" {
		cfg, err = readKubeconfig(ctx, admin, key)
	}
	if err != nil || cfg == nil {
		return r, err
	}
	workload, err := object.NewClient(cfg)
	if err != nil {
		return nil, err
	}
	defer workload.Close()
	var platform *folder
	if options.PlatformDir != "" {
		if platform, err = r.readPlatform(ctx, admin, workload, options); err != nil {
			return nil, err
		}
	}
	if options.From != nil {
		err = r.writeAccess(ctx, admin, workload, cfg)
	}
	if err == nil && platform != nil {
		err = r.writePlatform(ctx, admin, platform, options.PlatformDir)
	}
	return r, err
}

func (r *Result) readMachines(ctx context.Context, admin *object.Client) error {
	objects, err := capi.Export(ctx, admin, r.Record.Namespace, r.Record.Name)
	if object.IsAbsent(err) {
		return problem.New("namespace %s has no Cluster API Cluster named %q; for a cluster that was made otherwise, pass --from-context",
			r.Record.Namespace, r.Record.Name)
	} else if err != nil {
		return err
	}
	r.Template, r.Warnings, err = describeMachines(ctx, r.Record, objects)
	return err
}

func readKubeconfig(ctx context.Context, admin *object.Client, cluster types.NamespacedName) (*rest.Config, error) {
	var secret corev1.Secret
	if err := admin.GetInto(ctx, object.NewRef(gvr.Secret, cluster.Namespace, cluster.Name+"-kubeconfig"), &secret); err != nil {
		return nil, err
	}
	return remote.Parse(secret.Data[kubeconfigKey])
}

func (r *Result) readPlatform(ctx context.Context, admin, workload *object.Client, options Options) (*folder, error) {
	releases, err := release.List(ctx, workload)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's Helm releases: %w", err)
	}
	platform, err := describePlatform(r.Record, releases, options)
	return platform, errors.Join(err, checkFolder(options.PlatformDir), checkSecret(ctx, admin, r.Record.Namespace, valuesSecret(r.Record)))
}

func (r *Result) writeAccess(ctx context.Context, admin, workload *object.Client, cfg *rest.Config) error {
	namespace, name := r.Record.Namespace, r.Record.Spec.Existing.KubeconfigSecret.Name
	kubeconfig, err := grantAccess(ctx, workload, cfg)
	if err != nil {
		return err
	}
	r.Notes = append(r.Notes, fmt.Sprintf("Made %s. Its token is in the Secret %s/%s.", account, namespace, name))
	return createSecret(ctx, admin, namespace, name, kubeconfigKey, kubeconfig)
}

func (r *Result) writePlatform(ctx context.Context, admin *object.Client, platform *folder, dir string) error {
	if err := platform.write(dir); err != nil || platform.values == nil {
		return err
	}
	namespace, name := r.Record.Namespace, valuesSecret(r.Record)
	r.Notes = append(r.Notes, fmt.Sprintf("The releases' values are in the Secret %s/%s. Move those that are not secret into %s.", namespace, name, dir))
	return createSecret(ctx, admin, namespace, name, "values.yaml", platform.values)
}
