namespace: prod
resources: [../base, clusters.yaml]
patches: [{path: channel.yaml}]
