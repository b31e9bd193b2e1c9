package kubeadm

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"os"
	"text/template"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/sandbox/internal/network"
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/sandbox/internal/programs"
)

//go:embed standalone.yaml.tmpl
var standaloneUserData string

// BootStandalone gives a new cluster one machine that is both control plane and worker, and returns when kubeadm has finished.
// With podNetwork it also gives the machine a network, so that its Node is Ready.
func (c *Cluster) BootStandalone(ctx context.Context, ca pki.Pair, podNetwork bool) error {
	name := cmp.Or(c.Key.Name, "admin")
	kubeconfig, err := ca.Kubeconfig("sandbox-"+name, c.Server(), "sandbox-admin")
	if err != nil {
		return err
	}
	if err := os.WriteFile(c.Kubeconfig(), kubeconfig, 0o600); err != nil {
		return err
	}
	var userData bytes.Buffer
	err = template.Must(template.New("").Parse(standaloneUserData)).Execute(&userData, map[string]any{
		"CA": ca, "Version": programs.DefaultVersion, "Endpoint": network.Shared(c.Port), "Network": podNetwork,
	})
	if err != nil {
		return err
	}
	m, err := c.StartMachine(ctx, name, MachineSpec{Hostname: name, Version: programs.DefaultVersion, ControlPlane: true, UserData: userData.Bytes()})
	if err != nil {
		return err
	}
	// kubeadm gives up by itself, so this needs no timeout.
	err = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(context.Context) (bool, error) { return m.Bootstrapped() })
	if err != nil {
		return fmt.Errorf("cluster %s: %w", c.Key, err)
	}
	return nil
}
