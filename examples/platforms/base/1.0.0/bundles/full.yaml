# For clusters that come with no network.
releases:
  - name: cilium
    source: cilium
    chart: cilium
    version: 1.19.x
    namespace: cilium
    privileged: true
    bootstrap: true
    timeout: 10m
    values:
      # Kubernetes gives each node its range of the cluster's pod CIDR.
      ipam: {mode: kubernetes}
      operator: {replicas: 1}
      # With Hubble on, the chart makes new certificates whenever it cannot find its old ones.
      hubble: {enabled: false}
  {{- include "base.releases" (dict "Values" .Values "after" (list "cilium")) | nindent 2 }}
