# Prometheus alert rules. docs/monitoring.md says what to do about each.
groups:
  - name: casework
    rules:
      - alert: CaseworkGone
        expr: absent(casework_up)
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No instance is being scraped"}
      - alert: CaseworkDatabaseDown
        expr: casework_up{part="database"} == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot reach PostgreSQL"}
      - alert: CaseworkBrokerDown
        expr: casework_up{part=~"publishing|consuming"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} is not {{ $labels.part }}"}
      - alert: CaseworkErrors
        expr: sum(rate(casework_http_requests_total{status=~"500|503"}[5m])) / sum(rate(casework_http_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations: {summary: "More than 5% of the requests fail"}
      - alert: CaseworkShedding
        expr: rate(casework_shed_requests_total[5m]) > 0.1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} turns requests away"}
      - alert: CaseworkCommitsSlow
        expr: rate(casework_commit_seconds_sum[5m]) / rate(casework_commit_seconds_count[5m]) > 0.1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Commits take {{ $value | humanizeDuration }}"}
      - alert: CaseworkPoolExhausted
        expr: rate(casework_database_pool_wait_seconds_sum[5m]) / rate(casework_database_pool_wait_seconds_count[5m]) > 0.1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Reads wait {{ $value | humanizeDuration }} for a connection"}
      - alert: CaseworkPeerFailing
        expr: sum by (peer) (rate(casework_peer_calls_total{outcome=~"failed|timeout"}[5m])) / sum by (peer) (rate(casework_peer_calls_total[5m])) > 0.1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "More than 10% of the calls to {{ $labels.peer }} fail"}
      - alert: CaseworkPeerBreakerOpen
        expr: max by (peer) (casework_peer_breaker_open) == 1
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Calls to {{ $labels.peer }} are cut off"}
      - alert: CaseworkPeerSaturated
        expr: sum by (peer) (rate(casework_peer_calls_total{outcome="bulkhead_full"}[5m])) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "There is no room for more calls to {{ $labels.peer }}"}
      - alert: CaseworkOutboxOld
        expr: max(casework_outbox_oldest_seconds) > 120
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A message has waited {{ $value | humanizeDuration }} to be sent"}
      - alert: CaseworkOutboxParked
        expr: max(casework_outbox_parked_messages) > 0
        for: 1m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} messages are parked in the outbox"}
      - alert: CaseworkWebhookBehind
        expr: max by (webhook) (casework_webhook_oldest_seconds) > 900
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "A fact has waited {{ $value | humanizeDuration }} for the webhook {{ $labels.webhook }}"}
      - alert: CaseworkInboxBehind
        expr: max(casework_inbox_waiting_messages) > 1000
        for: 10m
        labels: {severity: page}
        annotations: {summary: "{{ $value }} messages wait in the inbox queue"}
      - alert: CaseworkMessagesUnreadable
        expr: max(casework_inbox_dead_messages) > 0
        for: 1m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} messages that casework cannot read wait in the broker"}
      - alert: CaseworkMessagesUnused
        expr: sum by (status) (increase(casework_inbox_messages_total{status=~"rejected|parked|expired"}[15m])) > 0
        for: 1m
        labels: {severity: ticket}
        annotations: {summary: "Inbound messages are {{ $labels.status }}"}
      - alert: CaseworkTimersLate
        expr: max(casework_timer_overdue_seconds) > 60
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A timer is {{ $value | humanizeDuration }} late"}
      - alert: CaseworkJobOld
        expr: max(casework_job_oldest_seconds) > 3600
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "A job has not ended after {{ $value | humanizeDuration }}"}
      - alert: CaseworkCasesNeedAttention
        expr: max by (type) (casework_cases_needing_attention) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} {{ $labels.type }} cases need attention"}
