apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-capabilities}
data: {served: {{ .Capabilities.APIVersions.Has .Values.needs | quote }}}
{{- range .Values.objects }}
---
{{ toYaml . }}
{{- end }}
