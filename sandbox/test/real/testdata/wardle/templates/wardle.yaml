apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .Release.Name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ .Release.Name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}]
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
      serviceAccountName: {{ .Release.Name }}
      terminationGracePeriodSeconds: 1
      initContainers:
        - {name: shell, image: "public.sandbox.invalid/busybox:1", command: [cp, /bin/busybox, /shell/], volumeMounts: [{name: shell, mountPath: /shell}]}
      containers:
        - name: server
          image: example.com/sample-apiserver:1
          command:
            - /shell/busybox
            - sh
            - -c
            # The cluster does not serve the API that the disabled plugin would wait for.
            - >-
              /shell/busybox sleep {{ .Values.delay }};
              exec sample-apiserver --etcd-servers=http://127.0.0.1:2379 --secure-port=8443 --cert-dir=/shell
              --disable-admission-plugins=MutatingAdmissionPolicy
          volumeMounts: [{name: shell, mountPath: /shell}]
        - name: etcd
          image: registry.k8s.io/etcd:3.6.5-0
          args: [--data-dir=/data]
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: shell, emptyDir: {}}
        - {name: data, hostPath: {path: /var/lib/wardle}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {app: {{ .Release.Name }}}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1alpha1.wardle.example.com}
spec:
  group: wardle.example.com
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 15
  insecureSkipTLSVerify: true
  service: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
