package tunnel

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"text/template"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/templates/agent"
)

// Namespace and Name are those of the Agent's objects in its own cluster.
const (
	Namespace = "slipway-agent"
	Name      = "slipway-agent"
)

// PullSecretName is that of the Agent's copy of a pull secret, whose CopyOfAnnotation has the original's name.
const (
	PullSecretName   = "slipway-agent-pull"
	CopyOfAnnotation = "slipway.dev/copy-of"
)

// JoinOptions shape a manifest.
type JoinOptions struct {
	// Lifetime is how long its token works.
	Lifetime time.Duration
	// Image replaces that of the Settings, if it is set.
	Image string
	// PullSecret is the .dockerconfigjson for the image, or nil. PullSecretName is its name in the record.
	PullSecret     []byte
	PullSecretName string
	// Site is the record's, and may be nil.
	Site *v1.Site
}

// Join returns the manifest that installs a record's agent. Its token replaces any that is unused. An agent that has joined before
// keeps working until the new token is used.
func Join(ctx context.Context, admin *object.Client, record *v1.WorkloadCluster, o JoinOptions) (string, error) {
	key, token := Key{Namespace: record.Namespace, Name: record.Name}, rand.Text()
	if !record.HasAgent() {
		return "", problem.New(`record %s is not reached through an agent; give it "existing: {agent: {}}"`, key)
	}
	settings, err := readSettings(ctx, admin)
	if err != nil {
		return "", err
	}
	image := cmp.Or(o.Image, site.Image(o.Site, settings.Image))
	if image == "" {
		return "", problem.New("the operator names no image for agents; pass --image")
	}
	functions := template.FuncMap{"json": func(value any) (string, error) {
		encoded, err := json.Marshal(value)
		return string(encoded), err
	}}
	var manifest strings.Builder
	err = template.Must(template.New("agent").Funcs(functions).Parse(agent.Manifest)).Execute(&manifest, map[string]any{
		"Record": key.String(), "URL": settings.URL, "CA": strings.TrimSpace(settings.CA + "\n" + cmp.Or(o.Site, &v1.Site{}).CA), "Image": image,
		"APIServer": record.Spec.Existing.Agent.APIServer, "Env": site.ProxyEnv(o.Site), "PullSecret": o.PullSecret, "PullSecretName": o.PullSecretName,
		"Token": []byte(token), "TokenURL": []byte(identityURL(settings.URL, key)),
	})
	if err != nil {
		return "", err
	}
	offer := agentSecret{joinKey: digestOf(token), joinExpiresKey: []byte(time.Now().Add(o.Lifetime).UTC().Format(time.RFC3339))}
	metadata := metav1.ObjectMeta{Namespace: key.Namespace, Name: SecretRef(key).Name, Labels: map[string]string{moveLabel: ""}}
	err = createSecret(ctx, admin, &corev1.Secret{ObjectMeta: metadata, Type: secretType, Data: offer})
	if apierrors.IsAlreadyExists(err) {
		err = editSecret(ctx, admin, key, func(agentSecret) (agentSecret, error) { return offer, nil })
	}
	if errors.Is(err, errRefused) {
		err = problem.New("%s is someone else's; delete it, or give the record another name", SecretRef(key))
	}
	if err != nil {
		return "", err
	}
	return manifest.String(), nil
}

// RemoveAgent deletes the Agent from its cluster, through its own tunnel. One request must do, since each of its objects is needed
// for the next. So its binding is first made a dependant of its namespace.
func RemoveAgent(ctx context.Context, cluster *object.Client) error {
	ref := object.NewRef(gvr.Namespace, "", Namespace)
	namespace, err := cluster.Get(ctx, ref)
	if err != nil {
		return object.IgnoreAbsent(err)
	}
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: Namespace, UID: namespace.GetUID()}}
	binding := object.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding", Name: Name}
	if _, err := cluster.Merge(ctx, binding, map[string]any{"metadata": map[string]any{"ownerReferences": owners}}); object.IgnoreAbsent(err) != nil {
		return err
	}
	return cluster.Do(ctx, ref, func(ctx context.Context, namespaces dynamic.ResourceInterface) error {
		return namespaces.Delete(ctx, Namespace, metav1.DeleteOptions{})
	})
}
