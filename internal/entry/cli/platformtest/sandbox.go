package platformtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
)

// pullSecret is the Secret that the sandbox makes for its private registry.
const pullSecret = "sandbox-registry"

var owner = object.Owner{ID: "platform-test", Adopt: true}

// sandbox is a sandbox in a temporary folder, with Slipway and the platform's versions in its admin cluster.
type sandbox struct {
	program, dir string
	admin        *object.Client
	driver       *driver.Driver
	// namespace is one in which every version may be used.
	namespace string
	clusters  int
}

func newSandbox(program string) (*sandbox, error) {
	dir, err := os.MkdirTemp("", "slipway-test-")
	return &sandbox{program: program, dir: dir, namespace: metav1.NamespaceDefault}, err
}

// command runs the sandbox's program, and returns what it printed.
func (s *sandbox) command(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, s.program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "SLIPWAY_SANDBOX_DIR="+s.dir), &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("slipway sandbox %s: %w\n%s", strings.Join(args, " "), cmp.Or(ctx.Err(), err), bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

func (s *sandbox) up(ctx context.Context, o Options) error {
	commands := [][]string{{"up", fmt.Sprint("--real=", o.Real), fmt.Sprint("--outbound=", o.Outbound)}}
	for _, archive := range o.Images {
		commands = append(commands, []string{"image", "load", archive})
	}
	var registry string
	for _, args := range append(commands, []string{"status", "-o", "registry"}) {
		var err error
		if registry, err = s.command(ctx, args...); err != nil {
			return err
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(s.dir, "kubeconfig"))
	if err == nil {
		s.admin, err = object.NewClient(config)
	}
	if err == nil {
		s.driver, err = driver.New(config, driver.Options{})
	}
	if err == nil {
		_, err = s.driver.Init(ctx)
	}
	if err != nil {
		return err
	}
	o.Publish.Registry = "oci://" + registry + "/charts"
	return s.publish(ctx, append([]Version{{Platform: o.Platform}}, o.Earlier...), o.Publish)
}

// publish stores the versions, and the Secrets that a record needs for them.
func (s *sandbox) publish(ctx context.Context, versions []Version, options platform.PublishOptions) (err error) {
	logins := map[string]string{}
	for i, version := range versions {
		packed := version.Published
		if packed == nil {
			if packed, err = version.Publish(ctx, options); err != nil {
				return err
			}
		}
		opened, err := platform.Open(packed)
		if err == nil {
			_, err = s.driver.Publish(ctx, packed)
		}
		if err != nil {
			return err
		}
		maps.Copy(logins, opened.SourceSecrets())
		if limited := packed.Spec.Namespaces; len(limited) > 0 && (i == 0 || !slices.Contains(limited, s.namespace)) {
			s.namespace = limited[0]
		}
	}
	var pull corev1.Secret
	if err := s.admin.GetInto(ctx, object.NewRef(gvr.Secret, metav1.NamespaceDefault, pullSecret), &pull); err != nil {
		return err
	}
	failures := []error{applyNamespace(ctx, s.admin, s.namespace), s.applySecret(ctx, pullSecret, pull.Type, pull.Data)}
	for source, secret := range logins {
		login := chart.Source{Name: source}
		if err := options.Login(&login); err != nil {
			return err
		}
		if login.Password+login.Cert == "" {
			return problem.New("chart source %q has a secretRef; put its login in SLIPWAY_SOURCE_<NAME>_USERNAME and _PASSWORD", source)
		}
		failures = append(failures, s.applySecret(ctx, secret, "", map[string][]byte{
			"username": []byte(login.Username), "password": []byte(login.Password), "tls.crt": []byte(login.Cert), "tls.key": []byte(login.Key),
		}))
	}
	return errors.Join(failures...)
}

func (s *sandbox) applySecret(ctx context.Context, name string, kind corev1.SecretType, data map[string][]byte) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}, Type: kind, Data: data}
	secret.SetGroupVersionKind(gvr.Secret)
	manifest, err := object.From(secret)
	if err == nil {
		_, err = s.admin.Apply(ctx, manifest, owner)
	}
	return err
}

func applyNamespace(ctx context.Context, client *object.Client, name string) error {
	manifest := &unstructured.Unstructured{}
	manifest.SetGroupVersionKind(gvr.Namespace)
	manifest.SetName(name)
	_, err := client.Apply(ctx, manifest, owner)
	return err
}

func (s *sandbox) down(ctx context.Context) error {
	if s.driver != nil {
		s.driver.Close()
	}
	if s.admin != nil {
		s.admin.Close()
	}
	if _, err := s.command(ctx, "down"); err != nil {
		return err
	}
	return os.RemoveAll(s.dir)
}

// cluster is one of the sandbox's standalone clusters, with its record.
type cluster struct{ record *v1.WorkloadCluster }

func (c *cluster) key() driver.Key {
	return driver.Key{Namespace: c.record.Namespace, Name: c.record.Name}
}

// clusterManifest tells a bundle the networks of a standalone cluster. It is paused, so that Cluster API does nothing with it.
const clusterManifest = `
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {namespace: %q, name: %q}
spec:
  paused: true
  clusterNetwork: {pods: {cidrBlocks: [10.244.0.0/16]}, services: {cidrBlocks: [10.96.0.0/12]}}
  infrastructureRef: {apiGroup: infrastructure.sandbox.slipway.dev, kind: LocalCluster, name: %[2]q}
`

func (s *sandbox) createCluster(ctx context.Context, needsNetwork bool, samples []platform.Sample) (*cluster, error) {
	s.clusters++
	name := fmt.Sprintf("sample-%d", s.clusters)
	path, err := s.command(ctx, "cluster", "create", name, fmt.Sprint("--needs-network=", needsNetwork))
	if err != nil {
		return nil, err
	}
	kubeconfig, readErr := os.ReadFile(path)
	manifests, err := templates.Objects("cluster", fmt.Sprintf(clusterManifest, s.namespace, name))
	if err := errors.Join(readErr, err); err != nil {
		return nil, err
	}
	_, err = s.admin.Apply(ctx, manifests[0], owner)
	err = errors.Join(err, s.applySecret(ctx, name+"-kubeconfig", "", map[string][]byte{"value": kubeconfig}), applySamples(ctx, kubeconfig, samples))
	return &cluster{record: &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name},
		Spec: v1.WorkloadClusterSpec{
			Existing: &v1.Existing{Cluster: &v1.LocalRef{Name: name}}, ImagePullSecrets: []v1.PullSecret{{Name: pullSecret}},
		},
	}}, err
}

// applySamples makes the objects that the samples give lookup, apart from those of a kind that a new cluster lacks.
func applySamples(ctx context.Context, kubeconfig []byte, samples []platform.Sample) error {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return err
	}
	client, err := object.NewClient(config)
	if err != nil {
		return err
	}
	defer client.Close()
	var failures []error
	for _, sample := range samples {
		for _, o := range sample.Objects {
			if _, err := client.Mapper().Find(o.GroupVersionKind()); object.IsAbsent(err) {
				continue
			}
			if o.GetNamespace() != "" {
				failures = append(failures, applyNamespace(ctx, client, o.GetNamespace()))
			}
			_, err := client.Apply(ctx, o, owner)
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (s *sandbox) deleteCluster(ctx context.Context, c *cluster) error {
	_, err := s.command(ctx, "cluster", "delete", c.record.Name)
	return err
}
