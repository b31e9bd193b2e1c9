secrets:
  # ZITADEL encrypts its data with this, so it must never change.
  - {name: master-key, namespace: zitadel, secretName: zitadel-master-key, length: 32}
  - {name: system-key, namespace: zitadel, secretName: zitadel-system-key, type: rsa, bits: 2048}

# A Job runs again when its spec changes, so a new image runs both before the Deployment moves.
jobs:
  - name: init
    namespace: zitadel
    dependsOn: [config, master-key]
    spec:
      backoffLimit: 3
      template:
        spec:
          {{- include "zitadel.pod" (dict "root" . "args" (list "init")) | nindent 10 }}
  - name: setup
    namespace: zitadel
    dependsOn: [init]
    timeout: 15m
    spec:
      backoffLimit: 3
      template:
        spec:
          {{- include "zitadel.pod" (dict "root" . "args" (list "setup" "--masterkeyFromEnv")) | nindent 10 }}

objects:
  - name: config
    namespace: zitadel
    dependsOn: [system-key]
    manifests:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: zitadel}
        data:
          config.yaml: |
            {{- include "zitadel.config" . | nindent 12 }}
      - apiVersion: v1
        kind: Secret
        metadata: {name: zitadel-database}
        data:
          {{- range list "USER" "ADMIN" }}
          ZITADEL_DATABASE_POSTGRES_{{ . }}_USERNAME: {{ b64enc $.Values.database.username | quote }}
          ZITADEL_DATABASE_POSTGRES_{{ . }}_PASSWORD: {{ b64enc $.Values.database.password | quote }}
          {{- end }}

  - name: server
    namespace: zitadel
    dependsOn: [setup]
    manifests:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: zitadel}
        spec:
          replicas: {{ .Values.replicas }}
          selector:
            matchLabels: {app.kubernetes.io/name: zitadel}
          template:
            metadata:
              labels: {app.kubernetes.io/name: zitadel}
              annotations:
                # Pods read these only at their start. The master key salts the sum, so that it gives no password away.
                checksum/config: {{ list (include "zitadel.config" .) .Values.database (secretValue "master-key") | toJson | sha256sum | quote }}
            spec:
              {{- include "zitadel.pod" (dict "root" . "args" (list "start" "--masterkeyFromEnv")) | nindent 14 }}
      - apiVersion: v1
        kind: Service
        metadata: {name: zitadel}
        spec:
          selector: {app.kubernetes.io/name: zitadel}
          ports:
            - {name: http, port: 8080, targetPort: http, appProtocol: kubernetes.io/h2c}
