// Command oci serves the OCI provider's own admission webhooks on loopback. It has none of the provider's controllers, which
// would look for a cloud.
package main

import (
	"flag"
	"log"

	infrav1 "github.com/oracle/cluster-api-provider-oci/api/v1beta2"
	expv1 "github.com/oracle/cluster-api-provider-oci/exp/api/v1beta2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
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
		&infrav1.OCICluster{}, &infrav1.OCIMachineTemplate{}, &infrav1.OCIManagedCluster{}, &infrav1.OCIManagedControlPlane{},
		&expv1.OCIManagedMachinePool{}, &expv1.OCIVirtualMachinePool{},
	} {
		if err := hook.SetupWebhookWithManager(mgr); err != nil {
			return err
		}
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
