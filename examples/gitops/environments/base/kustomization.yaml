resources: [channel.yaml, namespace.yaml]
