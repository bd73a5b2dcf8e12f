//! The sidecar's configuration.

use std::fmt::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use crate::orders::Producer;

/// There is no `configs.default`, which would replace the consumers' own default breaker.
pub(crate) fn config(service: SocketAddr, producers: &[Arc<Producer>], concurrency: u8) -> String {
    let breaker =
        "{slidingWindowSize: 20, minimumNumberOfCalls: 10, waitDurationInOpenState: 500ms}";
    let mut config = format!(
        "
fusebox.timelimiter.instances.quick.timeoutDuration: 500ms
fusebox.routes.plain:
  upstream: http://{service}
  timeLimiter: quick
  circuitBreaker: {breaker}
  retry: {{maxAttempts: 2, waitDuration: 10ms}}
  bulkhead: {{maxConcurrentCalls: {concurrency}, maxWaitDuration: 100ms}}
fusebox.routes.stored:
  path: /stored
  upstream: http://{service}/
  timeLimiter: quick
  circuitBreaker: {breaker}
  cache: true
  fallback.stale: 10s
fusebox.routes.keyed:
  path: /keyed
  upstream: http://{service}/
  timeLimiter: quick
  circuitBreaker: {{keyBy: 'header:X-Tenant', maxKeys: 1000, errorsThreshold: 2, tripTimeout: 1s}}"
    );
    for producer in producers {
        let name = producer.broker.name;
        let source = &producer.broker.source;
        _ = write!(
            config,
            "
fusebox.consumers.{name}:
  source: {source}
  deliverTo: http://{service}/{name}
  deadLetter: dead
  concurrency: {concurrency}
  timeLimiter: quick"
        );
    }
    config
}
