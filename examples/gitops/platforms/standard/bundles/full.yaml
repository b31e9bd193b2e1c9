objects:
  - name: policies
    namespace: web
    kustomization: files/policies

releases:
  - name: network
    chart: network
    namespace: network
    privileged: true
    bootstrap: true
    values:
      podCIDRs: {{ toJson .Cluster.PodCIDRs }}

  - name: web
    chart: web
    namespace: web
    dependsOn: [network, policies]
    values:
      image: example.com/web:1.0
      replicas: {{ .Values.replicas }}
