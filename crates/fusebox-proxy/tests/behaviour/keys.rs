use std::time::Duration;

use fusebox::{Keyed, Pattern, RateLimiter};
use fusebox_proxy::{ByKey, KeySource};
use http::HeaderName;

use crate::rig::{GET, Rig, ask};

#[tokio::test]
async fn one_tenants_failures_cut_off_no_other_and_its_key_is_never_shown() {
    let mut tenants = None;
    let rig = Rig::with(|route| {
        let keyed = Keyed::like(route.upstreams[0].pipeline.breaker().unwrap())
            .build()
            .unwrap();
        let source = KeySource::SecretHeader(HeaderName::from_static("x-key"));
        route.upstreams[0].keyed_breaker = Some(ByKey {
            keyed: tenants.insert(keyed).clone(),
            source,
        });
    })
    .await;
    let sick = ask("GET /", "X-Key: s3cret");
    let well = ask("GET /", "X-Key: other");
    for _ in 0..5 {
        rig.round_trip(&sick, 500).await;
    }
    assert_eq!(rig.send(&sick).await.head().await.status(), 503);
    assert_eq!(rig.round_trip(&well, 200).await.0.status(), 200);
    assert_eq!(rig.round_trip(GET, 200).await.0.status(), 200);
    let names = Vec::from_iter(
        tenants
            .unwrap()
            .all()
            .into_iter()
            .map(|(_, it)| it.name().to_owned()),
    );
    assert!(
        names.len() == 3
            && names.contains(&"backend/-".into())
            && !names.concat().contains("s3cret"),
        "{names:?}"
    );
}

#[tokio::test]
async fn a_client_cannot_escape_its_limit_by_claiming_another_address() {
    let model = RateLimiter::builder("each")
        .limit(1, Duration::from_secs(3600))
        .build()
        .unwrap();
    let keyed = Keyed::like(&model).build().unwrap();
    let by_key = ByKey {
        keyed: keyed.clone(),
        source: KeySource::ClientAddress,
    };
    let rig = Rig::with(|route| route.upstreams[0].keyed_rate_limiter = Some(by_key)).await;
    rig.round_trip(GET, 200).await;
    assert_eq!(
        rig.send(&ask("GET /", "X-Forwarded-For: 192.0.2.1"))
            .await
            .head()
            .await
            .status(),
        429
    );
    assert_eq!(keyed.all()[0].0, "127.0.0.1");
}
