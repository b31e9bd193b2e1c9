{{- define "slipway.labels" -}}
app.kubernetes.io/name: slipway
{{- end }}

{{/* The binding of the operator's service account to a role, given as a list of its kind and name. */}}
{{- define "slipway.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 0 }}, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, name: slipway-operator, namespace: slipway-system}
{{- end }}
