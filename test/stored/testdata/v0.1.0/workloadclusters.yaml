apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata:
  name: eu
  namespace: shop
  labels: {ring: canary}
  annotations: {slipway.dev/id: bcdfghjklmnpqrst}
  finalizers: [slipway.dev/cleanup]
spec:
  template: {name: moon, version: 1.0.0}
  kubernetesVersion: v1.33.5
  variables: {REGION: north, SIZE: medium}
  variablesFrom: [{secretRef: {name: cloud}}]
  controlPlane: {replicas: 3, variables: {SIZE: large}}
  nodePools:
    - {name: general, from: md-0, replicas: 2}
    - name: gpu
      autoscaling: {min: 0, max: 20}
      labels: {pool: gpu, accelerator: "true"}
      taints: [{key: gpu, value: only, effect: NoSchedule}]
      variables: {SIZE: huge}
  platform:
    name: stored
    version: 1.0.0
    bundle: full
    delivery: Flux
    enable: [monitoring]
    disable: [legacy]
    values: {domain: shop.example.com, replicas: 3}
    valuesFrom: [{secretRef: {name: values, key: password}, targetPath: database.password}]
    overrides: {monitoring: {version: 2.0.0, values: {replicas: 2}}}
    adoptedVersion: 1.0.0
  imagePullSecrets: [{name: registry, namespaces: [app], serviceAccounts: [default]}]
  register: [ClusterProfile, ArgoCD, Rancher, Verrazzano]
  deletionPolicy: Protect
  allow: [Adopt, Downgrade, EmptyBundle, DeleteVolumes]
  suspend: true
  assigned:
    rollout: slipway-system/spring
    to: {platform: {name: stored, version: 1.1.0}, kubernetesVersion: v1.34.3, template: {name: moon, version: 1.1.0}}
    overrides: {platform: {name: stored, version: 1.0.0}, kubernetesVersion: v1.33.5, template: {name: moon, version: 1.0.0}}
    rollback: true
  holds: [{step: web, reason: an incident}]
status:
  observedGeneration: 4
  conditions:
    - {type: Ready, status: "False", reason: Suspended, message: suspended, observedGeneration: 4, lastTransitionTime: "2026-01-05T12:00:00Z"}
  running: {platform: {name: stored, version: 1.1.0}, kubernetesVersion: v1.34.3, template: {name: moon, version: 1.1.0}}
  endpoint: https://eu.example.com:6443
  machines: {ready: 4, total: 5}
  steps: {ready: 5, total: 6}
  unfinished: [{name: web, state: Held, message: an incident}]
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: us, namespace: shop}
spec: {template: {name: packed, version: 1.0.0}, kubernetesVersion: v1.34.3, nodePools: [{name: general}], deletionPolicy: Delete}
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: by-cluster, namespace: shop}
spec: {existing: {cluster: {name: old}}, deletionPolicy: Orphan}
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: by-secret, namespace: shop}
spec: {existing: {kubeconfigSecret: {name: old, key: config}}, platform: {name: stored, version: 1.1.0, delivery: Direct}, deletionPolicy: Protect}
---
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: admin, namespace: slipway-system}
spec: {existing: {adminCluster: true}, deletionPolicy: Protect}
