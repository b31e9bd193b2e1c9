# Slipway's operator has rights to Cluster API's own groups, and gathers those to other groups from roles with this label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-sandbox-provider
  labels: {slipway.dev/aggregate-to-operator: "true"}
rules:
  - apiGroups: [infrastructure.sandbox.slipway.dev]
    resources: ["*"]
    verbs: [get, list, watch, create, patch, delete]
