// Command network is a pod network for real machines, run as a DaemonSet. It configures the CNI plugins ptp and host-local,
// routes each Node's pod range to that Node, and masquerades what leaves the pod network. It enforces no NetworkPolicy.
//
// It reads its Node's name from NODE_NAME, and the cluster's IPv4 pod range from POD_CIDR.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const (
	configPath = "/etc/cni/net.d/10-sandbox.conflist"
	config     = `{"cniVersion": "0.4.0", "name": "sandbox", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}
]}`
	masquerade = `table ip pods; delete table ip pods
table ip pods { chain postrouting { type nat hook postrouting priority 100; ip saddr %[1]s ip daddr != %[1]s masquerade; }; }`
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	pods, err := netip.ParsePrefix(os.Getenv("POD_CIDR"))
	if err != nil {
		return fmt.Errorf("POD_CIDR: %w", err)
	}
	if out, err := exec.CommandContext(ctx, "nft", fmt.Sprintf(masquerade, pods)).CombinedOutput(); err != nil {
		return fmt.Errorf("nft: %w: %s", err, out)
	}
	cfg, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	client, err := corev1client.NewForConfig(cfg)
	if err != nil {
		return err
	}
	changed := func(object any) {
		if err := connect(object.(*corev1.Node)); err != nil {
			log.Print(err) // The next resync tries again.
		}
	}
	// The route to a deleted Node stays until another Node gets its range.
	_, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.RESTClient(), "nodes", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Node{}, ResyncPeriod: 30 * time.Second,
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }},
	})
	controller.RunWithContext(ctx)
	return nil
}

// connect routes another Node's pod range to it, or gives this Node's own to the CNI plugins.
func connect(node *corev1.Node) error {
	internal := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	_, pods, err := net.ParseCIDR(node.Spec.PodCIDR)
	if err != nil || internal < 0 {
		return nil // The Node has no range or no address yet.
	}
	if node.Name != os.Getenv("NODE_NAME") {
		return netlink.RouteReplace(&netlink.Route{Dst: pods, Gw: net.ParseIP(node.Status.Addresses[internal].Address)})
	}
	wanted := fmt.Sprintf(config, pods)
	if current, _ := os.ReadFile(configPath); string(current) == wanted {
		return nil
	}
	// containerd reads the file as soon as it appears.
	return errors.Join(os.WriteFile(configPath+".new", []byte(wanted), 0o644), os.Rename(configPath+".new", configPath))
}
