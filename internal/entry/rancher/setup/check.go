package setup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/operator"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const runInstall = `it is not installed; run "slipway rancher install"`

// Finding is the result of one check.
type Finding struct {
	Subject string
	// Missing says what is wrong, and what to do. It is empty if the check has passed.
	Missing string
	// Installed is true for the parts that the installation brings, and false for those that are left to an administrator.
	Installed bool
}

// Check reads what Rancher's users need in order to make a cluster.
func Check(ctx context.Context, local *object.Client) (findings []Finding, err error) {
	for _, c := range []struct {
		subject   string
		installed bool
		check     func(context.Context, *object.Client) (string, error)
	}{
		{"Operator", true, checkOperator}, {"Server", true, checkServer}, {"Driver", true, checkDriver}, {"Extension", true, checkExtension},
		{"Cluster API", false, checkClusterAPI}, {"Users", false, checkUsers}, {"Rancher's settings", false, checkSettings},
	} {
		missing, err := c.check(ctx, local)
		if err != nil {
			return nil, fmt.Errorf("checking %s: %w", c.subject, err)
		}
		findings = append(findings, Finding{Subject: c.subject, Missing: missing, Installed: c.installed})
	}
	return findings, nil
}

func checkOperator(ctx context.Context, local *object.Client) (string, error) {
	if running, err := operator.Running(ctx, local, ""); running || err != nil {
		return "", err
	}
	missing, err := checkDeployment(ctx, local, "slipway-operator")
	return cmp.Or(missing, "no operator leads yet; its log may say why"), err
}

func checkServer(ctx context.Context, local *object.Client) (string, error) {
	return checkDeployment(ctx, local, serverName)
}

func checkDeployment(ctx context.Context, local *object.Client, name string) (string, error) {
	live, err := local.Find(ctx, object.NewRef(gvr.Deployment, v1.SystemNamespace, name))
	if live == nil {
		return runInstall, err
	}
	if ready, state, _ := object.Ready(live); !ready {
		return fmt.Sprintf("%s is not ready: %s", object.RefOf(live), cmp.Or(local.PodTrouble(ctx, live), state)), nil
	}
	return "", nil
}

func checkDriver(ctx context.Context, local *object.Client) (string, error) {
	var driver struct {
		Spec struct {
			URL string `json:"url"`
		} `json:"spec"`
		Status struct {
			ActualURL  string                 `json:"actualUrl"`
			Conditions []management.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := local.GetInto(ctx, management.Driver, &driver); err != nil {
		return "the server has not registered it yet", object.IgnoreAbsent(err)
	}
	active := false
	for _, c := range driver.Status.Conditions {
		if c.Status != "True" && c.Message != "" {
			return fmt.Sprintf("Rancher says: %s; the image must be for the architecture of Rancher's nodes, and Rancher's pods must reach the server", c.Message), nil
		}
		active = active || c.Type == "Active" && c.Status == "True"
	}
	if !active || driver.Status.ActualURL != driver.Spec.URL {
		return "Rancher has not activated it yet", nil
	}
	return "", nil
}

func checkExtension(ctx context.Context, local *object.Client) (string, error) {
	plugin, err := local.Find(ctx, management.Plugin)
	if plugin == nil {
		return "the server has not registered it yet", err
	}
	if state, _, _ := unstructured.NestedString(plugin.Object, "status", "cacheState"); state != "cached" {
		why, _, _ := unstructured.NestedString(plugin.Object, "status", "error")
		return strings.TrimSuffix("Rancher has not downloaded it yet: "+why, ": "), nil
	}
	return "", nil
}

var capiCluster = schema.GroupVersionKind{Group: "cluster.x-k8s.io", Kind: "Cluster"}

func checkClusterAPI(_ context.Context, local *object.Client) (string, error) {
	if _, err := local.Mapper().Find(capiCluster); err != nil {
		return "it is not installed; install it and your providers, with Turtles or clusterctl", object.IgnoreAbsent(err)
	}
	return "", nil
}

func checkUsers(ctx context.Context, local *object.Client) (string, error) {
	bindings, err := local.List(ctx, management.GroupVersion.WithKind("GlobalRoleBinding"), "", "")
	if slices.ContainsFunc(bindings, func(b *unstructured.Unstructured) bool { return b.Object["globalRoleName"] == userRole }) {
		return "", nil
	}
	return `only administrators can use the form; give the others the global role "Use Slipway"`, object.IgnoreAbsent(err)
}

// checkSettings finds the kubeconfig that v0.1.0 needed in Rancher's environment.
func checkSettings(ctx context.Context, local *object.Client) (string, error) {
	var rancher appsv1.Deployment
	err := local.GetInto(ctx, object.NewRef(gvr.Deployment, management.Namespace, "rancher"), &rancher)
	for _, container := range rancher.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			if variable.Name == "SLIPWAY_KUBECONFIG" {
				return "Rancher passes SLIPWAY_KUBECONFIG to other programs, and the driver does not read it; take it out of Rancher's Helm values", nil
			}
		}
	}
	return "", object.IgnoreAbsent(err)
}
