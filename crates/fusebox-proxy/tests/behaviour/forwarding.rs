use crate::rig::{GET, OK, POST, Rig, request_text, response_text};

#[tokio::test]
async fn the_longest_prefix_of_whole_segments_wins_and_an_upstream_path_replaces_it() {
    let rig = Rig::with_routes(
        "api: {path: /api, upstream: 'UPSTREAM'},
         home: {path: /api/home, upstream: 'UPSTREAM/v2/titles'},
         bare: {path: /bare/, upstream: 'UPSTREAM/'}",
    )
    .await;
    for (asked, forwarded) in [
        ("/api/home", "/v2/titles"),
        ("/api/home/", "/v2/titles/"),
        ("/api/home/a%2Fb?x=/../&y", "/v2/titles/a%2Fb?x=/../&y"),
        ("/api/homeless", "/api/homeless"),
        ("/api?q", "/api?q"),
        ("/api/a..b/..c", "/api/a..b/..c"),
        ("/bare", "/"),
        ("/bare/x", "/x"),
        ("http://elsewhere.invalid/api/x", "/api/x"),
    ] {
        let mut client = rig.get(asked).await;
        let (mut upstream, request) = rig.accept().await;
        assert_eq!(request.line, format!("GET {forwarded} HTTP/1.1"));
        upstream
            .write("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
            .await;
        assert_eq!(client.headers().await.status(), 204);
    }
    for unmatched in ["/", "/apis", "/API", "*"] {
        assert_eq!(
            rig.get(unmatched).await.headers().await.status(),
            404,
            "{unmatched}"
        );
    }
}

#[tokio::test]
async fn no_spelling_of_dot_dot_gets_through() {
    let rig = Rig::new().await;
    for path in [
        "/a/../b",
        "/a/..",
        "/a/%2e%2E/b",
        "/a/..%2fb",
        "/a%2f..%2fb",
        "/a/..%5cb",
        "/a/..;x/b",
    ] {
        assert_eq!(rig.get(path).await.headers().await.status(), 400, "{path}");
    }
}

#[tokio::test]
async fn hop_by_hop_headers_are_removed_and_forwarded_ones_added() {
    let rig = Rig::new().await;
    let mut client = rig
        .send(
            "GET / HTTP/1.1\r\nHost: shop\r\nConnection: X-Hop, keep-alive\r\nX-Hop: 1\r\n\
             Keep-Alive: timeout=5\r\nTE: gzip\r\nUpgrade: h2c\r\nProxy-Authorization: x\r\n\
             Proxy-Connection: x\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-For: 192.0.2.2\r\n\
             X-Forwarded-Host: forged\r\nAuthorization: kept\r\n\r\n",
        )
        .await;
    let (mut upstream, request) = rig.accept().await;
    let names = [
        "authorization",
        "host",
        "x-forwarded-for",
        "x-forwarded-host",
        "x-forwarded-proto",
    ];
    assert_eq!(request.names(), names);
    let upstream_address = rig.upstream.local_addr().unwrap().to_string();
    let values = [
        "kept",
        &upstream_address,
        "192.0.2.1, 192.0.2.2, 127.0.0.1",
        "shop",
        "http",
    ];
    assert_eq!(names.map(|name| request.get(name).unwrap()), values);

    upstream
        .write(
            "HTTP/1.1 201 Made\r\nConnection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\n\
             Set-Cookie: a\r\nSet-Cookie: b\r\nContent-Length: 0\r\n\r\n",
        )
        .await;
    let response = client.headers().await;
    assert_eq!(response.line, "HTTP/1.1 201 Made");
    assert_eq!(
        response.names(),
        ["content-length", "date", "set-cookie", "set-cookie"]
    );
}

#[tokio::test]
async fn both_connections_are_kept_alive() {
    let rig = Rig::new().await;
    let mut client = rig.send(GET).await;
    let (mut upstream, _) = rig.accept().await;
    for _ in 0..5 {
        upstream.write(OK).await;
        assert_eq!(client.message().await.1, "ok");
        client.write(GET).await;
        upstream.headers().await;
    }
}

#[tokio::test]
async fn an_old_upstream_does_not_end_the_clients_connection() {
    let rig = Rig::new().await;
    let mut client = rig.send(GET).await;
    rig.accept()
        .await
        .0
        .write("HTTP/1.0 200 OK\r\n\r\nto the end")
        .await;
    assert_eq!(client.headers().await.line, "HTTP/1.1 200 OK");
    assert_eq!(
        [client.chunk().await, client.chunk().await],
        ["to the end", ""]
    );
    client.write(GET).await;
    rig.accept().await;
}

#[tokio::test]
async fn an_old_client_gets_no_chunks() {
    let rig = Rig::new().await;
    let mut client = rig.send("GET / HTTP/1.0\r\n\r\n").await;
    let (mut upstream, _) = rig.accept().await;
    upstream
        .write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n")
        .await;
    assert_eq!(client.headers().await.get("Transfer-Encoding"), None);
    assert_eq!(client.rest().await, "ok");
}

#[tokio::test]
async fn bodies_stream_both_ways() {
    let rig = Rig::new().await;
    let mut client = rig
        .send("POST / HTTP/1.1\r\nHost: shop\r\nTransfer-Encoding: chunked\r\n\r\n")
        .await;
    client.write("3\r\none\r\n").await;
    let (mut upstream, _) = rig.accept().await;
    assert_eq!(upstream.chunk().await, "one");
    client.write("3\r\ntwo\r\n0\r\n\r\n").await;
    assert_eq!(
        [upstream.chunk().await, upstream.chunk().await],
        ["two", ""]
    );

    upstream
        .write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nthree\r\n")
        .await;
    client.headers().await;
    assert_eq!(client.chunk().await, "three");
    upstream.write("4\r\nfour\r\n0\r\n\r\n").await;
    assert_eq!([client.chunk().await, client.chunk().await], ["four", ""]);
    assert_eq!(rig.breaker.metrics().totals.successes, 1);
}

#[tokio::test]
async fn a_large_body_arrives_whole_both_ways() {
    let rig = Rig::new().await;
    let body = "0123456789".repeat(1_000_000);
    let length = format!("Content-Length: {}\r\n\r\n", body.len());
    let mut client = rig
        .send(&format!("PUT / HTTP/1.1\r\nHost: shop\r\n{length}"))
        .await;
    let (mut upstream, _) = rig.accept().await;
    assert!(tokio::join!(client.write(&body), upstream.bytes(body.len())).1 == body);
    upstream
        .write(&format!("HTTP/1.1 200 OK\r\n{length}"))
        .await;
    assert!(tokio::join!(upstream.write(&body), client.message()).1.1 == body);
}

#[tokio::test]
async fn a_pooled_connection_that_the_upstream_has_closed_costs_no_request() {
    let rig = Rig::new().await;
    let mut client = rig.send(POST).await;
    for _ in 0..3 {
        let (mut upstream, _) = rig.accept().await;
        upstream.write(OK).await;
        assert_eq!(client.message().await.1, "ok");
        drop(upstream);
        // A round trip through the same worker, so that it has seen the connection close.
        client.write("GET /.. HTTP/1.1\r\n\r\n").await;
        client.message().await;
        client.write(POST).await;
    }
}

#[tokio::test]
async fn a_response_to_head_keeps_its_length() {
    let rig = Rig::new().await;
    let mut client = rig.send("HEAD / HTTP/1.1\r\nHost: shop\r\n\r\n").await;
    let (mut upstream, _) = rig.accept().await;
    upstream
        .write("HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n")
        .await;
    assert_eq!(client.headers().await.get("Content-Length"), Some("500"));
    assert_eq!(rig.breaker.metrics().totals.successes, 1);
}

#[tokio::test]
async fn a_get_on_a_connection_that_closes_as_it_is_reused_goes_out_again_but_a_post_does_not() {
    for (request, status) in [(GET, 200), (POST, 502)] {
        let rig = Rig::new().await;
        let mut client = rig.send(GET).await;
        let (mut upstream, _) = rig.accept().await;
        upstream.write(OK).await;
        client.message().await;
        client.write(request).await;
        upstream.headers().await;
        drop(upstream);
        if status == 200 {
            rig.accept().await.0.write(OK).await;
        }
        assert_eq!(client.message().await.0.status(), status);
        assert_eq!(
            rig.breaker.metrics().totals.failures,
            u64::from(status == 502)
        );
    }
}

#[tokio::test]
async fn the_most_exact_host_that_has_the_path_wins() {
    let rig = Rig::with_routes(
        "exact: {host: api.shop.example, path: /v1, upstream: 'UPSTREAM/exact'},
         wild: {host: ['*.shop.example', other], upstream: 'UPSTREAM/wild'},
         any: {upstream: 'UPSTREAM/any'}",
    )
    .await;
    for (host, path, expected) in [
        ("API.shop.example.:8090", "/v1", "/exact"),
        ("api.shop.example", "/v2", "/wild/v2"),
        ("a.b.shop.example", "/v1", "/wild/v1"),
        ("other", "/v1", "/wild/v1"),
        ("shop.example", "/v1", "/any/v1"),
        ("myshop.example", "/v1", "/any/v1"),
    ] {
        let mut client = rig
            .send(&request_text(
                &format!("GET {path}"),
                &format!("Host: {host}"),
            ))
            .await;
        let (mut upstream, headers) = rig.accept().await;
        assert_eq!(headers.line, format!("GET {expected} HTTP/1.1"));
        // Requests with no response would open the breaker.
        upstream.write(&response_text("200 OK", "")).await;
        client.headers().await;
    }
}

#[tokio::test]
async fn a_third_party_gets_the_routes_key_and_learns_nothing_of_the_client() {
    let rig = Rig::with("forwardedHeaders: false, requestHeaders: {X-Key: ours}").await;
    let headers = "X-Key: theirs\nConnection: x-key\nForwarded: for=a\nX-Forwarded-For: a\nX-Forwarded-Port: 1";
    let _client = rig.send(&request_text("GET /", headers)).await;
    let (_, headers) = rig.accept().await;
    assert_eq!(
        (headers.names(), headers.get("X-Key")),
        (vec!["host", "x-key"], Some("ours"))
    );
}
