fusebox.routes.prices:
  path: /prices
  upstream: http://127.0.0.1:${PORT:8080}
  timeLimiter: {timeoutDuration: 2s}
  circuitBreaker:
    slidingWindowSize: 4
    failureRateThreshold: 75
    waitDurationInOpenState: 2s
    permittedNumberOfCallsInHalfOpenState: 1
  fallback: {stale: 10m, body: "{}", contentType: application/json}
