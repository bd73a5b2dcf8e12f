# What `fusebox demo` runs. Copy it, point `upstream` at your own service, and
# start it with `fusebox run home-page.yml`.

# As in a Spring Boot application.
resilience4j.circuitbreaker:
  configs:
    default:
      registerHealthIndicator: true
      slidingWindowSize: 10
      minimumNumberOfCalls: 5
      permittedNumberOfCallsInHalfOpenState: 3
      automaticTransitionFromOpenToHalfOpenEnabled: true
      waitDurationInOpenState: 5s
      failureRateThreshold: 50
      eventConsumerBufferSize: 10

fusebox:
  routes:
    recommendation:
      path: /api/home
      upstream: http://127.0.0.1:8080/api/recommendations
      fallback:
        contentType: application/json
        body: |
          [{"title": "Harbour of Glass", "type": "movie", "genre": "Drama", "rating": 8.6, "thumbnailUrl": "/thumbnails/harbour-of-glass.jpg"},
           {"title": "The Night Tram", "type": "series", "genre": "Mystery", "rating": 8.4, "thumbnailUrl": "/thumbnails/the-night-tram.jpg"},
           {"title": "Bake It to Mars", "type": "series", "genre": "Comedy", "rating": 8.1, "thumbnailUrl": "/thumbnails/bake-it-to-mars.jpg"}]
