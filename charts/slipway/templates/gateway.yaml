{{- if .Values.gateway.url }}
# Every operator's pod serves agents, whichever its shard, and whether or not it leads.
apiVersion: v1
kind: Service
metadata:
  name: slipway-gateway
  namespace: slipway-system
  labels: {{- include "slipway.labels" . | nindent 4 }}
  {{- with .Values.gateway.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector: {{- include "slipway.labels" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: gateway
      appProtocol: https
      {{- with .Values.gateway.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
---
# "slipway join" reads the gateway's URL and certificate, which are no secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slipway-gateway-reader
  namespace: slipway-system
  labels: {{- include "slipway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [slipway-gateway], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slipway-gateway-reader
  namespace: slipway-system
  labels: {{- include "slipway.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slipway-gateway-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
