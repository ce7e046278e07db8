# Prometheus alert rules. They expect the workers in the jobs dcar-rules and dcar-llm.
groups:
  - name: dcar
    rules:
      - alert: DcarNoRuleWorker
        expr: absent(up{job="dcar-rules"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No rule worker is up, so every call ends in review.onError.

      - alert: DcarNoLlmWorker
        expr: max(dcar_reviewers_alive) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No LLM worker is alive, so every escalation ends in review.onError.

      - alert: DcarRedisErrors
        expr: rate(dcar_redis_errors_total[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} keeps failing to use Redis."

      - alert: DcarQueueNearlyFull
        expr: max(dcar_queue_waiting) > 0.8 * max(dcar_queue_limit)
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The review queue is over 80% full. Add LLM workers or raise their concurrency.

      - alert: DcarModelErrors
        expr: >-
          sum by (provider) (rate(dcar_model_errors_total[5m]))
          > 0.1 * sum by (provider) (rate(dcar_model_requests_total[5m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 10% of requests to {{ $labels.provider }} fail.

      - alert: DcarFailedCalls
        expr: sum(rate(dcar_failures_total[5m])) > 0.05 * sum(rate(dcar_decisions_total[5m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of calls end in review.onError.

      - alert: DcarSlowRules
        expr: >-
          histogram_quantile(0.99,
          sum by (le) (rate(dcar_decision_seconds_bucket{layer="program"}[5m]))) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Calls that the rules allow wait over a second. Add rule workers.

      - alert: DcarConfigInvalid
        expr: dcar_config_valid == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps its old config. `dcar status` says why."

      - alert: DcarExporterBehind
        expr: max by (exporter) (dcar_audit_exporter_behind) > 10000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The audit exporter {{ $labels.exporter }} is over 10,000 events behind.

      - alert: DcarAuditEventsLost
        expr: max(delta(dcar_audit_lost_events[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Audit events were trimmed before an exporter wrote them.
