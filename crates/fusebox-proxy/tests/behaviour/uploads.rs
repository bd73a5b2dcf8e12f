//! Request bodies, and responses that come before they have been sent.

use fusebox::breaker::State;

use crate::rig::Rig;

const SIZE: usize = 20_000_000;

fn headers() -> String {
    format!("POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: {SIZE}\r\n\r\n")
}

#[tokio::test]
async fn the_upload_goes_on_after_an_early_response_even_if_that_is_not_being_read() {
    let body = "x".repeat(SIZE);
    for response in ["", &body] {
        let rig = Rig::new().await;
        let mut client = rig.send(&headers()).await;
        let (mut upstream, _) = rig.accept().await;
        upstream
            .write(&format!(
                "HTTP/1.1 202 X\r\nContent-Length: {}\r\n\r\n",
                response.len()
            ))
            .await;
        upstream
            .write(&response[..response.len().min(100_000)])
            .await;
        assert_eq!(client.headers().await.status(), 202);
        assert!(tokio::join!(client.write(&body), upstream.bytes(SIZE)).1 == body);
    }
}

#[tokio::test]
async fn a_refusal_by_the_upstream_reaches_a_client_that_writes_before_it_reads() {
    let rig = Rig::new().await;
    let body = "x".repeat(SIZE);
    for _ in 0..10 {
        let mut client = rig.send(&headers()).await;
        let refuse = async {
            let (mut upstream, _) = rig.accept().await;
            upstream.bytes(100_000).await;
            upstream
                .write("HTTP/1.1 413 X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                .await;
        };
        tokio::join!(client.write(&body), refuse);
        assert_eq!(client.headers().await.status(), 413);
    }
    assert_eq!(rig.breaker.metrics().totals.failures, 0);
}

#[tokio::test]
async fn so_does_a_refusal_by_the_breaker() {
    let rig = Rig::new().await;
    rig.breaker.transition_to(State::Open);
    let mut client = rig.send(&headers()).await;
    client.write(&"x".repeat(SIZE)).await;
    assert_eq!(client.headers().await.status(), 503);
}

#[tokio::test]
async fn a_small_body_arrives_whole_however_much_of_it_came_with_its_headers() {
    for cut in 0..=4 {
        let rig = Rig::new().await;
        let (first, rest) = "abcd".split_at(cut);
        let headers = "POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 4\r\n\r\n";
        let mut client = rig.send(&format!("{headers}{first}")).await;
        let (mut upstream, _) = rig.accept().await;
        client.write(rest).await;
        assert_eq!(upstream.bytes(4).await, "abcd");
    }
}
