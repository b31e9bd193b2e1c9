{{- define "banner" -}}
{{ .Values.greeting }}
from {{ .Cluster.Name }}
{{- end }}
