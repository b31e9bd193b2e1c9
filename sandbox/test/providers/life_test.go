//go:build linux

package providers

import (
	"crypto/sha1" //nolint:gosec // vSphere's thumbprints are SHA-1.
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// newWatchedTeam returns the team of the namespace that a provider's controllers see.
func newWatchedTeam(t *testing.T, provider string) team {
	install(t, provider)
	u := newTeam(t, provider)
	require.NoError(t, client.IgnoreAlreadyExists(u.admin.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: provider}})))
	return u
}

// putLogin writes the Secret of the vSphere example.
func (u team) putLogin(password string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: u.namespace, Name: "vcenter"}}
	_, err := controllerutil.CreateOrUpdate(u.Context(), u.admin, secret, func() error {
		secret.StringData = map[string]string{"VSPHERE_USERNAME": "user", "VSPHERE_PASSWORD": password}
		return nil
	})
	require.NoError(u, err)
}

// live takes a cluster of one control plane machine from nothing through a new size and an upgrade with a new image. After each,
// the cloud must count as many machines as there are Nodes.
func (u team) live(record document, workload kubernetes.Interface, inCloud func() int, upgrade func()) {
	apply := func(version string, nodes int) {
		u.Helper()
		u.slipway(record.String(), "apply", "-f", "-")
		list, err := workload.CoreV1().Nodes().List(u.Context(), metav1.ListOptions{})
		require.NoError(u, err)
		require.Len(u, list.Items, nodes)
		for _, node := range list.Items {
			require.Equal(u, version, node.Status.NodeInfo.KubeletVersion)
		}
		eventually(u.T, func(c *assert.CollectT) { assert.Equal(c, nodes, inCloud()) })
		u.requireSettled(record)
	}
	u.publishNetwork(record)
	record.set(u.T, "spec.controlPlane.replicas", "1")
	record.set(u.T, "spec.kubernetesVersion", "v1.33.5")
	record.set(u.T, "spec.nodePools", "[{name: general, replicas: 1}]")
	apply("v1.33.5", 2)
	record.set(u.T, "spec.nodePools", "[{name: general, replicas: 2}]")
	apply("v1.33.5", 3)
	record.set(u.T, "spec.kubernetesVersion", "v1.34.3")
	record.set(u.T, "spec.nodePools", "[{name: general, replicas: 1}]")
	upgrade()
	apply("v1.34.3", 2)
}

func TestAClusterLivesOnVSphere(t *testing.T) {
	t.Parallel()
	simulate(t, built(t, "vcsim"), vcsimPort, nil, fmt.Sprint("--port=", vcsimPort))
	u, server := newWatchedTeam(t, "vsphere"), fmt.Sprint("127.0.0.1:", vcsimPort)
	// The simulator logs the number of its machines, which starts at that of its model.
	machines := func() (count int) {
		output := read(t, logOf(t, "vcsim"))
		_, _ = fmt.Sscan(output[strings.LastIndex(output, "virtual machines:")+len("virtual machines:"):], &count)
		return count - 4
	}
	conn, err := tls.Dial("tcp", server, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // It reads the certificate to pin.
	require.NoError(t, err)
	thumbprint := strings.ReplaceAll(fmt.Sprintf("% X", sha1.Sum(conn.ConnectionState().PeerCertificates[0].Raw)), " ", ":") //nolint:gosec // As above.
	require.NoError(t, conn.Close())

	settings, record := example(t, "templates/vsphere.yaml"), u.exampleRecord("vsphere")
	settings.patch("KubeadmControlPlane", "", externalEtcd)
	settings.patch("VSphereMachineTemplate", "", "spec: {template: {spec: {storagePolicyName: null, cloneMode: fullClone, powerOffMode: hard}}}")
	u.addTemplate(settings, "vsphere/templates/cluster-template.yaml")
	u.putLogin("first")
	for name, value := range map[string]string{
		"SERVER": server, "TLS_THUMBPRINT": thumbprint, "DATACENTER": "DC0", "DATASTORE": "LocalDS_0", "FOLDER": "/DC0/vm",
		"RESOURCE_POOL": "/DC0/host/DC0_C0/Resources", "TEMPLATE": "DC0_C0_RP0_VM0",
	} {
		record.set(t, "spec.variables.VSPHERE_"+name, "%q", value)
	}
	workload := u.startGuest()
	u.live(record, workload, machines, func() { record.set(t, "spec.variables.VSPHERE_TEMPLATE", "DC0_C0_RP0_VM1") })

	t.Log("the cloud controller has followed the upgrade, and the storage driver gets a new password")
	u.putLogin("second")
	u.slipway(record.String(), "apply", "-f", "-")
	eventually(t, func(c *assert.CollectT) {
		controller, err := workload.AppsV1().DaemonSets("kube-system").Get(t.Context(), "vsphere-cpi", metav1.GetOptions{})
		require.NoError(c, err)
		assert.Contains(c, controller.Spec.Template.Spec.Containers[0].Image, "v1.34.0")
		// The cloud controller's own Secret has the server in its keys, and the simulator's port is not valid in one.
		login, err := workload.CoreV1().Secrets("vmware-system-csi").Get(t.Context(), "vsphere-config-secret", metav1.GetOptions{})
		require.NoError(c, err)
		assert.Contains(c, fmt.Sprintf("%s", login.Data), "second")
	})

	u.slipway("", "delete", "shop", "--yes")
	eventually(t, func(c *assert.CollectT) { assert.Zero(c, machines()) })
	assert.Empty(t, u.list("infrastructure.cluster.x-k8s.io/v1beta2", "VSphereMachineTemplate"))
}

// startMoto starts the simulator of AWS.
func startMoto(t *testing.T) {
	path, err := exec.LookPath("moto_server")
	require.NoError(t, err)
	simulate(t, path, motoPort, []string{"MOTO_IAM_LOAD_MANAGED_POLICIES=true"}, "--host=127.0.0.1", fmt.Sprint("--port=", motoPort))
}

// askMoto sends a request to a service of the examples' region, and returns the answer. moto checks no signature.
func askMoto(t *testing.T, service, method, path string, form url.Values) string {
	request, err := http.NewRequestWithContext(t.Context(), method, fmt.Sprint("http://127.0.0.1:", motoPort, path), strings.NewReader(form.Encode()))
	require.NoError(t, err)
	if form != nil {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=made-up/20260101/eu-west-1/"+service+"/aws4_request")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Less(t, response.StatusCode, 300, "%s", body)
	return string(body)
}

func TestAClusterLivesOnAWS(t *testing.T) {
	t.Parallel()
	startMoto(t)
	u := newWatchedTeam(t, "aws")
	count := func(action, element string) int {
		return strings.Count(askMoto(t, "ec2", http.MethodPost, "/", url.Values{"Action": {action}, "Version": {"2016-11-15"}}), element)
	}
	instances := func() int { return count("DescribeInstances", "<name>running</name>") }
	networks := count("DescribeVpcs", "<vpcId>")
	for _, role := range []string{"control-plane", "nodes"} {
		askMoto(t, "iam", http.MethodPost, "/", url.Values{
			"Action": {"CreateInstanceProfile"}, "Version": {"2010-05-08"}, "InstanceProfileName": {role + ".cluster-api-provider-aws.sigs.k8s.io"},
		})
	}

	settings, record := example(t, "templates/aws.yaml"), u.exampleRecord("aws")
	settings.patch("KubeadmControlPlane", "", externalEtcd)
	// Unlike AWS, moto answers with an error when a network load balancer has no target group yet.
	settings.patch("AWSCluster", "", "spec: {controlPlaneLoadBalancer: {loadBalancerType: classic}}")
	u.addTemplate(settings, "aws/templates/cluster-template.yaml")
	u.live(record, u.startGuest(), instances, func() {})
	assert.Equal(t, networks+1, count("DescribeVpcs", "<vpcId>"))

	u.slipway("", "delete", "shop", "--yes")
	assert.Zero(t, instances())
	assert.Equal(t, networks, count("DescribeVpcs", "<vpcId>"))
}

// moto gives EKS no API server, no security group and no instances, so the cluster never becomes ready. It shows what the provider asks of EKS.
func TestAPoolReachesEKS(t *testing.T) {
	startMoto(t)
	u := newWatchedTeam(t, "aws")
	askMoto(t, "iam", http.MethodPost, "/", url.Values{
		"Action": {"CreateRole"}, "Version": {"2010-05-08"}, "RoleName": {"shop-nodes"}, "AssumeRolePolicyDocument": {"{}"},
	})
	settings, record := example(t, "templates/eks.yaml"), u.exampleRecord("eks")
	settings.set(t, "spec.version", "2.0.0")
	record.set(t, "spec.template.version", "2.0.0")
	record.set(t, "spec.nodePools", "[{name: batch, autoscaling: {min: 2, max: 7}, labels: {team: a}, taints: [{key: batch, effect: NoSchedule}]}]")
	u.addTemplate(settings, "aws/templates/cluster-template-eks-managedmachinepool.yaml")
	u.slipway(record.String(), "apply", "-f", "-", "--no-wait")
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, true, document(u.list("infrastructure.cluster.x-k8s.io/v1beta2", "AWSManagedMachinePool")[0].Object).get("status.ready"))
	})
	group := parse(t, "%s", askMoto(t, "eks", http.MethodGet, "/clusters/aws_shop-control-plane/node-groups/aws_shop-batch", nil))
	assert.Equal(t, parse(t, "want: {minSize: 2, maxSize: 7, desiredSize: 2}")["want"], group.get("nodegroup.scalingConfig"))
	assert.Equal(t, "a", group.get("nodegroup.labels.team"))
	assert.Contains(t, fmt.Sprint(group.get("nodegroup.taints")), "NO_SCHEDULE")
	assert.Equal(t, []any{"m6i.large"}, group.get("nodegroup.instanceTypes"))

	u.slipway("", "delete", "shop", "--yes", "--skip-cleanup", "--cleanup-timeout=1s")
	assert.NotContains(t, askMoto(t, "eks", http.MethodGet, "/clusters?maxResults=100", nil), "shop")
}
