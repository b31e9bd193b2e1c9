package cluster

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"

	"slipway.dev/slipway/sandbox/internal/process"
)

const systemUser = "sandbox:system"

// A delete is logged with its body, because the body says whether it is a dry run.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  users: ["` + systemUser + `", "system:apiserver"]
- level: None
  resources: [{group: authorization.k8s.io}, {group: authentication.k8s.io}]
- level: Request
  verbs: [delete, deletecollection]
- level: Metadata
  verbs: [create, update, patch]
`

// The addresses of nodes, pods and Services are made up, and may belong to real hosts on the user's network.
// Sending that traffic to a socket that does not exist fails it at once, on this machine.
const egress = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport: {uds: {udsName: no-container-runs-in-the-sandbox}}
`

const limitCritical = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ResourceQuota
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
    - resource: pods
      matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}]
`

// The node lifecycle controller is left out, so that nodes need no heartbeat and an idle cluster writes almost nothing.
const (
	adminControllers = "namespace,garbagecollector,serviceaccount,serviceaccount-token,clusterrole-aggregation,resourcequota"

	workloadControllers = adminControllers + ",deployment,replicaset,daemonset,statefulset,job,cronjob,ttl-after-finished," +
		"disruption,podgc,root-ca-cert-publisher,persistentvolume-binder,pvc-protection,pv-protection"
)

// writeConfig writes the files that the programs read, and makes the client.
func (c *Cluster) writeConfig() error {
	ca := c.Options.CA
	serving, err := ca.Server()
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	name := "sandbox-" + cmp.Or(c.Key.Name, "admin")
	user, err := ca.Kubeconfig(name, c.Server(), "sandbox-admin")
	if err != nil {
		return err
	}
	system, err := ca.Kubeconfig(name, c.Server(), systemUser)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	for path, data := range map[string][]byte{
		c.path("ca.crt"): ca.Cert, c.path("tls.crt"): serving.Cert, c.path("tls.key"): serving.Key, c.path("sa.key"): signingKey,
		c.path("audit.yaml"): []byte(auditPolicy), c.path("egress.yaml"): []byte(egress), c.path("admission.yaml"): []byte(limitCritical),
		c.Kubeconfig(): user, c.SystemKubeconfig(): system, c.AuditLog(): nil,
	} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	c.Config, err = clientcmd.RESTConfigFromKubeConfig(system)
	if err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Config.UserAgent = "sandbox"
	c.Client, err = kubernetes.NewForConfig(c.Config)
	return err
}

func (c *Cluster) apiServerSpec() process.Spec {
	args := []string{
		"--etcd-servers=unix://" + etcdSocket,
		"--etcd-prefix=" + c.prefix,
		"--etcd-count-metric-poll-period=0",
		"--etcd-db-metric-poll-interval=0",
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		fmt.Sprint("--secure-port=", c.Port),
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=" + c.path("tls.crt"),
		"--tls-private-key-file=" + c.path("tls.key"),
		"--client-ca-file=" + c.path("ca.crt"),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + c.path("sa.key"),
		"--service-account-signing-key-file=" + c.path("sa.key"),
		"--service-cluster-ip-range=" + cmp.Or(c.Options.ServiceCIDR, "10.96.0.0/12"),
		"--allow-privileged",
		"--audit-policy-file=" + c.path("audit.yaml"),
		"--audit-log-path=" + c.AuditLog(),
		"--audit-log-maxsize=4096",
		"--egress-selector-config-file=" + c.path("egress.yaml"),
		"--enable-priority-and-fairness=false",
		"--profiling=false",
	}
	if c.Options.LimitCritical {
		args = append(args, "--admission-control-config-file="+c.path("admission.yaml"))
	}
	switch c.Options.Shape {
	case Workload:
		// No container runs, so a chart's webhook would refuse everything that it matches.
		args = append(args, "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook")
	case APIOnly:
		// No controller makes the default service account or removes the finalizers of volumes.
		args = append(args, "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection")
	}
	return c.spec(c.set.programs.APIServer, "kube-apiserver", args)
}

func (c *Cluster) controllerSpecs() []process.Spec {
	if c.Options.Shape == APIOnly {
		return nil
	}
	common := strings.Fields("--leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=2000")
	common = append(common, "--kubeconfig="+c.SystemKubeconfig())
	manager := func(controllers string) process.Spec {
		return c.spec(c.set.programs.ControllerManager, "kube-controller-manager", append([]string{
			"--controllers=" + controllers,
			"--service-account-private-key-file=" + c.path("sa.key"),
			"--root-ca-file=" + c.path("ca.crt"),
			"--flex-volume-plugin-dir=" + c.path("volume-plugins"),
		}, common...))
	}
	if c.Options.Shape == Admin {
		return []process.Spec{manager(adminControllers)}
	}
	return []process.Spec{manager(workloadControllers), c.spec(c.set.programs.Scheduler, "kube-scheduler", common)}
}

func (c *Cluster) spec(path, name string, args []string) process.Spec {
	return process.Spec{Path: path, Args: args, Log: c.path(name + ".log")}
}
