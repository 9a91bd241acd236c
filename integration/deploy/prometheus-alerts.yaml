# Alert rules for Prometheus. MillraceDown expects the scrape job to be named millrace.
groups:
  - name: millrace
    rules:
      - alert: MillraceDown
        expr: up{job="millrace"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Millrace at {{ $labels.instance }} is not responding. Check its log."

      - alert: MillraceFailed
        expr: millrace_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "Stream {{ $labels.stream }} has stopped. millrace status shows why."

      - alert: MillraceNotDelivering
        expr: millrace_ready == 0 unless millrace_failed == 1 unless millrace_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} cannot reach its source or a sink. millrace status shows which."

      - alert: MillracePaused
        expr: millrace_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} has been paused for an hour. Run millrace resume before its binlog expires."

      - alert: MillraceReloadFailed
        expr: millrace_reload_failed == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Millrace rejected its new configuration, and would fail to start with it. millrace status shows why."

      - alert: MillraceLagging
        expr: millrace_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} of {{ $labels.stream }} is {{ $value | humanizeDuration }} behind. The status page marks the bottleneck."

      - alert: MillraceBinlogExpiring
        expr: millrace_binlog_headroom_seconds <= millrace_binlog_retention_seconds / 4
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The source may purge binlog that {{ $labels.stream }} needs in {{ $value | humanizeDuration }}. Raise its retention now."

      - alert: MillraceFallbackFilling
        expr: millrace_fallback_bytes / (millrace_fallback_max_bytes > 0) > 0.75
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The fallback of {{ $labels.stream }} is {{ $value | humanizePercentage }} full. Bring Kafka back or raise fallback.max_size."

      - alert: MillraceMissedRecords
        expr: increase(millrace_missed_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} of {{ $labels.stream }} has missed records. They are in the missed directory of the stream state."

      - alert: MillraceUnseenXACommit
        expr: increase(millrace_unseen_xa_commits_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} lacks the rows of an XA transaction prepared before its start. Take a new snapshot of the affected tables."

      - alert: MillraceTopicDiffers
        expr: millrace_verify_tables{verdict="different"} > 0
        labels: {severity: warning}
        annotations:
          summary: "The last scheduled verification of {{ $labels.stream }} found topics that differ from their tables. millrace status names them."
