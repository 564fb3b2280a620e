# Prometheus alert rules for threadmend. List this file under `rule_files`, and scrape /metrics
# with the read token as a job named `threadmend`. The thresholds suit the default settings.
groups:
  - name: threadmend
    rules:
      - alert: ThreadmendDown
        expr: up{job="threadmend"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "threadmend at {{ $labels.instance }} cannot be scraped"
          description: Check that it runs, and that Prometheus has its read token.

      # A counter first appears with the value 1, which `increase` does not see as a rise.
      # So the `unless` lines catch the first error.
      - alert: ThreadmendStorageErrors
        expr: |
          increase(threadmend_sync_failures_total{reason="storage"}[15m]) > 0
          or (threadmend_sync_failures_total{reason="storage"}
              unless threadmend_sync_failures_total offset 15m)
          or increase(threadmend_call_errors_total{code="internal"}[15m]) > 0
          or (threadmend_call_errors_total{code="internal"}
              unless threadmend_call_errors_total offset 15m)
        labels:
          severity: critical
        annotations:
          summary: "A storage or internal error in {{ or $labels.method $labels.account }}"
          description: Look for a full disk or a damaged transcript in the log, and run `threadmend doctor`.

      # The wait lets the daemon's own retries deal with a short outage of the platform.
      - alert: ThreadmendThreadsFailing
        expr: threadmend_failing_threads > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} threads of {{ $labels.account }} cannot be read"
          description: "`threadmend status` gives each thread's reason and its cure."

      # A mention also counts while the bot is still answering it.
      - alert: ThreadmendMentionsMissed
        expr: threadmend_missed_mentions > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} mentions on {{ $labels.account }} have no answer"
          description: Check that the bot runs and commits its turns. `threadmend call threads.missed` lists them.

      - alert: ThreadmendAuditsLagging
        expr: threadmend_lagging_audits > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} threads of {{ $labels.account }} are overdue for an audit"
          description: >-
            Edits and deletions of older messages go unnoticed. Raise audit_interval or
            requests_per_minute, or lower follow_for.

      # A quiet thread is polled only every four hours, and less often where there are thousands.
      - alert: ThreadmendThreadsStale
        expr: threadmend_stalest_thread_seconds > 24 * 3600
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "A thread of {{ $labels.account }} has not been checked for {{ $value | humanizeDuration }}"
          description: >-
            A missed mention there would not be listed. If `threadmend status` shows no failure,
            raise requests_per_minute or lower follow_for.

      # Background work takes at most half of a quota, so the rest of this is the bot's calls.
      - alert: ThreadmendQuotaNearlySpent
        expr: |
          sum without (by) (avg_over_time(threadmend_quota_used[10m])) / threadmend_quota_limit > 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.account }} uses {{ $value | humanizePercentage }} of its quota for {{ $labels.quota }}"
          description: Turns will soon wait, or lack context. Raise requests_per_minute if the platform allows more.
