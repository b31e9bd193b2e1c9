releases:
  # Nodes are NotReady until this has configured the CNI plugins, so it goes in first.
  - name: network
    chart: real-network
    namespace: network
    privileged: true
    bootstrap: true
    values:
      podCIDR: {{ first .Cluster.PodCIDRs }}

  # Its image is private: the record must list a pull secret for registry.sandbox.invalid.
  - name: storefront
    chart: real-web
    namespace: shop
    dependsOn: [network]
    test: {enable: true}
    values:
      greeting: {{ quote .Values.greeting }}
      imagePullSecrets: {{ toJson .Cluster.ImagePullSecrets }}
