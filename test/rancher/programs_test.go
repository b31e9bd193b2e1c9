//go:build linux

package rancher

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

const (
	serverURL = "https://127.0.0.1:8443"
	password  = "a-password-for-the-test"
	hosts     = "127.0.0.1 localhost slipway-rancher.slipway-system.svc\n"
)

// inRoot prepares one of Rancher's programs to run in a root folder of its own, as it would in its image. The host's /usr is
// mounted read-only there for git, and only in the program's own mount namespace. The program is restarted as a container is,
// because the agent's first start can fail on a CRD that it has just made.
func (w *world) inRoot(root string, env []string, program string, args ...string) *exec.Cmd {
	const script = `cd "$0" && mkdir -p usr dev proc tmp opt/bin var/lib/rancher && mount -o bind,ro /usr usr && mount --rbind /dev dev &&
mount -t proc proc proc && for link in bin lib lib64; do ln -sfn usr/$link $link; done &&
until chroot . /usr/bin/env -C /var/lib/rancher "$@"; do sleep 1; done`
	w.write(root, map[string]string{
		"etc/hosts": hosts, "opt/bin/": "",
		"etc/passwd": "root:x:0:0::/root:/bin/sh\nrancher:x:1000:1000::/:/bin/sh\n", "etc/group": "root:x:0:\njail-accessors:x:1000:rancher\n",
	})
	for _, name := range []string{program, "kubectl"} {
		path, err := exec.LookPath(name)
		require.NoError(w.t, err)
		w.run("cp", "-L", path, filepath.Join(root, "opt", "bin"))
	}
	cmd := exec.Command("unshare", append([]string{"--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script, root, program}, args...)...)
	cmd.Env = append([]string{
		"PATH=/opt/bin:/usr/sbin:/usr/bin", "HOME=/tmp", "CATTLE_SERVER_VERSION=v2.15.0", "CATTLE_UI_OFFLINE_PREFERRED=true", "CATTLE_UI_CONTENT_ENABLED=false",
		"CATTLE_SYSTEM_CATALOG=bundled", "CATTLE_CHART_DEFAULT_BRANCH=main", "CATTLE_PARTNER_CHART_DEFAULT_BRANCH=main", "CATTLE_RKE2_CHART_DEFAULT_BRANCH=main",
		`CATTLE_RKE_METADATA_CONFIG={"url": "/var/lib/rancher-data/driver-metadata/data.json", "refresh-interval-minutes": "0"}`,
	}, env...)

	// Rancher's image brings these, and Rancher does not start without them.
	const releases = `{"releases": [{"version": "v1.34.3+%s1", "minChannelServerVersion": "v2.0.0", "maxChannelServerVersion": "v2.99.0"}]}`
	w.write(root, map[string]string{"var/lib/rancher-data/driver-metadata/data.json": fmt.Sprintf(`{"k3s": `+releases+`, "rke2": `+releases+`}`, "k3s", "rke2r")})
	for _, name := range []string{"charts", "partner-charts", "rke2-charts"} {
		dir := fmt.Sprintf("%s/var/lib/rancher-data/local-catalogs/v2/rancher-%s/%x", root, name, sha256.Sum256([]byte("https://git.rancher.io/"+name)))
		w.write(dir, map[string]string{"index.yaml": "apiVersion: v1\nentries: {}\n"})
		w.run("sh", "-c", `cd "$0" && git init -qb main && git add . && git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m Charts`, dir)
	}
	return cmd
}

func startRancher(t *testing.T) *world {
	local, err := object.NewClient(harness.Admin(t))
	require.NoError(t, err)
	t.Cleanup(local.Close)
	w := &world{t: t, local: local, dir: t.TempDir()}
	root := filepath.Join(w.dir, "rancher")
	// With the file "done", Rancher takes the jail as it is.
	w.write(root, map[string]string{
		"kubeconfig": w.read(harness.AdminKubeconfig(t)), "ui/": "", "opt/drivers/management-state/bin/": "",
		"opt/jail/driver-jail/done": "", "opt/jail/driver-jail/etc/hosts": hosts, "opt/jail/driver-jail/management-state/bin/": "",
	})
	dashboard := filepath.Join(harness.Root(t), "bin", "dashboard")
	w.run("cp", "-R", dashboard, filepath.Join(dashboard, "index.html"), filepath.Join(root, "ui"))
	w.start("rancher", w.inRoot(root, []string{
		"CATTLE_NAMESPACE=cattle-system", "CATTLE_SERVER_URL=" + serverURL, "CATTLE_BOOTSTRAP_PASSWORD=" + password, "CATTLE_UI_DASHBOARD_PATH=/ui",
		"CATTLE_AGENT_IMAGE=registry.example.com/rancher-agent:v2.15.0", "IMPERATIVE_API_DIRECT=true", "IMPERATIVE_API_APP_SELECTOR=rancher",
	}, "rancher", "--k8s-mode=external", "--kubeconfig=/kubeconfig", "--http-listen-port=8080", "--https-listen-port=8443", "--aggregation-registration-timeout=60m"))

	// No pod runs in the admin cluster, so the Service of Rancher's aggregated API must lead to loopback.
	service := object.NewRef(gvr.Service, "cattle-system", "imperative-api-extension")
	w.await(local, service, "true")
	_, err = local.Merge(t.Context(), service, map[string]any{"spec": map[string]any{
		"type": "ExternalName", "externalName": "localhost", "selector": nil, "clusterIP": nil, "clusterIPs": nil, "ipFamilies": nil, "ipFamilyPolicy": nil,
	}})
	require.NoError(t, err)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		login, err := w.call(http.MethodPost, "/v3-public/localProviders/local?action=login", map[string]any{"username": "admin", "password": password})
		require.NoError(t, err)
		w.token, _ = login["token"].(string)
	}, waitTimeout, time.Second)
	w.must(http.MethodPut, "/v3/settings/first-login", map[string]any{"value": "false"})
	return w
}

// call makes a request to Rancher's API as the administrator.
func (w *world) call(method, path string, body any) (reply map[string]any, err error) {
	text, _ := json.Marshal(body)
	request, _ := http.NewRequestWithContext(w.t.Context(), method, serverURL+path, bytes.NewReader(text))
	request.Header.Set("Content-Type", "application/json")
	if w.token != "" {
		request.Header.Set("Authorization", "Bearer "+w.token)
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	text, _ = io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	_ = json.Unmarshal(text, &reply) // A deletion has no reply.
	return reply, nil
}

func (w *world) must(method, path string, body any) map[string]any {
	w.t.Helper()
	reply, err := w.call(method, path, body)
	require.NoError(w.t, err)
	return reply
}

func (w *world) tokenOf(config *rest.Config, namespace, account string) string {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(6 * 3600))}}
	token, err := core.NewForConfigOrDie(config).ServiceAccounts(namespace).CreateToken(w.t.Context(), account, request, metav1.CreateOptions{})
	require.NoError(w.t, err)
	return token.Status.Token
}

// runDeployment does a kubelet's part for one of Slipway's Deployments: it runs the binary with the Deployment's arguments and
// service account, until the Deployment is deleted, and reports it as ready.
func (w *world) runDeployment(name string, more ...string) {
	ref := object.NewRef(gvr.Deployment, v1.SystemNamespace, name)
	w.await(w.local, ref, "true")
	var deployment appsv1.Deployment
	require.NoError(w.t, w.local.GetInto(w.t.Context(), ref, &deployment))
	pod := deployment.Spec.Template.Spec
	kubeconfig, err := clientcmd.LoadFromFile(harness.AdminKubeconfig(w.t))
	require.NoError(w.t, err)
	for _, user := range kubeconfig.AuthInfos {
		user.ClientCertificateData, user.ClientKeyData, user.Token = nil, nil, w.tokenOf(harness.Admin(w.t), v1.SystemNamespace, pod.ServiceAccountName)
	}
	path := filepath.Join(w.dir, name+".kubeconfig")
	require.NoError(w.t, clientcmd.WriteToFile(*kubeconfig, path))
	stop := w.start(name, exec.Command(harness.Slipway(w.t), append(append(pod.Containers[0].Args, "--kubeconfig", path), more...)...))
	go func() {
		if w.local.Wait(w.t.Context(), ref, object.Gone) == nil {
			stop()
		}
	}()
	_, err = w.local.Merge(w.t.Context(), ref, map[string]any{"status": appsv1.DeploymentStatus{
		ObservedGeneration: deployment.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1,
		Conditions: []appsv1.DeploymentCondition{
			{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue},
			{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"},
		},
	}}, "status")
	require.NoError(w.t, err)
}

// runAgent does the same for the agent that Rancher deploys in a record's cluster.
func (w *world) runAgent(name string) (stop func()) {
	workload := w.inside(name)
	config, ctx, ref := workload.Config(), w.t.Context(), object.NewRef(gvr.Deployment, "cattle-system", "cattle-cluster-agent")
	w.await(workload, ref, "true")
	var deployment appsv1.Deployment
	require.NoError(w.t, workload.GetInto(ctx, ref, &deployment))
	pod := deployment.Spec.Template.Spec

	api, err := url.Parse(config.Host)
	require.NoError(w.t, err)
	env := []string{"KUBERNETES_SERVICE_HOST=" + api.Hostname(), "KUBERNETES_SERVICE_PORT=" + api.Port(), "SSL_CERT_DIR=/etc/kubernetes/ssl/certs"}
	for _, variable := range pod.Containers[0].Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	const account = "var/run/secrets/kubernetes.io/serviceaccount/"
	files := map[string]string{
		account + "token": w.tokenOf(config, "cattle-system", pod.ServiceAccountName), account + "ca.crt": string(config.CAData), account + "namespace": "cattle-system",
		"etc/kubernetes/ssl/certs/serverca": w.must(http.MethodGet, "/v3/settings/cacerts", nil)["value"].(string),
	}
	var credentials corev1.Secret
	require.NoError(w.t, workload.GetInto(ctx, object.NewRef(gvr.Secret, "cattle-system", pod.Volumes[0].Secret.SecretName), &credentials))
	for key, value := range credentials.Data {
		files["cattle-credentials/"+key] = string(value)
	}
	root := filepath.Join(w.dir, "agent-"+name)
	w.write(root, files)
	return w.start("agent-"+name, w.inRoot(root, env, "rancher-agent"))
}

// inside returns a client of a record's cluster.
func (w *world) inside(name string) *object.Client {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(w.slipway("kubeconfig", name, "-n", namespace)))
	require.NoError(w.t, err)
	client, err := object.NewClient(config)
	require.NoError(w.t, err)
	w.t.Cleanup(client.Close)
	return client
}
