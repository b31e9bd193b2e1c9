{{- with .Values.allowedAddresses }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: slipway-allowed-addresses
  namespace: slipway-system
  labels: {{- include "slipway.labels" $ | nindent 4 }}
data:
  addresses.yaml: {{ toYaml . | quote }}
{{- end }}
