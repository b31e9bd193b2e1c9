{{- with .Values.rancher.namespaces }}
{{- $adminSecret := $.Values.rancher.adminKubeconfigSecret }}
apiVersion: v1
kind: Service
{{ include "slipway.rancher.metadata" (list "slipway-rancher" "slipway-system") }}
spec:
  selector: {app.kubernetes.io/name: slipway-rancher}
  # The server registers the driver as soon as it listens, and Rancher downloads it at once.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 8082, targetPort: health}
---
apiVersion: apps/v1
kind: Deployment
{{ include "slipway.rancher.metadata" (list "slipway-rancher" "slipway-system") }}
spec:
  # An old pod beside a new one would serve a binary that does not have the registered checksum.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: slipway-rancher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: slipway-rancher}
    spec:
      serviceAccountName: slipway-rancher
      {{- include "slipway.pod" $ | nindent 6 }}
      containers:
        - name: server
          {{- include "slipway.container" $ | nindent 10 }}
          args:
            - rancher
            - serve
            - --address=:8082
            - --namespaces={{ join "," . }}
            {{- if $adminSecret }}
            - --admin-kubeconfig=/admin/kubeconfig
            {{- end }}
          ports:
            - {name: health, containerPort: 8082}
          {{- with $adminSecret }}
          volumeMounts:
            - {name: admin, mountPath: /admin, readOnly: true}
      volumes:
        - {name: admin, secret: {secretName: {{ quote . }}}}
          {{- end }}
{{- end }}
