# Prometheus alert rules for `nccl-skew collect --metrics`. List this file under `rule_files`.
groups:
  - name: nccl-skew
    rules:
      - alert: NcclSkewHang
        expr: nccl_skew_finding_size_seconds{cause="hang"}
        labels:
          severity: critical
        annotations:
          summary: "Job {{ $labels.nccl_job }} hangs: {{ $labels.id }}"

      - alert: NcclSkewLateRank
        expr: nccl_skew_finding_size_seconds{cause="arrival_jitter", kind=~"device|host"}
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} keeps job {{ $labels.nccl_job }} waiting, by {{ $value | humanizeDuration }}"

      - alert: NcclSkewSlowNetwork
        expr: nccl_skew_finding_size_seconds{cause="network_jitter"}
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The network adds {{ $value | humanizeDuration }} in job {{ $labels.nccl_job }}: {{ $labels.id }}"

      - alert: NcclSkewClockError
        expr: nccl_skew_finding_size_seconds{cause="clock_error"}
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "A clock is {{ $value | humanizeDuration }} off in job {{ $labels.nccl_job }}: {{ $labels.id }}"

      - alert: NcclSkewHighWait
        expr: sum without (cause) (rate(nccl_skew_wait_seconds_total[5m])) / nccl_skew_job_ranks > 0.2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The GPUs of job {{ $labels.nccl_job }} wait {{ $value | humanizePercentage }} of the time"

      - alert: NcclSkewTelemetryLost
        expr: increase(nccl_skew_lost_chunks_total[10m]) > 0 or increase(nccl_skew_dropped_records_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Part of a trace was lost in the last 10 minutes"

      - alert: NcclSkewCannotStore
        expr: increase(nccl_skew_dropped_clients_total{reason=~"disk|full"}[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "The collector turns jobs away: its disk fails, or it is out of file descriptors"

      - alert: NcclSkewAnalysisBehind
        expr: nccl_skew_analysis_lag_seconds > 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Live analysis of job {{ $labels.nccl_job }} is {{ $value | humanizeDuration }} behind"

      - alert: NcclSkewHostExcluded
        expr: nccl_skew_host_status{status="excluded"}
        labels:
          severity: warning
        annotations:
          summary: "A fault follows {{ $labels.host }}; `nccl-skew health` says which, and whether to drain it"

      - alert: NcclSkewHostWorsening
        expr: nccl_skew_host_worsening
        labels:
          severity: info
        annotations:
          summary: "A GPU of {{ $labels.host }} gets slower from job to job"

      # It needs no name of a scrape job: whatever has given this metric in the last day is a collector.
      - alert: NcclSkewCollectorSilent
        expr: count_over_time(nccl_skew_streams[1d]) unless nccl_skew_streams
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The collector at {{ $labels.instance }} does not answer, so no job is watched"
