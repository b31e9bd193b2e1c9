# A bundle is a Go template. Each step starts when those under its dependsOn are ready.
# A new cluster of Cluster API also needs a release of its pod network here, with "bootstrap: true".
objects:
  - name: policies
    namespace: hello
    kustomization: files/policies

releases:
  - name: hello
    chart: hello # under charts/
    namespace: hello
    dependsOn: [policies]
    values:
      greeting: {{ quote .Values.greeting }}
      cluster: {{ quote .Cluster.Name }}

  # - name: cert-manager
  #   chart: cert-manager
  #   source: jetstack
  #   version: 1.x
  #   namespace: cert-manager
  #   values: {crds: {enabled: true}}
