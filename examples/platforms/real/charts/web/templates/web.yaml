apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .Release.Name }}
    spec:
      {{- include "pod" . | nindent 6 }}
      containers:
        - name: web
          image: {{ quote .Values.image }}
          command: [sh, -c, {{ quote .Values.command }}]
          env:
            - {name: GREETING, value: {{ quote .Values.greeting }}}
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 5
          # Each node needs a moment to stop sending requests to a pod that is being deleted.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources:
            limits: {memory: 32Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    app.kubernetes.io/name: {{ .Release.Name }}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .Release.Name }}
