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
