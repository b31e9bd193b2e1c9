# It runs on a control plane node, so its request goes through DNS and the Service to a pod on another node.
# It first gives kube-proxy time to drop the pods that an upgrade has replaced.
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
spec:
  {{- include "pod" . | nindent 2 }}
  restartPolicy: Never
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane}
  containers:
    - name: visitor
      image: {{ quote .Values.image }}
      command: [sh, -c, 'sleep 3; for try in $(seq 60); do timeout 5 wget -qO- "http://$0" && exit; sleep 1; done; exit 1', {{ quote .Release.Name }}]
