use fusebox::{Breaker, Keyed, Pattern, RateLimiter};

use crate::rig::{GET, Rig, request_text};

#[tokio::test]
async fn one_tenants_failures_cut_off_no_other_and_its_key_is_never_shown() {
    let breaker = "{keyBy: 'header:X-Key', errorsThreshold: 5, tripTimeout: 5s}";
    let rig = Rig::with_routes(&format!(
        "shop: {{upstream: 'UPSTREAM', circuitBreaker: {breaker}}}"
    ))
    .await;
    let tenants: Keyed<Breaker> = rig.registry.get("shop").unwrap();
    let sick = request_text("GET /", "X-Key: s3cret");
    let well = request_text("GET /", "X-Key: other");
    for _ in 0..5 {
        rig.round_trip(&sick, 500).await;
    }
    assert_eq!(rig.send(&sick).await.headers().await.status(), 503);
    assert_eq!(rig.round_trip(&well, 200).await.0.status(), 200);
    assert_eq!(rig.round_trip(GET, 200).await.0.status(), 200);
    let names = Vec::from_iter(
        tenants
            .all()
            .into_iter()
            .map(|(_, breaker)| breaker.name().to_owned()),
    );
    assert!(
        names.len() == 3 && names.contains(&"shop/-".into()) && !names.concat().contains("s3cret"),
        "{names:?}"
    );
}

#[tokio::test]
async fn a_client_cannot_escape_its_limit_by_claiming_another_address() {
    let rig =
        Rig::with("rateLimiter: {keyBy: clientAddress, limitForPeriod: 1, limitRefreshPeriod: 1h}")
            .await;
    let keyed: Keyed<RateLimiter> = rig.registry.get("backend").unwrap();
    rig.round_trip(GET, 200).await;
    assert_eq!(
        rig.send(&request_text("GET /", "X-Forwarded-For: 192.0.2.1"))
            .await
            .headers()
            .await
            .status(),
        429
    );
    assert_eq!(keyed.all()[0].0, "127.0.0.1");
}
