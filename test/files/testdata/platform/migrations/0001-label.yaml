version: 1.1.0
up:
  - patch:
      apiVersion: v1
      kind: Service
      namespace: shop
      name: "{{ .Cluster.Name }}"
      merge: {metadata: {labels: {team: shop}}}
down: []
