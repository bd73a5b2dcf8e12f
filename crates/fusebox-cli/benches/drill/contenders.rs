//! Each proxy with the same policy, in its own terms: 500 ms for a response, 20 requests in flight,
//! out of use after 5 failures, a probe every 2 s, and a fixed response in place of any error.

use std::time::Duration;

use crate::servers::{Bench, Server};
use crate::upstream::{FALLBACK, Upstream};

pub(crate) const OPEN_WAIT: Duration = Duration::from_secs(2);
const ANY_CORE: &str = "0,1";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contender {
    Unprotected,
    Nginx,
    Traefik,
    Fusebox,
}

impl Contender {
    pub(crate) const ALL: [Self; 4] =
        [Self::Unprotected, Self::Nginx, Self::Traefik, Self::Fusebox];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Unprotected => "No protection",
            Self::Nginx => "nginx",
            Self::Traefik => "Traefik",
            Self::Fusebox => "Fusebox",
        }
    }

    pub(crate) fn start(self, bench: &Bench, upstream: &Upstream) -> Option<Server> {
        match self {
            Self::Unprotected => None,
            Self::Nginx => Some(nginx(bench, upstream)),
            Self::Traefik => Some(traefik(bench, upstream)),
            Self::Fusebox => Some(fusebox(bench, upstream)),
        }
    }
}

/// nginx takes a server out of use only if there is another, so the fallback is a backup server.
fn nginx(
    bench: &Bench,
    Upstream {
        address, backup, ..
    }: &Upstream,
) -> Server {
    // nginx counts whole seconds, and probes in the one after these have passed.
    let seconds = OPEN_WAIT.as_secs() - 1;
    let pool = format!(
        "upstream app {{
           server {address} max_fails=5 fail_timeout={seconds}s max_conns=20;
           server {backup} backup; keepalive 32;
         }}"
    );
    let location = "location / {
        proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection '';
        proxy_connect_timeout 500ms; proxy_read_timeout 500ms;
        proxy_next_upstream error timeout http_503;
    }";
    bench.start_nginx(ANY_CORE, "", &pool, location)
}

/// Traefik's passive health check takes the server out, and the active one is the probe. Its breaker
/// would be slower, since that judges by a ratio over the last 10 s.
fn traefik(
    bench: &Bench,
    Upstream {
        address, backup, ..
    }: &Upstream,
) -> Server {
    let config = format!(
        "http:
  routers: {{app: {{rule: 'PathPrefix(`/`)', service: guarded}}}}
  middlewares: {{bulkhead: {{inFlightReq: {{amount: 20}}}}}}
  serversTransports:
    quick: {{forwardingTimeouts: {{dialTimeout: 500ms, responseHeaderTimeout: 500ms}}}}
  services:
    guarded: {{failover: {{service: app, fallback: backup, errors: {{status: ['429', '500-599']}}}}}}
    backup: {{loadBalancer: {{servers: [url: 'http://{backup}']}}}}
    app:
      middlewares: [bulkhead]
      loadBalancer:
        servers: [url: 'http://{address}']
        serversTransport: quick
        passiveHealthCheck: {{maxFailedAttempts: 5, failureWindow: {OPEN_WAIT:?}}}
        healthCheck: {{path: /, interval: {OPEN_WAIT:?}, timeout: 500ms}}"
    );
    bench.start_traefik(ANY_CORE, &config)
}

fn fusebox(bench: &Bench, Upstream { address, .. }: &Upstream) -> Server {
    let config = format!(
        "fusebox.routes.app:
           upstream: http://{address}
           circuitBreaker: {{errorsThreshold: 5, tripTimeout: {OPEN_WAIT:?}}}
           timeLimiter: {{timeoutDuration: 500ms}}
           bulkhead: {{maxConcurrentCalls: 20}}
           fallback.body: {FALLBACK}"
    );
    bench.start_fusebox(ANY_CORE, &config)
}
