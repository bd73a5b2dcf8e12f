fusebox.consumers.orders:
  source: {type: rabbitmq, url: "${AMQP_URL:amqp://guest:guest@127.0.0.1:5672}", queue: orders}
  deliverTo: http://127.0.0.1:${PORT:8080}/orders
  deadLetter: orders-dead
  concurrency: 1
  circuitBreaker: {errorsThreshold: 3, tripTimeout: 2, tripTimeoutUnit: SECONDS}
