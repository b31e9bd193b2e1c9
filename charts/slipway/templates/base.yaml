{{- /* The files that "slipway init" installs. They are kept on uninstall, because the records still need their CRDs and policies. */}}
{{- if .Values.installBase }}
{{- range $path, $_ := .Files.Glob "files/*/*.yaml" }}
{{- range regexSplit "(?m)^---$" ($.Files.Get $path) -1 }}
{{- $object := fromYaml . }}
{{- if and $object (not (and (eq $object.kind "Namespace") (eq $object.metadata.name $.Release.Namespace))) }}
---
{{ merge $object (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
