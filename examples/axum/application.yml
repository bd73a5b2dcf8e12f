resilience4j:
  circuitbreaker.instances.prices: {slidingWindowSize: 4, waitDurationInOpenState: 5s}
  retry.instances.prices: {maxAttempts: 2, waitDuration: 50ms}
  timelimiter.instances.prices: {timeoutDuration: 2s}
