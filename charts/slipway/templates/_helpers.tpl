{{- define "slipway.labels" -}}
app.kubernetes.io/name: slipway
{{- end }}

{{/* The binding of the operator's service account to a role, given as a list of its kind and name. */}}
{{- define "slipway.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 0 }}, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, name: slipway-operator, namespace: slipway-system}
{{- end }}

{{/* The security context and placement that all of Slipway's pods have. */}}
{{- define "slipway.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The image, probes and limits that all of Slipway's containers have. Each has a port named health. */}}
{{- define "slipway.container" -}}
image: {{ .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{- $env := .Values.env }}
{{- if .Values.gateway.url }}
{{- $env = append $env (dict "name" "POD_IP" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP"))) }}
{{- end }}
{{- with $env }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
livenessProbe:
  httpGet: {path: /healthz, port: health}
  timeoutSeconds: 5
  failureThreshold: 30
readinessProbe:
  httpGet: {path: /readyz, port: health}
  timeoutSeconds: 5
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The metadata of an object for Rancher, given as a list of its name and namespace. "slipway rancher uninstall" finds it by the label. */}}
{{- define "slipway.rancher.metadata" -}}
metadata:
  name: {{ index . 0 }}
  {{- with index . 1 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {app.kubernetes.io/name: slipway, app.kubernetes.io/component: rancher}
{{- end }}

{{/* The binding of the Rancher server's service account to a role, given as a list of its kind and name. */}}
{{- define "slipway.rancher.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 0 }}, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, name: slipway-rancher, namespace: slipway-system}
{{- end }}
