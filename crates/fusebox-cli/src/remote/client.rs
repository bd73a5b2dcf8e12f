use std::time::Duration;
use std::{env, io};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::printable;
use crate::args::Remote;
use crate::error::Error;

const TIMEOUT: Duration = Duration::from_secs(10);

/// What is encoded in a path segment. The router would not match `dead%2Dletters`.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

/// A client of the admin API.
pub(super) struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Client {
    pub(super) fn new(remote: &Remote) -> Result<Self, Error> {
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .connect_timeout(TIMEOUT);
        if remote.admin.scheme() == "http" {
            // So that it works where the system has no certificates.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            http: builder.build().map_err(io::Error::other)?,
            base: remote.admin.clone(),
        })
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<T, Error> {
        let response = self
            .execute(self.request(method, path, body).timeout(TIMEOUT))
            .await?;
        let body = response
            .bytes()
            .await
            .map_err(|error| self.explain(error))?;
        self.parse(&body)
    }

    /// POSTs a request whose response is lines of JSON, and may take any time.
    pub(super) async fn stream(&self, path: &[&str], body: Value) -> Result<Lines<'_>, Error> {
        let response = self
            .execute(self.request(Method::POST, path, Some(body)))
            .await?;
        Ok(Lines {
            client: self,
            response,
            buffer: Vec::new(),
        })
    }

    fn request(&self, method: Method, path: &[&str], body: Option<Value>) -> RequestBuilder {
        let mut url = self.base.clone();
        let encoded = path
            .iter()
            .map(|segment| format!("/{}", utf8_percent_encode(segment, ENCODED)));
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
        request
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(body).map_err(|_| Error::NotAdmin {
            address: self.address(),
            status: StatusCode::OK,
        })
    }

    /// Sends a request. Returns the response if it is a 200, and otherwise the error that it reports.
    async fn execute(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response = request.send().await.map_err(|error| self.explain(error))?;
        let status = response.status();
        match status {
            StatusCode::OK => return Ok(response),
            StatusCode::UNAUTHORIZED => return Err(Error::NeedsToken),
            _ => {}
        }
        let is_proxy = response.headers().contains_key("proxy-status");
        let body = response
            .bytes()
            .await
            .map_err(|error| self.explain(error))?;
        let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
        // The routes' port responds with problems too, which would only mislead.
        Err(match problem["detail"].as_str().filter(|_| !is_proxy) {
            Some(detail) => Error::Rejected(printable(detail)),
            None => Error::NotAdmin {
                address: self.address(),
                status,
            },
        })
    }

    fn explain(&self, error: reqwest::Error) -> Error {
        if error.is_builder() {
            return Error::InvalidToken;
        }
        let cause = anyhow::Error::new(error).root_cause().to_string();
        Error::Unreachable {
            address: self.address(),
            cause,
        }
    }

    fn address(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}

pub(super) struct Lines<'a> {
    client: &'a Client,
    response: Response,
    buffer: Vec<u8>,
}

impl Lines<'_> {
    /// Reads the next line. The protocol marks its last line, so the end of the body is an error.
    pub(super) async fn next<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.buffer[searched..]
                .iter()
                .position(|byte| *byte == b'\n')
            {
                let line: Vec<u8> = self.buffer.drain(..=searched + end).collect();
                return self.client.parse(&line);
            }
            searched = self.buffer.len();
            let chunk = self.response.chunk().await.ok().flatten();
            self.buffer
                .extend(chunk.ok_or_else(|| Error::Disconnected(self.client.address()))?);
        }
    }
}
