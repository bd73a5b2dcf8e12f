rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a breaker that stays open alerts, and one that recovers does not
    interval: 1m
    input_series:
      - {series: 'resilience4j_circuitbreaker_state{name="down",state="open"}', values: 1 0 1 1}
      - {series: 'resilience4j_circuitbreaker_state{name="down",state="half_open"}', values: 0 1 0 0}
      - {series: 'resilience4j_circuitbreaker_state{name="blip",state="open"}', values: 0 1 0 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: BreakerOpen}
      - eval_time: 3m
        alertname: BreakerOpen
        exp_alerts:
          - exp_labels: {name: down, severity: critical}
            exp_annotations: {summary: Breaker down has been open for 2 minutes.}

  - name: flapping, and an override that was forgotten
    interval: 1m
    input_series:
      - {series: 'resilience4j_circuitbreaker_state{name="a",state="closed"}', values: 1 0 1 0 1 0 1 1x60}
      - {series: 'resilience4j_circuitbreaker_state{name="b",state="disabled"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 5m, alertname: BreakerFlapping}
      - eval_time: 6m
        alertname: BreakerFlapping
        exp_alerts:
          - exp_labels: {name: a, state: closed, severity: warning}
            exp_annotations: {summary: Breaker a keeps opening and closing.}
      - {eval_time: 59m, alertname: BreakerLeftOverridden}
      - eval_time: 61m
        alertname: BreakerLeftOverridden
        exp_alerts:
          - exp_labels: {name: b, state: disabled, severity: warning}
            exp_annotations: {summary: Breaker b has been disabled for an hour.}

  - name: refusals and fallbacks that go on
    interval: 1m
    input_series:
      - {series: 'fusebox_bulkhead_refused_calls_total{name="full"}', values: 0+5x20}
      - {series: 'fusebox_bulkhead_refused_calls_total{name="burst"}', values: 0 9x19}
      - {series: 'fusebox_route_responses_total{name="bad",kind="2xx"}', values: 0+100x20}
      - {series: 'fusebox_route_fallbacks_total{name="bad",kind="static"}', values: 0+10x20}
      - {series: 'fusebox_route_responses_total{name="fine",kind="2xx"}', values: 0+100x20}
      - {series: 'fusebox_route_fallbacks_total{name="fine",kind="static"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 12m
        alertname: BulkheadRefusing
        exp_alerts:
          - exp_labels: {name: full, severity: warning}
            exp_annotations: {summary: Bulkhead full keeps refusing calls.}
      - eval_time: 12m
        alertname: RouteServingFallbacks
        exp_alerts:
          - exp_labels: {name: bad, severity: warning}
            exp_annotations: {summary: More than 5% of the answers of route bad are fallbacks.}

  - name: consumers
    interval: 1m
    input_series:
      - {series: 'fusebox_consumer_up{name="orders"}', values: 1 0x30}
      - {series: 'fusebox_consumer_dead_lettered_total{name="orders"}', values: 0 0 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: ConsumerStuck}
      - eval_time: 7m
        alertname: ConsumerStuck
        exp_alerts:
          - exp_labels: {name: orders, severity: critical}
            exp_annotations: {summary: "Consumer orders is full of failing messages, or cannot reach its broker."}
      - eval_time: 3m
        alertname: MessagesDeadLettered
        exp_alerts:
          - exp_labels: {name: orders, severity: warning}
            exp_annotations: {summary: Consumer orders has dead-lettered messages.}
      - {eval_time: 25m, alertname: MessagesDeadLettered}
