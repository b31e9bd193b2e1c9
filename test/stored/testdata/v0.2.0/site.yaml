apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: at-the-edge, namespace: shop}
spec:
  existing: {agent: {apiServer: "10.0.0.10:6443"}}
  site:
    mirror: registry.site.example:5000/mirror
    imagesOnly: true
    plainHTTP: true
    ca: PEM
    proxy: http://proxy.site.example:3128
    noProxy: [10.0.0.0/8, .site.example]
  deletionPolicy: Protect
---
apiVersion: slipway.dev/v1alpha1
kind: Channel
metadata: {name: plants, namespace: shop}
spec:
  platform: {name: base, version: 1.0.0}
  site: {mirror: registry.site.example/mirror}
status:
  current:
    name: 3f2a1b9c07
    versions:
      platform: {name: base, version: 1.0.0}
      values: {slipway.dev/site: {mirror: registry.site.example/mirror}}
