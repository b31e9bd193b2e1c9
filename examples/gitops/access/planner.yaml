# The account of the job that plans pull requests. It can change nothing, and read no Secret.
apiVersion: v1
kind: ServiceAccount
metadata: {name: pull-requests, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: pull-requests-planner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway-planner}
subjects: [{kind: ServiceAccount, name: pull-requests, namespace: default}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: pull-requests-unpublished-planner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway-unpublished-planner}
subjects: [{kind: ServiceAccount, name: pull-requests, namespace: default}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: pull-requests-catalog-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slipway-catalog-reader}
subjects: [{kind: ServiceAccount, name: pull-requests, namespace: default}]
