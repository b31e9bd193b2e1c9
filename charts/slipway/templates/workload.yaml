{{- $metrics := .Values.metrics }}
{{- $tlsSecret := and $metrics.enabled $metrics.authenticated $metrics.tlsSecret }}
{{- range $shard := prepend .Values.shards "" }}
{{- $name := printf "slipway-operator-%s" $shard | trimSuffix "-" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: slipway-system
  labels: {{- include "slipway.labels" $ | nindent 4 }}
spec:
  replicas: {{ $.Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: slipway, app.kubernetes.io/instance: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: slipway, app.kubernetes.io/instance: {{ $name }}}
    spec:
      serviceAccountName: slipway-operator
      {{- include "slipway.pod" $ | nindent 6 }}
      containers:
        - name: operator
          {{- include "slipway.container" $ | nindent 10 }}
          args:
            - operator
            - --health-address=:8081
            - --drift-interval={{ $.Values.driftInterval }}
            - --probe-interval={{ $.Values.probeInterval }}
            - --concurrency={{ $.Values.concurrency }}
            {{- with dig "limits" "memory" "" ($.Values.resources | default dict) }}
            - {{ print "--memory-limit=" . | toJson }}
            {{- end }}
            {{- with $shard }}
            - --shard={{ . }}
            {{- end }}
            {{- if $metrics.enabled }}
            - --metrics-address=:8080
            - --metrics-auth={{ $metrics.authenticated }}
            {{- end }}
            {{- if $tlsSecret }}
            - --metrics-cert-dir=/tls
            {{- end }}
            {{- with $.Values.gateway.url }}
            - {{ print "--gateway-url=" . | toJson }}
            - {{ print "--gateway-ca=" $.Values.gateway.ca | toJson }}
            - {{ print "--agent-image=" $.Values.image | toJson }}
            - --gateway-address=[$(POD_IP)]:8443
            {{- end }}
          ports:
            {{- if $.Values.gateway.url }}
            - {name: gateway, containerPort: 8443}
            {{- end }}
            - {name: health, containerPort: 8081}
            {{- if $metrics.enabled }}
            - {name: metrics, containerPort: 8080}
            {{- end }}
          {{- with $tlsSecret }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ quote . }}}}
          {{- end }}
{{- end }}
{{- if $metrics.enabled }}
---
# Headless, so that a scraper finds the pods of every shard.
apiVersion: v1
kind: Service
metadata:
  name: slipway-metrics
  namespace: slipway-system
  labels: {{- include "slipway.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "slipway.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
