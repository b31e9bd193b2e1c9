namespace: staging
resources: [../base, clusters.yaml]
patches: [{path: channel.yaml}]
