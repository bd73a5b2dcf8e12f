use std::error::Error;
use std::net::SocketAddr;

use axum::body::Bytes;
use fusebox_upstream::Client;
use http::header::HOST;
use http::uri::Authority;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full};
use serde_json::Value;

/// Someone who keeps loading the home page.
pub(super) struct Visitor {
    client: Client<Full<Bytes>>,
    host: String,
}

/// What one visit showed.
pub(super) struct Page {
    pub(super) status: StatusCode,
    pub(super) is_fallback: bool,
    pub(super) first_title: String,
}

impl Visitor {
    pub(super) fn new(proxy: SocketAddr) -> Result<Self, http::uri::InvalidUri> {
        let host = proxy.to_string();
        Ok(Self {
            client: Client::new(host.parse::<Authority>()?),
            host,
        })
    }

    pub(super) async fn visit(&self) -> Result<Page, Box<dyn Error + Send + Sync>> {
        let request = Request::get("/api/home")
            .header(HOST, &self.host)
            .body(Full::default())?;
        let (response, body) = self.client.send(request).await?.into_parts();
        let titles: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
        Ok(Page {
            status: response.status,
            is_fallback: response.headers.contains_key("fusebox-fallback"),
            first_title: titles[0]["title"].as_str().unwrap_or_default().into(),
        })
    }
}
