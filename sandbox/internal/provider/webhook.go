package provider

import (
	"context"
	"crypto/rand"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/process"
)

// addWebhook serves the webhook that gives an empty sshKey a random value, with the certificate of the admin cluster's API server.
func addWebhook(ctx context.Context, mgr manager.Manager, admin *cluster.Cluster, port int) error {
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port, CertDir: admin.Dir})
	server.Register("/", &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Patched("", webhook.JSONPatchOp{Operation: "replace", Path: "/spec/template/spec/sshKey", Value: rand.Text()})
	})})
	_, err := admin.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: localv1.Group},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name:         "sshkey." + localv1.Group,
			ClientConfig: admissionv1.WebhookClientConfig{URL: new("https://" + process.Loopback(port)), CABundle: admin.Options.CA.Cert},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{localv1.Group}, APIVersions: []string{"*"}, Resources: []string{"localmachinetemplates"}},
			}},
			MatchConditions: []admissionv1.MatchCondition{{Name: "empty", Expression: "object.?spec.template.spec.sshKey == optional.of('')"}},
			SideEffects:     new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return mgr.Add(server)
}
