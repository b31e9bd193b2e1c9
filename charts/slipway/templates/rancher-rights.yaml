{{- with .Values.rancher.namespaces }}
apiVersion: v1
kind: ServiceAccount
{{ include "slipway.rancher.metadata" (list "slipway-rancher" "slipway-system") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "slipway.rancher.metadata" (list "slipway-rancher" "") }}
rules:
  - {apiGroups: [slipway.dev], resources: [clustertemplates, platforms], verbs: [get, list, watch]}
  - {apiGroups: [slipway.dev], resources: [channels], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [management.cattle.io], resources: [clusters], verbs: [get, list, watch, patch]}
  - {apiGroups: [management.cattle.io], resources: [clusters/status], verbs: [patch]}
  - {apiGroups: [management.cattle.io], resources: [kontainerdrivers], resourceNames: [slipway], verbs: [create, patch]}
  - {apiGroups: [catalog.cattle.io], resources: [uiplugins], resourceNames: [slipway], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "slipway.rancher.metadata" (list "slipway-rancher" "") }}
{{ include "slipway.rancher.binding" (list "ClusterRole" "slipway-rancher") }}
{{- /* The server reads the state that Slipway keeps for a record, and the state that Rancher keeps for the driver. */}}
{{- range $namespace, $resource := dict "slipway-system" "configmaps" "cattle-system" "secrets" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "slipway.rancher.metadata" (list "slipway-rancher" $namespace) }}
rules:
  - {apiGroups: [""], resources: [{{ $resource }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "slipway.rancher.metadata" (list "slipway-rancher" $namespace) }}
{{ include "slipway.rancher.binding" (list "Role" "slipway-rancher") }}
{{- end }}
---
# This role is bound only in the namespaces that are open to Rancher.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "slipway.rancher.metadata" (list "slipway-rancher-clusters" "") }}
rules:
  - {apiGroups: [slipway.dev], resources: [workloadclusters], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [slipway.dev], resources: [workloadclusters/status], verbs: [patch]}
  # The server checks a record by a dry run of its objects, which takes the right to write them.
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, create, patch]}
  - apiGroups:
      - cluster.x-k8s.io
      - addons.cluster.x-k8s.io
      - bootstrap.cluster.x-k8s.io
      - controlplane.cluster.x-k8s.io
      - infrastructure.cluster.x-k8s.io
      - ipam.cluster.x-k8s.io
    resources: ["*"]
    verbs: [get, list, create, patch]
  {{- with $.Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- range $namespace := . }}
{{- range $name, $role := dict "slipway-rancher" "slipway-rancher-clusters" "slipway-rancher-providers" "slipway-operator-providers" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "slipway.rancher.metadata" (list $name $namespace) }}
{{ include "slipway.rancher.binding" (list "ClusterRole" $role) }}
{{- end }}
{{- end }}
---
# Give this role to the users of the form.
apiVersion: management.cattle.io/v3
kind: GlobalRole
{{ include "slipway.rancher.metadata" (list "slipway-user" "") }}
displayName: Use Slipway
description: See Slipway's templates, platforms and channels, and the progress of its clusters.
rules:
  - {apiGroups: [slipway.dev], resources: [clustertemplates, platforms], verbs: [get, list, watch]}
namespacedRules:
  {{- range . }}
  {{ quote . }}:
    - {apiGroups: [slipway.dev], resources: [workloadclusters, channels], verbs: [get, list, watch]}
  {{- end }}
  {{- if not (has "slipway-system" .) }}
  slipway-system:
    - {apiGroups: [slipway.dev], resources: [channels], verbs: [get, list, watch]}
  {{- end }}
{{- end }}
