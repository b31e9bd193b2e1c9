groups:
  - name: slipway
    rules:
      # The reason is dropped, so that a cluster that goes from Degraded to Failed keeps one alert.
      - alert: SlipwayClusterDown
        expr: max by (record) (slipway_cluster_not_ready{reason=~"Degraded|Failed|Unreachable"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.record }} has a workload that is down, runs that fail, or an API that does not answer."
          description: '"slipway status" gives the cause, and "slipway history" what changed.'
      - alert: SlipwayClusterInvalid
        expr: max by (record) (slipway_cluster_not_ready{reason="Invalid"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.record }} gets no changes until its input is corrected."
      # A run waits up to three hours for machines before it fails.
      - alert: SlipwayClusterStuck
        expr: max by (record) (slipway_cluster_not_ready{reason=~"Progressing|Deleting"})
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.record }} has been changing for two hours."
      - alert: SlipwayHoldForgotten
        expr: max by (record, step) (slipway_hold)
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "Step {{ $labels.step }} of cluster {{ $labels.record }} has been on hold for a day."
      - alert: SlipwayRancherClusterGone
        expr: max by (record) (slipway_rancher_cluster_gone)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.record }} was deleted in Rancher, but its record and perhaps its machines are still there."
      - alert: SlipwayRolloutStopped
        expr: slipway_rollout_phase{phase=~"Blocked|Halted|RolledBack"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Rollout {{ $labels.rollout }} is {{ $labels.phase }}."
      - alert: SlipwayChannelStopped
        expr: slipway_channel_phase{phase=~"Aborted|Blocked|Halted|RolledBack"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Channel {{ $labels.channel }} is {{ $labels.phase }}."
      - alert: SlipwayOperatorAbsent
        expr: absent(slipway_replicas > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Slipway operator is at work, so no cluster is watched and the other alerts cannot fire.
