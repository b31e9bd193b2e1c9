rule_files: [../../../../charts/slipway/monitoring/alerts.yaml]
tests:
  - name: an outage keeps one alert while its reason changes, and a short one has none
    interval: 1m
    input_series:
      - {series: 'slipway_cluster_not_ready{record="team/shop", reason="Degraded"}', values: 1 1 1 1 stale}
      - {series: 'slipway_cluster_not_ready{record="team/shop", reason="Failed"}', values: _ _ _ _ 1 1 1 1 stale}
      - {series: 'slipway_cluster_not_ready{record="team/blip", reason="Unreachable"}', values: 1 1 stale _ 1 1 1 stale}
      - {series: 'slipway_cluster_not_ready{record="team/new", reason="Progressing"}', values: 1+0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: SlipwayClusterDown}
      - eval_time: 6m
        alertname: SlipwayClusterDown
        exp_alerts:
          - exp_labels: {record: team/shop, severity: critical}
            exp_annotations:
              summary: Cluster team/shop has a workload that is down, runs that fail, or an API that does not answer.
              description: '"slipway status" gives the cause, and "slipway history" what changed.'
      - {eval_time: 9m, alertname: SlipwayClusterDown}
  - name: slow trouble warns only once it has lasted
    interval: 1m
    input_series:
      - {series: 'slipway_cluster_not_ready{record="team/typo", reason="Invalid"}', values: 1+0x1500}
      - {series: 'slipway_cluster_not_ready{record="team/slow", reason="Progressing"}', values: 1+0x1500}
      - {series: 'slipway_hold{record="team/shop", step="ingress"}', values: 1+0x1500}
      - {series: 'slipway_rollout_phase{rollout="up", phase="Halted"}', values: 1+0x1500}
      - {series: 'slipway_rollout_phase{rollout="fine", phase="Soaking"}', values: 1+0x1500}
    alert_rule_test:
      - {eval_time: 14m, alertname: SlipwayClusterInvalid}
      - eval_time: 16m
        alertname: SlipwayClusterInvalid
        exp_alerts:
          - exp_labels: {record: team/typo, severity: warning}
            exp_annotations: {summary: Cluster team/typo gets no changes until its input is corrected.}
      - {eval_time: 119m, alertname: SlipwayClusterStuck}
      - eval_time: 121m
        alertname: SlipwayClusterStuck
        exp_alerts:
          - exp_labels: {record: team/slow, severity: warning}
            exp_annotations: {summary: Cluster team/slow has been changing for two hours.}
      - {eval_time: 23h, alertname: SlipwayHoldForgotten}
      - eval_time: 25h
        alertname: SlipwayHoldForgotten
        exp_alerts:
          - exp_labels: {record: team/shop, step: ingress, severity: warning}
            exp_annotations: {summary: Step ingress of cluster team/shop has been on hold for a day.}
      - eval_time: 6m
        alertname: SlipwayRolloutStopped
        exp_alerts:
          - exp_labels: {rollout: up, phase: Halted, severity: warning}
            exp_annotations: {summary: Rollout up is Halted.}
  - name: a channel alerts while it stays put
    interval: 1m
    input_series:
      - {series: 'slipway_channel_phase{channel="prod", phase="RolledBack"}', values: 1+0x9}
      - {series: 'slipway_channel_phase{channel="edge", phase="Waiting"}', values: 1+0x9}
    alert_rule_test:
      - eval_time: 6m
        alertname: SlipwayChannelStopped
        exp_alerts:
          - exp_labels: {channel: prod, phase: RolledBack, severity: warning}
            exp_annotations: {summary: Channel prod is RolledBack.}
  - name: a replica that never joins its shard is no operator
    interval: 1m
    input_series:
      - {series: 'slipway_replicas{pod="a"}', values: 1+0x9 stale}
      - {series: 'slipway_replicas{pod="b"}', values: 0+0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: SlipwayOperatorAbsent}
      - eval_time: 16m
        alertname: SlipwayOperatorAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No Slipway operator is at work, so no cluster is watched and the other alerts cannot fire."}
  - name: a record outlasts its cluster in Rancher, and not only while its machines are deleted
    interval: 1m
    input_series:
      - {series: 'slipway_rancher_cluster_gone{record="team/left"}', values: 1+0x40}
      - {series: 'slipway_rancher_cluster_gone{record="team/slow"}', values: 1+0x20 stale}
    alert_rule_test:
      - eval_time: 31m
        alertname: SlipwayRancherClusterGone
        exp_alerts:
          - exp_labels: {record: team/left, severity: warning}
            exp_annotations: {summary: "Cluster team/left was deleted in Rancher, but its record and perhaps its machines are still there."}
