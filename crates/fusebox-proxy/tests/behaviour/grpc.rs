use fusebox::breaker::State;
use tokio::net::TcpListener;
use tonic::Code;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic_health::ServingStatus;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::server::HealthReporter;

use crate::rig::{Rig, eventually, soon};

async fn rig(path: &str) -> (Rig, HealthReporter, HealthClient<Channel>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (reporter, service) = tonic_health::server::health_reporter();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(Server::builder().serve_with_incoming(service, TcpIncoming::from(listener)));
    let rig = Rig::with(&format!("upstream: 'http://{address}', path: {path}, protocol: h2c, bulkhead: {{maxConcurrentCalls: 1}}"))
    .await;
    let channel = Channel::from_shared(format!("http://{}", rig.address))
        .unwrap()
        .connect()
        .await
        .unwrap();
    (rig, reporter, HealthClient::new(channel))
}

fn of(service: &str) -> HealthCheckRequest {
    HealthCheckRequest {
        service: service.into(),
    }
}

#[tokio::test]
async fn calls_pass_with_their_status_and_are_refused_in_grpcs_terms() {
    let (rig, _reporter, mut client) = rig("/").await;
    assert_eq!(client.check(of("")).await.unwrap().into_inner().status, 1);
    assert_eq!(
        client.check(of("other")).await.unwrap_err().code(),
        Code::NotFound
    );
    eventually(|| rig.breaker.metrics().totals.successes == 2).await;

    rig.breaker.transition_to(State::ForcedOpen);
    let refusal = client.check(of("")).await.unwrap_err();
    assert!(
        refusal.code() == Code::Unavailable && refusal.message().contains("FORCED_OPEN"),
        "{refusal}"
    );

    let (_rig, _, mut unrouted) = self::rig("/shop.Orders").await;
    assert_eq!(
        unrouted.check(of("")).await.unwrap_err().code(),
        Code::Unimplemented
    );
}

#[tokio::test]
async fn a_quiet_stream_outlasts_the_time_limit_and_gives_its_slot_back() {
    let (rig, reporter, mut client) = rig("/").await;
    let mut changes = client.watch(of("")).await.unwrap().into_inner();
    assert_eq!(soon(changes.message()).await.unwrap().unwrap().status, 1);
    assert_eq!(
        client.check(of("")).await.unwrap_err().code(),
        Code::Unavailable
    );

    rig.hurrying(eventually(|| rig.breaker.metrics().totals.successes == 1))
        .await;
    client.check(of("")).await.unwrap();
    reporter
        .set_service_status("", ServingStatus::NotServing)
        .await;
    assert_eq!(soon(changes.message()).await.unwrap().unwrap().status, 2);
    assert_eq!(rig.breaker.metrics().totals.failures, 0);
}
