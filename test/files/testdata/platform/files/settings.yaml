apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop, labels: {team: shop}}
data:
  region: north
  note: |
    Grüße
