# The operator's image, from "make image". No public one exists, so push it to your registry and name it here.
image: slipway:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The CRDs and admission policies. Turn this off where "slipway init" has installed them.
installBase: true

# Pods per shard. They share its clusters, tunnels, channels and rollouts by themselves.
replicas: 1
# Each name adds an operator for the records, channels and rollouts labelled slipway.dev/shard=<name>.
# The first operator serves those without the label.
shards: []

# The longest times between two drift repairs, and two probes, of a cluster.
driftInterval: 15m
probeInterval: 50s
# How many clusters may begin a reconcile at once.
concurrency: 16

# Where the checks, notifications, mirrors and proxies of objects outside slipway-system may go. An entry allows its path and those below it:
#   - url: https://hooks.slack.com/services/T0123/
#   - {url: "http://prometheus.monitoring:9090", namespaces: [shop]}
allowedAddresses: []

gateway:
  # The https:// URL at which the agents of clusters behind NAT reach the Service slipway-gateway. Without one, nothing serves them.
  url: ""
  # Who vouches for that URL. "own" is for a load balancer that passes TLS through. If an ingress ends it, give its authority's
  # certificate as PEM, or "" for a public one.
  ca: own
  service:
    type: ClusterIP
    annotations: {}

metrics:
  enabled: true
  # Serve TLS, and only to callers bound to the ClusterRole slipway-metrics-reader.
  authenticated: true
  # A kubernetes.io/tls Secret in slipway-system. Without one, the certificate is self-signed.
  tlsSecret: ""

monitoring:
  # A PrometheusRule with monitoring/alerts.yaml. It needs the Prometheus Operator's CRD.
  prometheusRule: false
  # A ConfigMap with monitoring/dashboard.json, for Grafana's sidecar.
  dashboard: false
  # More labels for both, such as the one by which your Prometheus selects rules.
  labels: {}

rbac:
  # Rules for kinds that your templates make outside Cluster API's own groups.
  extraRules: []
  # Makes the operator an administrator of this cluster, which a record with existing.adminCluster needs.
  manageAdminCluster: false
  # What lookup may read, in every namespace of a cluster, when slipway-unpublished-planner plans a platform that is not published:
  # resources such as nodes and deployments.apps. It never reads Secrets.
  planLookups: []

rancher:
  # The namespaces in which Rancher's users may have clusters, which must exist. The first is the default. With any, the chart
  # adds the server that makes Slipway a cluster driver. Run "slipway rancher uninstall" before you empty the list.
  namespaces: []
  # A Secret in slipway-system whose key kubeconfig leads to the admin cluster, if that is not Rancher's own.
  adminKubeconfigSecret: ""

# The operator takes on less work at once rather than exceed the memory limit, which is enough for 10,000 clusters.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1536Mi}
# Environment variables for the operator, such as HTTPS_PROXY.
env: []
nodeSelector: {}
tolerations: []
