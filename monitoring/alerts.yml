# Alert rules for Prometheus. `promtool test rules alerts.test.yml` tests them.
groups:
  - name: fusebox
    rules:
      - alert: BreakerOpen
        # A breaker whose probes keep failing is half-open between its waits.
        expr: sum without (state) (resilience4j_circuitbreaker_state{state=~"open|half_open"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Breaker {{ $labels.name }} has been open for 2 minutes.

      - alert: BreakerFlapping
        expr: changes(resilience4j_circuitbreaker_state{state="closed"}[15m]) >= 6
        labels: {severity: warning}
        annotations:
          summary: Breaker {{ $labels.name }} keeps opening and closing.

      - alert: BreakerLeftOverridden
        expr: resilience4j_circuitbreaker_state{state=~"forced_open|disabled"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Breaker {{ $labels.name }} has been {{ $labels.state }} for an hour.

      - alert: BulkheadRefusing
        expr: rate(fusebox_bulkhead_refused_calls_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Bulkhead {{ $labels.name }} keeps refusing calls.

      - alert: RouteServingFallbacks
        expr: >
          sum without (kind) (rate(fusebox_route_fallbacks_total[5m]))
          / sum without (kind) (rate(fusebox_route_responses_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of the answers of route {{ $labels.name }} are fallbacks.

      - alert: ConsumerStuck
        expr: fusebox_consumer_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Consumer {{ $labels.name }} is full of failing messages, or cannot reach its broker.

      - alert: MessagesDeadLettered
        expr: increase(fusebox_consumer_dead_lettered_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Consumer {{ $labels.name }} has dead-lettered messages.
