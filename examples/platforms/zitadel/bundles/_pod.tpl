{{/* ZITADEL's configuration file. The system user signs its tokens with the private half of the key. */}}
{{- define "zitadel.config" -}}
ExternalDomain: {{ quote .Values.domain }}
ExternalPort: 443
ExternalSecure: true
TLS: {Enabled: false}
Database:
  postgres:
    Host: {{ quote .Values.database.host }}
    Port: {{ .Values.database.port }}
    Database: {{ quote .Values.database.name }}
    User: {SSL: {Mode: {{ quote .Values.database.sslMode }}}}
    Admin: {SSL: {Mode: {{ quote .Values.database.sslMode }}}}
SystemAPIUsers:
  - system:
      KeyData: {{ publicKey "system-key" | b64enc | quote }}
{{- end }}

{{/* The pod of both Jobs and of the Deployment. It takes root, and args for the zitadel program. */}}
{{- define "zitadel.pod" -}}
imagePullSecrets:
  {{- range .root.Cluster.ImagePullSecrets }}
  - name: {{ quote . }}
  {{- end }}
volumes:
  - name: config
    configMap: {name: zitadel}
containers:
  - name: zitadel
    image: {{ quote .root.Values.image }}
    args: {{ concat .args (list "--config" "/config/config.yaml") | toJson }}
    volumeMounts:
      - {name: config, mountPath: /config, readOnly: true}
    envFrom:
      - secretRef: {name: zitadel-database}
    env:
      - name: ZITADEL_MASTERKEY
        valueFrom:
          secretKeyRef: {name: zitadel-master-key, key: value}
    {{- if eq (first .args) "start" }}
    ports:
      - {name: http, containerPort: 8080}
    readinessProbe:
      httpGet: {path: /debug/ready, port: http}
    {{- end }}
{{- end }}
