package capi

import (
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/sandbox/internal/process"
)

// localize does to one of the manager's manifests what Cluster API's kustomizations would, but points at
// loopback where they point at a Service.
func (m manager) localize(object *unstructured.Unstructured, ca []byte) error {
	clientConfig := func(path string) map[string]any {
		return map[string]any{"url": "https://" + process.Loopback(m.port) + path, "caBundle": base64.StdEncoding.EncodeToString(ca)}
	}
	if object.GetKind() == "CustomResourceDefinition" {
		if m.name != "core" {
			object.SetLabels(map[string]string{"cluster.x-k8s.io/v1beta1": "v1beta1", "cluster.x-k8s.io/v1beta2": "v1beta2"})
		}
		return unstructured.SetNestedMap(object.Object, map[string]any{
			"strategy": "Webhook",
			"webhook":  map[string]any{"conversionReviewVersions": []any{"v1"}, "clientConfig": clientConfig("/convert")},
		}, "spec", "conversion")
	}

	object.SetName("capi-" + m.name + "-" + object.GetName())
	webhooks, _, err := unstructured.NestedSlice(object.Object, "webhooks")
	if err != nil {
		return err
	}
	for _, item := range webhooks {
		webhook := item.(map[string]any)
		path, _, err := unstructured.NestedString(webhook, "clientConfig", "service", "path")
		if err != nil {
			return err
		}
		webhook["clientConfig"] = clientConfig(path)
		// Every manager shares a few cores with every cluster.
		webhook["timeoutSeconds"] = int64(30)
	}
	return unstructured.SetNestedSlice(object.Object, webhooks, "webhooks")
}
