package importer

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/internal/base/problem"
)

// firstVersion is that of an imported template or platform.
const firstVersion = "1.0.0"

// versioned names a record's template or platform. Those are cluster-scoped, so the name has the namespace too.
func versioned(record *v1.WorkloadCluster) v1.VersionedRef {
	return v1.VersionedRef{Name: render.Fit(record.Namespace+"-"+record.Name, validation.DNS1123LabelMaxLength), Version: firstVersion}
}

// describeMachines returns the template that makes the given manifests, and fills in the record that uses it.
func describeMachines(ctx context.Context, record *v1.WorkloadCluster, objects contract.Set) (_ *v1.ClusterTemplate, warnings []string, _ error) {
	cluster := objects.Cluster()
	version := objects.Version()
	if version == "" {
		return nil, nil, problem.New("%s names no Kubernetes version; set one in its control plane first", contract.LinkTo(cluster))
	}
	var documents []string
	for _, o := range objects {
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, nil, err
		}
		documents = append(documents, strings.ReplaceAll(string(text), "$", "$$"))
		if at := contract.Text(o, "spec.template.spec.version"); contract.IsWorker(o) && at != "" && at != version {
			warnings = append(warnings, fmt.Sprintf("%s is at %s and will stay there; once it is at %s, it follows the record's version",
				contract.LinkTo(o), at, version))
		}
	}
	ref := versioned(record)
	template := &v1.ClusterTemplate{ObjectMeta: metav1.ObjectMeta{Name: ref.ObjectName()}, Spec: v1.ClusterTemplateSpec{
		VersionedRef: ref, Namespaces: []string{record.Namespace}, Format: v1.FormatClusterctl, Text: strings.Join(documents, "---\n"),
	}}
	spec := &record.Spec
	spec.Template, spec.KubernetesVersion = &ref, "v"+strings.TrimPrefix(version, "v")
	if spec.KubernetesVersion == contract.Minor(version) {
		spec.KubernetesVersion += ".0"
	}
	size, counted := contract.Number(cluster, "spec.topology.controlPlane.replicas")
	if !counted {
		size, counted = contract.Number(objects.Find(contract.ControlPlane(cluster)), "spec.replicas")
	}
	if counted {
		spec.ControlPlane = &v1.ControlPlane{Replicas: new(int32(size))}
	}
	spec.NodePools = poolsOf(objects)
	_, err := render.Render(ctx, render.Input{Record: record, Template: template})
	return template, warnings, err
}

// poolsOf returns a pool for each group of workers, or none if a pool would give one of their objects another name. The template's
// workers then stand as they are written.
func poolsOf(objects contract.Set) (pools []v1.NodePool) {
	for _, worker := range objects.Where(contract.IsWorker) {
		name, prefixed := strings.CutPrefix(worker.GetName(), objects.Cluster().GetName()+"-")
		size, sized := contract.Number(worker, "spec.replicas")
		if !prefixed || !sized || len(validation.IsDNS1123Label(worker.GetName())) > 0 || !contract.Is(worker, contract.MachineDeployment) {
			return nil
		}
		pool := v1.NodePool{Name: name, Replicas: new(int32(size))}
		low, lowErr := strconv.ParseInt(worker.GetAnnotations()[contract.MinSizeAnnotation], 10, 32)
		high, highErr := strconv.ParseInt(worker.GetAnnotations()[contract.MaxSizeAnnotation], 10, 32)
		if cmp.Or(lowErr, highErr) == nil {
			pool.Replicas, pool.Autoscaling = nil, &v1.Autoscaling{Min: int32(low), Max: int32(high)}
		}
		pools = append(pools, pool)
	}
	return pools
}
