use std::time::Duration;
use std::{env, io};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::printable;
use crate::args::Remote;
use crate::error::Error;

const LIMIT: Duration = Duration::from_secs(10);

/// A client of the admin API.
pub(super) struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Client {
    pub(super) fn new(remote: &Remote) -> Result<Self, Error> {
        let mut builder = reqwest::Client::builder().no_proxy().timeout(LIMIT);
        if remote.admin.scheme() == "http" {
            // So that it works where the system has no certificates.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { http: builder.build().map_err(io::Error::other)?, base: remote.admin.clone() })
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<T, Error> {
        let mut url = self.base.clone();
        let encoded =
            path.iter().map(|it| format!("/{}", utf8_percent_encode(it, NON_ALPHANUMERIC)));
        url.set_path(&format!(
            "{}{}",
            self.base.path().trim_end_matches('/'),
            encoded.collect::<String>()
        ));
        let mut request = self.http.request(method, url);
        if let Ok(token) = env::var("FUSEBOX_ADMIN_TOKEN") {
            request = request.bearer_auth(token.trim());
        }
        if let Some(body) = body {
            request = request.json(&body);
        }
        let response = request.send().await.map_err(|error| self.explain(error))?;
        let (status, is_proxy) =
            (response.status(), response.headers().contains_key("proxy-status"));
        let answer = response.bytes().await.map_err(|error| self.explain(error))?;
        if status == StatusCode::UNAUTHORIZED {
            return Err(Error::NeedsToken);
        }
        if status == StatusCode::OK
            && let Ok(answer) = serde_json::from_slice(&answer)
        {
            return Ok(answer);
        }
        let problem: Value = serde_json::from_slice(&answer).unwrap_or_default();
        // The routes' port answers with problems too, which would only mislead.
        Err(match problem["detail"].as_str().filter(|_| !is_proxy) {
            Some(detail) => Error::Declined(printable(detail)),
            None => Error::NotAdmin { address: self.address(), status },
        })
    }

    fn explain(&self, error: reqwest::Error) -> Error {
        if error.is_builder() {
            return Error::InvalidToken;
        }
        let cause = anyhow::Error::new(error).root_cause().to_string();
        Error::Unreachable { address: self.address(), cause }
    }

    fn address(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}
