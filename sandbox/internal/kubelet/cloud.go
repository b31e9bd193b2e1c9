package kubelet

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	loadBalancerFinalizer = "service.kubernetes.io/load-balancer-cleanup"

	provisioner = "sandbox.slipway.dev/volumes"
	// The controller manager names the provisioner on a claim, and the provisioner names itself on a volume.
	claimProvisioner  = "volume.kubernetes.io/storage-provisioner"
	volumeProvisioner = "pv.kubernetes.io/provisioned-by"
)

func (k *kubelet) syncService(ctx context.Context, service *corev1.Service) (err error) {
	services := k.client.CoreV1().Services(service.Namespace)
	wanted := service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.DeletionTimestamp == nil
	held := slices.Contains(service.Finalizers, loadBalancerFinalizer)
	service = service.DeepCopy()
	switch {
	case wanted && !held:
		service.Finalizers = append(service.Finalizers, loadBalancerFinalizer)
		_, err = services.Update(ctx, service, metav1.UpdateOptions{})
	case !wanted && held:
		service.Finalizers = slices.DeleteFunc(service.Finalizers, func(f string) bool { return f == loadBalancerFinalizer })
		_, err = services.Update(ctx, service, metav1.UpdateOptions{})
	case wanted && len(service.Status.LoadBalancer.Ingress) == 0:
		documentationAddress := fmt.Sprint("192.0.2.", 1+crc32.ChecksumIEEE([]byte(service.UID))%254)
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: documentationAddress}}
		_, err = services.UpdateStatus(ctx, service, metav1.UpdateOptions{})
	}
	return err
}

// CreateStorageClass gives a new cluster the default StorageClass, whose claims Run provisions.
func CreateStorageClass(ctx context.Context, client kubernetes.Interface) error {
	_, err := client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{
			Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		},
		Provisioner: provisioner,
	}, metav1.CreateOptions{})
	return err
}

func (k *kubelet) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	name := "pvc-" + string(claim.UID)
	if claim.Annotations[claimProvisioner] != provisioner || claim.Spec.StorageClassName == nil || claim.Spec.VolumeName != "" ||
		claim.DeletionTimestamp != nil || find[corev1.PersistentVolume](k.volumes, "", name) != nil {
		return nil
	}
	class, err := k.client.StorageV1().StorageClasses().Get(ctx, *claim.Spec.StorageClassName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	_, err = k.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volumeProvisioner: provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: "volumes.sandbox.slipway.dev", VolumeHandle: name},
			},
		},
	}, metav1.CreateOptions{})
	return err
}

func (k *kubelet) reclaim(ctx context.Context, volume *corev1.PersistentVolume) error {
	if volume.Annotations[volumeProvisioner] != provisioner || volume.Status.Phase != corev1.VolumeReleased ||
		volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete || volume.DeletionTimestamp != nil {
		return nil
	}
	return k.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{})
}
