{{/* The releases of both bundles. It takes Values, and after: the steps that bring up the network. */}}
{{- define "base.releases" -}}
- name: cert-manager
  source: jetstack
  chart: cert-manager
  version: 1.20.x
  namespace: cert-manager
  dependsOn: {{ toJson .after }}
  values:
    crds: {enabled: true}
- name: metrics-server
  source: metrics-server
  chart: metrics-server
  version: 3.13.x
  namespace: metrics-server
  dependsOn: {{ toJson .after }}
  {{- if .Values.kubeletInsecureTLS }}
  values:
    args: [--kubelet-insecure-tls]
  {{- end }}
{{- end }}
