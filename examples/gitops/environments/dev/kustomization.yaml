namespace: dev
resources: [../base, clusters.yaml]
patches: [{path: channel.yaml}]
