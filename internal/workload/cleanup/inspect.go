package cleanup

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Resources are the objects of a cluster that hold data or cost money, each described for people.
type Resources struct {
	LoadBalancers []string
	Volumes       []Volume
	// UnboundClaims have no volume, though a provider may be making a disk for them.
	UnboundClaims []string
}

// Volume is a PersistentVolume.
type Volume struct {
	// Description has the volume's name, its disk's ID and its claim.
	Description string
	// OnMachines says that the data is destroyed with the cluster's machines, whatever the provider.
	OnMachines bool
}

// Lines describes every resource.
func (r Resources) Lines() []string {
	lines := slices.Concat(r.LoadBalancers, r.UnboundClaims)
	for _, volume := range r.Volumes {
		lines = append(lines, volume.Description)
	}
	return lines
}

// Inspect lists a cluster's load balancers and volumes, and changes nothing. With an error it returns those of the
// kinds that it could list.
func Inspect(ctx context.Context, client *object.Client) (Resources, error) {
	var found Resources
	var failures []error
	list := func(kind schema.GroupVersionKind) []*unstructured.Unstructured {
		all, err := listAll(ctx, client, kind)
		failures = append(failures, err)
		return all
	}
	exists := map[string]bool{}
	for _, o := range list(gvr.PersistentVolume) {
		var volume corev1.PersistentVolume
		failures = append(failures, object.Into(o, &volume))
		exists[volume.Name] = true
		found.Volumes = append(found.Volumes, Volume{Description: describeVolume(&volume), OnMachines: onMachines(&volume.Spec)})
	}
	for _, claim := range list(gvr.PersistentVolumeClaim) {
		if !exists[stringAt(claim, "spec", "volumeName")] {
			found.UnboundClaims = append(found.UnboundClaims, "claim "+claim.GetNamespace()+"/"+claim.GetName())
		}
	}
	for _, kind := range loadBalancerKinds {
		for _, o := range list(kind.GroupVersionKind) {
			if isLoadBalancer(o) {
				found.LoadBalancers = append(found.LoadBalancers, describeLoadBalancer(o))
			}
		}
	}
	// The first failure is enough: when the API is down, they all say the same.
	return found, cmp.Or(failures...)
}

// listAll returns a kind's objects in all namespaces, and none if the cluster does not serve the kind.
func listAll(ctx context.Context, client *object.Client, kind schema.GroupVersionKind) ([]*unstructured.Unstructured, error) {
	if ctx.Err() != nil { // Discovery takes no context.
		return nil, ctx.Err()
	}
	mapping, err := client.Mapper().Find(kind)
	if err != nil {
		return nil, object.IgnoreAbsent(err)
	}
	all, err := client.List(ctx, mapping.GroupVersionKind, "", "")
	return all, object.IgnoreAbsent(err)
}

// describeLoadBalancer includes the addresses, by which a person can find the load balancer at the provider.
func describeLoadBalancer(o *unstructured.Unstructured) string {
	ingress, _, _ := unstructured.NestedSlice(o.Object, "status", "loadBalancer", "ingress")
	gateway, _, _ := unstructured.NestedSlice(o.Object, "status", "addresses")
	var addresses []string
	for _, entry := range slices.Concat(ingress, gateway) {
		fields, _ := entry.(map[string]any)
		for _, key := range []string{"hostname", "ip", "value"} {
			address, _ := fields[key].(string)
			if address != "" {
				addresses = append(addresses, address)
			}
		}
	}
	description := "load balancer of " + object.RefOf(o).String()
	if len(addresses) > 0 {
		description += " (" + strings.Join(addresses, ", ") + ")"
	}
	return description
}

func describeVolume(volume *corev1.PersistentVolume) string {
	description := "volume " + volume.Name
	disk := diskID(&volume.Spec)
	if disk != "" {
		description += " (" + disk + ")"
	}
	claim := volume.Spec.ClaimRef
	if claim != nil {
		description += " of claim " + claim.Namespace + "/" + claim.Name
	}
	return description
}

// diskID returns the provider's name for a volume's storage, or "" if it is not known.
func diskID(spec *corev1.PersistentVolumeSpec) string {
	switch {
	case spec.CSI != nil:
		return spec.CSI.VolumeHandle
	case spec.AWSElasticBlockStore != nil:
		return spec.AWSElasticBlockStore.VolumeID
	case spec.GCEPersistentDisk != nil:
		return spec.GCEPersistentDisk.PDName
	case spec.AzureDisk != nil:
		return spec.AzureDisk.DataDiskURI
	case spec.Cinder != nil:
		return spec.Cinder.VolumeID
	case spec.VsphereVolume != nil:
		return spec.VsphereVolume.VolumePath
	case spec.NFS != nil:
		return spec.NFS.Server + ":" + spec.NFS.Path
	}
	return ""
}

// inClusterDrivers are the name suffixes of CSI drivers that usually store data on the nodes' own disks. Rook prefixes
// Ceph's names with its namespace, so the leading dots exclude the drivers of a Ceph that runs elsewhere.
var inClusterDrivers = []string{
	"driver.longhorn.io", ".rbd.csi.ceph.com", ".cephfs.csi.ceph.com", ".nfs.csi.ceph.com", "openebs.io", "io.openebs.csi-mayastor",
	"topolvm.io", "linstor.csi.linbit.com", "pxd.portworx.com", "directpv-min-io", "hostpath.csi.k8s.io",
}

// onMachines reports whether a volume's data is destroyed with the cluster's machines.
func onMachines(spec *corev1.PersistentVolumeSpec) bool {
	switch {
	case spec.Local != nil, spec.HostPath != nil:
		return true
	case spec.VsphereVolume != nil: // vSphere deletes such a disk with the virtual machine that it is attached to.
		return true
	case spec.CSI != nil && slices.ContainsFunc(inClusterDrivers, func(end string) bool { return strings.HasSuffix(spec.CSI.Driver, end) }):
		return true
	case spec.NodeAffinity == nil || spec.NodeAffinity.Required == nil:
		return false
	}
	// A volume that only named nodes can mount is on those nodes.
	return slices.ContainsFunc(spec.NodeAffinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn
		})
	})
}
