use fusebox::breaker::{Consecutive, State};
use fusebox::tower::{PipelineLayer, RefusalLayer};
use fusebox::{Breaker, Outcome};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::ServiceBuilder;

/// A gRPC server that fails each request with the code that the request names.
async fn connect() -> Channel {
    let fail_as_asked = |request: Request<()>| match request.metadata().get("code") {
        Some(code) => Err(Status::new(Code::from_bytes(code.as_bytes()), "as asked")),
        None => Ok(request),
    };
    let service = InterceptedService::new(tonic_health::server::health_reporter().1, fail_as_asked);
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    tokio::spawn(
        Server::builder()
            .add_service(service)
            .serve_with_incoming(incoming),
    );
    Channel::from_shared(url).unwrap().connect().await.unwrap()
}

fn failing_with(code: Code) -> Request<HealthCheckRequest> {
    let mut request = Request::new(HealthCheckRequest::default());
    request.metadata_mut().insert("code", (code as i32).into());
    request
}

fn breaker() -> Breaker {
    Breaker::builder("health")
        .rule(Consecutive { failures: 2 })
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_tonic_client_trips_on_the_servers_faults_and_is_refused_in_grpcs_terms() {
    let breaker = breaker();
    let channel = ServiceBuilder::new()
        .layer(RefusalLayer::new(
            fusebox::http::grpc_refusal::<tonic::body::Body>,
        ))
        .layer(PipelineLayer::new(breaker.clone()).judge(fusebox::http::judge))
        .service(connect().await);
    let mut client = HealthClient::new(channel);
    client.check(HealthCheckRequest::default()).await.unwrap();
    for (code, state) in [
        (Code::NotFound, State::Closed),
        (Code::Internal, State::Open),
    ] {
        for _ in 0..2 {
            assert_eq!(
                client.check(failing_with(code)).await.unwrap_err().code(),
                code
            );
        }
        assert_eq!(breaker.state(), state);
    }
    let refused = client
        .check(HealthCheckRequest::default())
        .await
        .unwrap_err();
    assert_eq!(refused.code(), Code::Unavailable);
    assert!(
        refused.message().starts_with(r#"breaker "health" is OPEN"#),
        "{refused}"
    );
}

#[tokio::test]
async fn a_status_names_its_type() {
    let breaker = breaker();
    let mut client = HealthClient::new(connect().await);
    for code in [Code::Unavailable, Code::InvalidArgument] {
        breaker
            .call_async_with(Outcome::by_type, client.check(failing_with(code)))
            .await
            .unwrap_err();
    }
    let totals = breaker.metrics().totals;
    assert_eq!((totals.failures, totals.successes), (1, 1));
}
