name: site
version: 1.1.0
flux: {version: v2.9.4}
values:
  greeting: Hello
  owner: {team: shop}
samples:
  - labels: {env: prod}
    kubernetesVersion: v1.33.0
