# For promtool test rules. Each alert fires for its failing stream and for no other.
rule_files: [prometheus-alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="millrace", instance="well"}', values: 1x10}
      - {series: 'up{job="millrace", instance="gone"}', values: 0x10}
      - {series: 'millrace_ready{stream="well"}', values: 1x10}
      - {series: 'millrace_ready{stream="blip"}', values: 1x8 0 0}
      - {series: 'millrace_ready{stream="away"}', values: 0x10}
      - {series: 'millrace_ready{stream="broken"}', values: 0x10}
      - {series: 'millrace_failed{stream="away"}', values: 0x10}
      - {series: 'millrace_failed{stream="broken"}', values: 1x10}
      - {series: 'millrace_ready{stream="resting"}', values: 0x10}
      - {series: 'millrace_paused{stream="resting"}', values: 1x70}
      - {series: 'millrace_reload_failed{instance="well"}', values: 0x10}
      - {series: 'millrace_reload_failed{instance="mistyped"}', values: 1x10}
      - {series: 'millrace_lag_seconds{stream="well"}', values: 2x10}
      - {series: 'millrace_lag_seconds{stream="away"}', values: 300+60x10}
      - {series: 'millrace_binlog_retention_seconds{stream="well"}', values: 3600x10}
      - {series: 'millrace_binlog_headroom_seconds{stream="well"}', values: 3598x10}
      - {series: 'millrace_binlog_retention_seconds{stream="away"}', values: 3600x10}
      - {series: 'millrace_binlog_headroom_seconds{stream="away"}', values: 1000-60x10}
      - {series: 'millrace_binlog_retention_seconds{stream="keeps-none"}', values: 0x10}
      - {series: 'millrace_binlog_headroom_seconds{stream="keeps-none"}', values: 0x10}
      - {series: 'millrace_fallback_max_bytes{stream="well"}', values: 0x10}
      - {series: 'millrace_fallback_bytes{stream="well"}', values: 10x10}
      - {series: 'millrace_fallback_max_bytes{stream="away"}', values: 100x10}
      - {series: 'millrace_fallback_bytes{stream="away"}', values: 0+10x10}
      - {series: 'millrace_missed_total{stream="well"}', values: 3x10}
      - {series: 'millrace_missed_total{stream="lossy"}', values: 0x5 1x4}
      - {series: 'millrace_unseen_xa_commits_total{stream="well"}', values: 0x10}
      - {series: 'millrace_unseen_xa_commits_total{stream="lossy"}', values: 0x5 1x4}
      - {series: 'millrace_verify_tables{stream="well", verdict="equal"}', values: 2x10}
      - {series: 'millrace_verify_tables{stream="well", verdict="different"}', values: 0x10}
      - {series: 'millrace_verify_tables{stream="lossy", verdict="different"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, stream, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MillraceDown", instance="gone"}', value: 1}
          - {labels: '{alertname="MillraceFailed", stream="broken"}', value: 1}
          - {labels: '{alertname="MillraceNotDelivering", stream="away"}', value: 1}
          - {labels: '{alertname="MillraceReloadFailed", instance="mistyped"}', value: 1}
          - {labels: '{alertname="MillraceLagging", stream="away"}', value: 1}
          - {labels: '{alertname="MillraceBinlogExpiring", stream="away"}', value: 1}
          - {labels: '{alertname="MillraceBinlogExpiring", stream="keeps-none"}', value: 1}
          - {labels: '{alertname="MillraceFallbackFilling", stream="away"}', value: 1}
          - {labels: '{alertname="MillraceMissedRecords", stream="lossy"}', value: 1}
          - {labels: '{alertname="MillraceUnseenXACommit", stream="lossy"}', value: 1}
          - {labels: '{alertname="MillraceTopicDiffers", stream="lossy"}', value: 1}
      - expr: count by (alertname, stream) (ALERTS{alertstate="firing", stream="resting"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="MillracePaused", stream="resting"}', value: 1}
