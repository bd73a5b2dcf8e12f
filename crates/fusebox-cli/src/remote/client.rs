use std::error::Error as _;
use std::time::Duration;
use std::{env, io, iter};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::table::printable;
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
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let (status, is_proxy) =
            (response.status(), response.headers().contains_key("proxy-status"));
        let answer = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        let problem =
            || serde_json::from_slice::<Value>(&answer).ok()?["detail"].as_str().map(printable);
        match status {
            StatusCode::OK => serde_json::from_slice(&answer).ok(),
            StatusCode::UNAUTHORIZED => return Err(Error::NeedsToken),
            _ => None,
        }
        .ok_or_else(|| match problem().filter(|_| !is_proxy) {
            Some(detail) => Error::Declined(detail),
            None => Error::NotAdmin { address: self.address(), status },
        })
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        if error.is_builder() {
            return Error::Declined("FUSEBOX_ADMIN_TOKEN must be one line of text".into());
        }
        let cause = iter::successors(error.source(), |it| (*it).source()).last();
        Error::Unreachable { address: self.address(), cause: cause.unwrap_or(error).to_string() }
    }

    fn address(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}
