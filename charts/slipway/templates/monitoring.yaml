{{- if .Values.monitoring.prometheusRule }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: slipway
  namespace: slipway-system
  labels: {{- include "slipway.labels" . | fromYaml | merge (deepCopy .Values.monitoring.labels) | toYaml | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
# Grafana's sidecar loads the ConfigMaps that have the label grafana_dashboard.
apiVersion: v1
kind: ConfigMap
metadata:
  name: slipway-dashboard
  namespace: slipway-system
  labels: {{- include "slipway.labels" . | fromYaml | merge (deepCopy .Values.monitoring.labels) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  slipway.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
