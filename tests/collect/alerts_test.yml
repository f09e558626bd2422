rule_files: [../../monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: nccl_skew_finding_size_seconds{nccl_job="a", cause="arrival_jitter", kind="device", host="n1"}
        values: 0.04x20
      - series: nccl_skew_finding_size_seconds{nccl_job="a", cause="arrival_jitter", kind="moving"}
        values: 0.04x20
      - series: nccl_skew_wait_seconds_total{nccl_job="a", cause="arrival_jitter"}
        values: 0+90x20
      - series: nccl_skew_wait_seconds_total{nccl_job="a", cause="network_jitter"}
        values: 0+30x20
      - series: nccl_skew_job_ranks{nccl_job="a"}
        values: 8x20
    alert_rule_test:
      - {eval_time: 1m, alertname: NcclSkewLateRank, exp_alerts: []}
      - {eval_time: 20m, alertname: NcclSkewHang, exp_alerts: []}
      - eval_time: 3m
        alertname: NcclSkewLateRank
        exp_alerts:
          - exp_labels: {severity: warning, nccl_job: a, cause: arrival_jitter, kind: device, host: n1}
            exp_annotations: {summary: "n1 keeps job a waiting, by 40ms"}
      - eval_time: 20m
        alertname: NcclSkewHighWait
        exp_alerts:
          - exp_labels: {severity: warning, nccl_job: a}
            exp_annotations: {summary: "The GPUs of job a wait 25% of the time"}
  - interval: 1m
    input_series:
      - series: nccl_skew_streams{instance="head:7421"}
        values: 0x10 stale
      - series: nccl_skew_streams{instance="idle:7421"}
        values: 0x60
      - series: nccl_skew_host_status{host="n1", status="excluded"}
        values: 1x60
      - series: nccl_skew_host_status{host="n2", status="probation"}
        values: 1x60
    alert_rule_test:
      - {eval_time: 10m, alertname: NcclSkewCollectorSilent, exp_alerts: []}
      - eval_time: 50m
        alertname: NcclSkewCollectorSilent
        exp_alerts:
          - exp_labels: {severity: critical, instance: "head:7421"}
            exp_annotations: {summary: "The collector at head:7421 does not answer, so no job is watched"}
      - eval_time: 5m
        alertname: NcclSkewHostExcluded
        exp_alerts:
          - exp_labels: {severity: warning, host: n1, status: excluded}
            exp_annotations: {summary: "A fault follows n1; `nccl-skew health` says which, and whether to drain it"}
