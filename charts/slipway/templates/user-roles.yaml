{{- /* These roles are neither bound nor aggregated into the built-in ones, because a record creates machines and a kubeconfig. */}}
# Bind with a RoleBinding in the team's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-team
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [slipway.dev], resources: [workloadclusters, channels, rollouts], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [slipway.dev], resources: [planrequests], verbs: [create, get]}
  - {apiGroups: [""], resources: [events], verbs: [get, list, watch]}
---
# It has no right to list requests, since a request's name is all that keeps its plan from the namespace's other users.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-planner
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [slipway.dev], resources: [workloadclusters, channels, rollouts], verbs: [get, list, watch]}
  - {apiGroups: [slipway.dev], resources: [planrequests], verbs: [create, get]}
---
# Only the operator asks about these rules. The API server has no verb "plan", and no resource "lookups".
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-unpublished-planner
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [slipway.dev], resources: [clustertemplates, platforms], verbs: [plan]}
  {{- with .Values.rbac.planLookups }}
  - {apiGroups: [slipway.dev], resources: [lookups], resourceNames: {{ toJson . }}, verbs: [plan]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-viewer
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [slipway.dev], resources: [workloadclusters, channels, rollouts], verbs: [get, list, watch]}
---
# Bind with a ClusterRoleBinding, since templates and platforms have no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-catalog-reader
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [slipway.dev], resources: [clustertemplates, platforms], verbs: [get, list, watch]}
---
# What a publisher writes is applied with the operator's rights, and as the administrator of each workload cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-publisher
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [slipway.dev], resources: [clustertemplates, platforms], verbs: [get, list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-metrics-reader
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
