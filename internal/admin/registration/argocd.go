package registration

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/adminaccount"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// argoAccount gives Argo CD a token that lasts. A kubeconfig's own credentials may expire in minutes.
var argoAccount = adminaccount.Account{Namespace: v1.SystemNamespace, Name: "slipway-argocd", User: "Argo CD"}

// argoCD creates a cluster Secret in Argo CD's namespace, with the token of argoAccount.
var argoCD = system{
	kind:     schema.GroupVersionKind{Group: "argoproj.io", Version: "v1alpha1", Kind: "Application"},
	ref:      func(r *Registrar) (object.Ref, error) { return argoSecretRef(r), nil },
	register: registerArgo,
	account:  &argoAccount,
	validate: func(r *Registrar) error {
		if existing := r.Record.Spec.Existing; existing != nil && existing.AdminCluster {
			return problem.Field("spec.register", "Argo CD already knows the cluster that it runs in; remove ArgoCD")
		}
		return nil
	},
	authorize: func(ctx context.Context, r *Registrar) error {
		_, err := readArgoRouting(ctx, r)
		return err
	},
}

func argoSecretRef(r *Registrar) object.Ref {
	return object.NewRef(gvr.Secret, "argocd", "cluster-"+r.sharedName())
}

// argoConfig is the "config" key of an Argo CD cluster Secret.
type argoConfig struct {
	BearerToken string `json:"bearerToken"`
	ProxyURL    string `json:"proxyUrl,omitempty"`
	TLS         struct {
		Insecure   bool   `json:"insecure"`
		ServerName string `json:"serverName,omitempty"`
		CAData     []byte `json:"caData,omitempty"`
	} `json:"tlsClientConfig"`
}

func registerArgo(ctx context.Context, r *Registrar, ref object.Ref, target Target) error {
	cfg, err := remote.Parse(target.Kubeconfig)
	if err != nil {
		return err
	}
	routing, err := readArgoRouting(ctx, r)
	if err != nil {
		return err
	}
	token, err := argoAccount.Grant(ctx, target.Client, object.Owner{ID: argoAccount.Name})
	if err != nil {
		return err
	}
	config := argoConfig{BearerToken: string(token.Data[corev1.ServiceAccountTokenKey])}
	config.TLS.Insecure, config.TLS.ServerName, config.TLS.CAData = cfg.Insecure, cfg.ServerName, cfg.CAData
	if proxy := remote.Proxy(cfg); proxy != nil {
		config.ProxyURL = proxy.String()
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return err
	}
	data := map[string]string{"name": r.Record.Name + "." + r.Record.Namespace, "server": cfg.Host, "config": string(encoded)}
	if routing.project != "" {
		data["project"] = routing.project
	}
	secret, err := object.From(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, Labels: routing.labels},
		StringData: data,
	})
	if err != nil {
		return err
	}
	_, err = r.Admin.Apply(ctx, secret, r.Owner)
	return err
}

// argoSettingsName is the ConfigMap, in Slipway's namespace, that has a key for each namespace that may register with
// Argo CD. Teams cannot write there.
const argoSettingsName = "slipway-argocd"

// argoSettings is an administrator's entry for one namespace.
type argoSettings struct {
	// Project is the AppProject that the namespace's clusters belong to.
	Project string `json:"project"`
	// Labels are put on each cluster's Secret.
	Labels map[string]string `json:"labels"`
	// RecordLabels names the labels that are copied from the record, and so are the team's to choose.
	RecordLabels []string `json:"recordLabels"`
}

// argoRouting holds the fields of a cluster Secret that decide which manifests Argo CD sends to the cluster.
type argoRouting struct {
	project string
	labels  map[string]string
}

// readArgoRouting returns the routing of the existing cluster Secret, because a change could make Argo CD delete workloads.
// For a new Secret it returns what the administrator has set for the namespace.
func readArgoRouting(ctx context.Context, r *Registrar) (argoRouting, error) {
	var live corev1.Secret
	err := r.Admin.GetInto(ctx, argoSecretRef(r), &live)
	if err == nil {
		return argoRouting{project: string(live.Data["project"]), labels: live.Labels}, nil
	}
	settings, settingsErr := readArgoSettings(ctx, r)
	switch {
	case settingsErr != nil:
		return argoRouting{}, settingsErr
	case !object.IsAbsent(err):
		return argoRouting{}, err
	}
	labels := r.labels()
	maps.DeleteFunc(labels, func(key, _ string) bool { return !slices.Contains(settings.RecordLabels, key) })
	maps.Copy(labels, settings.Labels)
	labels["slipway.dev/namespace"], labels["argocd.argoproj.io/secret-type"] = r.Record.Namespace, "cluster"
	return argoRouting{project: settings.Project, labels: labels}, nil
}

func readArgoSettings(ctx context.Context, r *Registrar) (settings argoSettings, err error) {
	var all corev1.ConfigMap
	ref, namespace := object.NewRef(gvr.ConfigMap, v1.SystemNamespace, argoSettingsName), r.Record.Namespace
	if err := r.Admin.GetInto(ctx, ref, &all); object.IgnoreAbsent(err) != nil {
		return settings, err
	}
	text, allowed := all.Data[namespace]
	if !allowed {
		return settings, fmt.Errorf("it is %w for namespace %s; an administrator can add the key %s to %s, "+
			"with a value such as {project: %[2]s}", ErrNotAllowed, namespace, namespace, ref)
	}
	if err := yaml.UnmarshalStrict([]byte(text), &settings); err != nil {
		return settings, fmt.Errorf("key %s of %s: %w", namespace, ref, err)
	}
	if settings.Project == "" {
		return settings, fmt.Errorf("key %s of %s names no project; give it a value such as {project: %[1]s}", namespace, ref)
	}
	return settings, nil
}
