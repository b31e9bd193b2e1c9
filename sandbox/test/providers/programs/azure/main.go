// Command azure serves the Azure provider's own admission webhooks on loopback. It has none of the provider's controllers, which
// would look for a cloud.
package main

import (
	"flag"
	"log"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	infrav1 "sigs.k8s.io/cluster-api-provider-azure/api/v1beta1"
	expv1 "sigs.k8s.io/cluster-api-provider-azure/exp/api/v1beta1"
	expwebhooks "sigs.k8s.io/cluster-api-provider-azure/internal/exp/webhooks"
	"sigs.k8s.io/cluster-api-provider-azure/internal/webhooks"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func main() {
	options := webhook.Options{Host: "127.0.0.1"}
	flag.IntVar(&options.Port, "webhook-port", 0, "the port to listen on")
	flag.StringVar(&options.CertDir, "webhook-cert-dir", "", "the folder with tls.crt and tls.key")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	log.Fatal(serve(options))
}

func serve(options webhook.Options) error {
	kinds := runtime.NewSchemeBuilder(infrav1.AddToScheme, expv1.AddToScheme, clusterv1.AddToScheme)
	if err := kinds.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		WebhookServer: webhook.NewServer(options), Metrics: metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	for _, hook := range []interface{ SetupWebhookWithManager(ctrl.Manager) error }{
		&webhooks.AzureClusterWebhook{}, &webhooks.AzureClusterTemplateWebhook{}, &webhooks.AzureClusterIdentityWebhook{},
		&webhooks.AzureMachineWebhook{}, &webhooks.AzureMachineTemplateWebhook{},
		&expwebhooks.AzureMachinePoolWebhook{}, &expwebhooks.AzureMachinePoolMachineWebhook{},
		&webhooks.AzureManagedClusterWebhook{}, &webhooks.AzureManagedClusterTemplateWebhook{},
		&webhooks.AzureManagedControlPlaneWebhook{}, &webhooks.AzureManagedControlPlaneTemplateWebhook{},
		&webhooks.AzureManagedMachinePoolWebhook{}, &webhooks.AzureManagedMachinePoolTemplateWebhook{},
		&webhooks.AzureASOManagedClusterWebhook{}, &webhooks.AzureASOManagedControlPlaneWebhook{},
		&webhooks.AzureASOManagedMachinePoolWebhook{},
	} {
		if err := hook.SetupWebhookWithManager(mgr); err != nil {
			return err
		}
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
