apiVersion: slipway.dev/v1alpha1
kind: Channel
metadata: {name: staging}
spec:
  platform: {name: shop, version: 1.0.0}
  kubernetesVersion: v1.34.3
  template: {name: local-hosted, version: 1.0.0}
  strategy:
    stages:
      - {name: canary, selector: {matchLabels: {ring: canary}}, soak: 10s}
      - {name: rest, soak: 5s}
    checks:
      - name: smoke
        job: {name: smoke}
      - name: errors
        prometheus:
          secretRef: {name: prometheus}
          query: rate(shop_errors_total{cluster="${cluster}"}[${elapsed}]) / rate(shop_requests_total{cluster="${cluster}"}[${elapsed}])
          max: 0.01
    notify: [{webhook: {secretRef: {name: chat}}}]
