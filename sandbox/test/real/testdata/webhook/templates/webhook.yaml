{{- $service := dict "name" .Release.Name "namespace" .Release.Namespace }}
{{- $ca := b64enc .Values.ca }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {tls.crt: {{ quote .Values.cert }}, tls.key: {{ quote .Values.key }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}, revision: {{ quote .Values.revision }}}}
    spec:
      terminationGracePeriodSeconds: 1
      initContainers:
        - {name: shell, image: "public.sandbox.invalid/busybox:1", command: [cp, /bin/busybox, /shell/], volumeMounts: [{name: shell, mountPath: /shell}]}
      containers:
        - name: webhook
          image: example.com/webhook:1
          command: [/shell/busybox, sh, -c, "/shell/busybox sleep {{ .Values.delay }}; exec webhook"]
          volumeMounts: [{name: tls, mountPath: /tls}, {name: shell, mountPath: /shell}]
      volumes:
        - {name: tls, secret: {secretName: {{ .Release.Name }}}}
        - {name: shell, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {app: {{ .Release.Name }}}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ .Release.Name }}}
webhooks:
  - name: admit.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    objectSelector: {matchLabels: {admit: please}}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]}]
    clientConfig: {caBundle: {{ $ca }}, service: {{ merge (dict "path" "/admit") $service | toJson }}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {caBundle: {{ $ca }}, service: {{ merge (dict "path" "/convert") $service | toJson }}}
  versions:
    {{- range $version, $field := dict "v1" "size" "v2" "count" }}
    - name: {{ $version }}
      served: true
      storage: {{ eq $version "v1" }}
      schema:
        openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: { {{- $field }}: {type: integer}}}}}
    {{- end }}
