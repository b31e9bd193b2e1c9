apiVersion: v1
kind: ServiceAccount
metadata:
  name: slipway-operator
  namespace: slipway-system
  labels: {{- include "slipway.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-operator
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  # It patches finalizers, IDs and spec.assigned. An admission policy lets it create only in the dry runs of a plan.
  - {apiGroups: [slipway.dev], resources: [workloadclusters, channels], verbs: [get, list, watch, create, patch]}
  # It plans for users, and asks what each of them may do.
  - {apiGroups: [slipway.dev], resources: [planrequests], verbs: [get, list, watch, delete]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # A channel makes rollouts, and deletes its old ones.
  - {apiGroups: [slipway.dev], resources: [rollouts], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [slipway.dev], resources: [workloadclusters/status, channels/status, rollouts/status, planrequests/status], verbs: [update, patch]}
  - {apiGroups: [slipway.dev], resources: [clustertemplates, platforms], verbs: [get, list, watch]}
  # It checks whether the CRD is being deleted, since a record that is deleted with its CRD must keep its cluster.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [workloadclusters.slipway.dev], verbs: [get]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # Records name Secrets, and templates and registrations make Secrets and ConfigMaps.
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch, create, patch, delete]}
  - apiGroups:
      - cluster.x-k8s.io
      - addons.cluster.x-k8s.io
      - bootstrap.cluster.x-k8s.io
      - controlplane.cluster.x-k8s.io
      - infrastructure.cluster.x-k8s.io
      - ipam.cluster.x-k8s.io
    resources: ["*"]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [multicluster.x-k8s.io], resources: [clusterprofiles, clusterprofiles/status], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [clusters.verrazzano.io], resources: [verrazzanomanagedclusters], verbs: [get, list, watch, create, patch, delete]}
  {{- if and .Values.metrics.enabled .Values.metrics.authenticated }}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slipway-operator
  labels: {{- include "slipway.labels" . | nindent 4 }}
{{ include "slipway.binding" (list "ClusterRole" "slipway-operator") }}
---
# Gathers the rules of every ClusterRole with this label, so that a provider's kinds can be added without the chart.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-operator-providers
  labels: {{- include "slipway.labels" . | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {slipway.dev/aggregate-to-operator: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slipway-operator-providers
  labels: {{- include "slipway.labels" . | nindent 4 }}
{{ include "slipway.binding" (list "ClusterRole" "slipway-operator-providers") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slipway-operator
  namespace: slipway-system
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slipway-operator
  namespace: slipway-system
  labels: {{- include "slipway.labels" . | nindent 4 }}
{{ include "slipway.binding" (list "Role" "slipway-operator") }}
{{- if .Values.rbac.manageAdminCluster }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slipway-operator-admin
  labels: {{- include "slipway.labels" . | nindent 4 }}
{{ include "slipway.binding" (list "ClusterRole" "cluster-admin") }}
{{- end }}
