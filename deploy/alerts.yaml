# Prometheus alert rules for servers that are scraped as the job `planchain`.
groups:
  - name: planchain
    rules:
      - alert: PlanchainDown
        expr: up{job="planchain"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A Planchain server cannot be scraped, or cannot read its store. Agents that reach no replica are denied every call.
      - alert: PlanchainFailing
        expr: >-
          sum by (job) (rate(planchain_request_seconds_count{status=~"5.."}[5m]))
          / sum by (job) (rate(planchain_request_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 1% of requests fail. The server's log says why.
      - alert: PlanchainSlowDecisions
        expr: >-
          histogram_quantile(0.99, sum by (job, le) (rate(planchain_request_seconds_bucket{route="submit"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One decision in a hundred takes more than a quarter of a second.
      - alert: PlanchainQuestionUnanswered
        expr: max by (job) (planchain_oldest_question_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: A question has waited for more than 15 minutes. Run planchain pending.
      - alert: PlanchainQuestionsPilingUp
        expr: max by (job) (planchain_questions_waiting) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 50 questions wait for a person.
      - alert: PlanchainSharedLimitNearlyUsed
        expr: max by (job, owner, limit, of) (planchain_shared_limit_used / planchain_shared_limit_max) > 0.9
        labels: {severity: warning}
        annotations:
          summary: A shared limit is more than 90% used.
      - alert: PlanchainManyDenials
        expr: >-
          sum by (job) (rate(planchain_records_total{kind="action", verdict="deny"}[10m]))
          / sum by (job) (rate(planchain_records_total{kind="action"}[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of calls are denied. Run planchain log --verdict deny --since 30m.
      - alert: PlanchainObservedDenials
        expr: sum by (job, code) (increase(planchain_observed_denials_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: A call ran that its plan would have stopped, because its run only observes.
      - alert: PlanchainWebhooksFailing
        expr: sum by (job) (increase(planchain_webhooks_total{result!="delivered"}[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Questions are not being announced, because the webhook keeps failing.
