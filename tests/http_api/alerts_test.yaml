# For `promtool test rules`. Each alert is quiet while all is well, and fires later.
rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="planchain", instance="a"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: PlanchainDown, eval_time: 10m, exp_alerts: []}
      - alertname: PlanchainDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: planchain, instance: a, severity: critical}
            exp_annotations:
              summary: A Planchain server cannot be scraped, or cannot read its store. Agents that reach no replica are denied every call.
  - interval: 1m
    input_series:
      - {series: 'planchain_request_seconds_count{job="planchain", status="200"}', values: 0+100x40}
      - {series: 'planchain_request_seconds_count{job="planchain", status="503"}', values: 0x10 0+10x30}
    alert_rule_test:
      - {alertname: PlanchainFailing, eval_time: 10m, exp_alerts: []}
      - alertname: PlanchainFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: planchain, severity: critical}
            exp_annotations:
              summary: More than 1% of requests fail. The server's log says why.
  - interval: 1m
    input_series:
      - {series: 'planchain_request_seconds_bucket{job="planchain", route="submit", le="0.25"}', values: 0+100x10 1050+50x29}
      - {series: 'planchain_request_seconds_bucket{job="planchain", route="submit", le="1.0"}', values: 0+100x40}
      - {series: 'planchain_request_seconds_bucket{job="planchain", route="submit", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: PlanchainSlowDecisions, eval_time: 10m, exp_alerts: []}
      - alertname: PlanchainSlowDecisions
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: planchain, severity: warning}
            exp_annotations:
              summary: One decision in a hundred takes more than a quarter of a second.
  - interval: 1m
    input_series:
      - {series: 'planchain_oldest_question_seconds{job="planchain"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: PlanchainQuestionUnanswered, eval_time: 10m, exp_alerts: []}
      - alertname: PlanchainQuestionUnanswered
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: planchain, severity: warning}
            exp_annotations:
              summary: A question has waited for more than 15 minutes. Run planchain pending.
  - interval: 1m
    input_series:
      - {series: 'planchain_questions_waiting{job="planchain"}', values: 3x10 60x30}
    alert_rule_test:
      - {alertname: PlanchainQuestionsPilingUp, eval_time: 10m, exp_alerts: []}
      - alertname: PlanchainQuestionsPilingUp
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: planchain, severity: warning}
            exp_annotations:
              summary: More than 50 questions wait for a person.
  - interval: 1m
    input_series:
      - {series: 'planchain_shared_limit_used{job="planchain", owner="o", limit="daily", of="calls"}', values: 0+3x40}
      - {series: 'planchain_shared_limit_max{job="planchain", owner="o", limit="daily", of="calls"}', values: 90x40}
    alert_rule_test:
      - {alertname: PlanchainSharedLimitNearlyUsed, eval_time: 10m, exp_alerts: []}
      - alertname: PlanchainSharedLimitNearlyUsed
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: planchain, owner: o, limit: daily, of: calls, severity: warning}
            exp_annotations:
              summary: A shared limit is more than 90% used.
  - interval: 1m
    input_series:
      - {series: 'planchain_records_total{job="planchain", kind="action", verdict="allow"}', values: 0+10x40}
      - {series: 'planchain_records_total{job="planchain", kind="action", verdict="deny"}', values: 0+1x10 20+10x29}
    alert_rule_test:
      - {alertname: PlanchainManyDenials, eval_time: 10m, exp_alerts: []}
      - alertname: PlanchainManyDenials
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: planchain, severity: warning}
            exp_annotations:
              summary: More than a quarter of calls are denied. Run planchain log --verdict deny --since 30m.
  - interval: 1m
    input_series:
      - {series: 'planchain_observed_denials_total{job="planchain", code="denied"}', values: 0x10 1x30}
    alert_rule_test:
      - {alertname: PlanchainObservedDenials, eval_time: 10m, exp_alerts: []}
      - alertname: PlanchainObservedDenials
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: planchain, code: denied, severity: info}
            exp_annotations:
              summary: A call ran that its plan would have stopped, because its run only observes.
  - interval: 1m
    input_series:
      - {series: 'planchain_webhooks_total{job="planchain", result="failed"}', values: 0x10 1+1x29}
      - {series: 'planchain_webhooks_total{job="planchain", result="delivered"}', values: 0+9x40}
    alert_rule_test:
      - {alertname: PlanchainWebhooksFailing, eval_time: 10m, exp_alerts: []}
      - alertname: PlanchainWebhooksFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: planchain, severity: warning}
            exp_annotations:
              summary: Questions are not being announced, because the webhook keeps failing.
