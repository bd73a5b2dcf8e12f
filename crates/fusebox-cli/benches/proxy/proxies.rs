//! Each proxy, set up for the same job.

use std::fs;

use crate::servers::{Bench, Server};

#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) routes: usize,
    pub(crate) has_tls: bool,
}

impl Setup {
    /// The root, and then longer prefixes.
    fn each_route(self, line: impl Fn(usize, &str) -> String) -> String {
        let path = |index| {
            if index == 0 {
                "/".into()
            } else {
                format!("/small/{index}/")
            }
        };
        (0..self.routes)
            .map(|index| line(index, &path(index)) + "\n")
            .collect()
    }
}

impl Bench {
    pub(crate) fn upstream(&self) -> Server {
        fs::write(self.path("large"), "x".repeat(100_000)).unwrap();
        fs::write(self.path("huge"), "x".repeat(10_000_000)).unwrap();
        let small = "x".repeat(500);
        // For an upload nginx calls itself, since `return` would respond before the body is read.
        let locations = format!(
            "root .; sendfile on;
             location /small {{ return 200 {small}; }}
             location /cached {{ add_header Cache-Control max-age=3600; return 200 {small}; }}
             location /keyed {{ return 200 {small}; }}
             location /upload {{
               client_max_body_size 0; client_body_buffer_size 2m; proxy_pass_request_body off;
               proxy_set_header Content-Length ''; proxy_pass http://127.0.0.1:$server_port/small;
             }}"
        );
        self.start_nginx("1", "", "", &locations)
    }

    /// Each route has a breaker, a retry, a time limiter, a bulkhead and metrics.
    pub(crate) fn fusebox(&self, upstream: &Server, setup: Setup, more: &str) -> Server {
        let upstream = upstream.address;
        let routes = setup.each_route(|index, path| {
            format!("fusebox.routes.r{index}: {{path: {path}, upstream: 'http://{upstream}', retry: {{maxAttempts: 2}}}}")
        });
        let tls = if setup.has_tls {
            "fusebox.tls: {certFile: cert.pem, keyFile: key.pem}"
        } else {
            ""
        };
        let config = format!(
            "fusebox.workers: 1\n{tls}\n{routes}\
             fusebox.routes.open:
               path: /open
               upstream: http://{upstream}
               retry: {{maxAttempts: 2}}
               circuitBreaker: {{initialState: OPEN, waitDurationInOpenState: 1h}}
               fallback.body: {}\n\
             fusebox.routes.refused:
               path: /refused
               upstream: http://{upstream}
               retry: {{maxAttempts: 2}}
               circuitBreaker: {{initialState: OPEN, waitDurationInOpenState: 1h}}\n\
             fusebox.routes.cached: {{path: /cached, upstream: 'http://{upstream}', cache: true}}\n\
             fusebox.routes.keyed:
               path: /keyed
               upstream: http://{upstream}
               retry: {{maxAttempts: 2}}
               rateLimiter: {{keyBy: 'header:X-Tenant', maxKeys: 100000, limitForPeriod: 1000, limitRefreshPeriod: 1s}}\n{more}",
            "x".repeat(500)
        );
        self.start_fusebox("0", &config)
    }

    /// nginx keeps its upstream connections, logs nothing, and sets the headers that Fusebox sets.
    pub(crate) fn nginx(&self, upstream: &Server, setup: Setup) -> Server {
        let pool = format!(
            "upstream app {{ server {}; keepalive 128; keepalive_requests 100000000; }}
             proxy_cache_path cache keys_zone=responses:1m;
             limit_req_zone $http_x_tenant zone=tenants:16m rate=1000r/s;",
            upstream.address
        );
        let server = format!(
            "proxy_http_version 1.1; proxy_set_header Connection '';
             proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
             proxy_set_header X-Forwarded-Host $host; proxy_set_header X-Forwarded-Proto $scheme;
             proxy_buffers 8 64k; proxy_max_temp_file_size 0;
             client_max_body_size 0; client_body_buffer_size 256k; proxy_request_buffering off;
             ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3;
             location /refused {{ return 503; }}
             location /cached {{ proxy_cache responses; open_file_cache max=10; proxy_pass http://app; }}
             location /keyed {{ limit_req zone=tenants burst=1000 nodelay; proxy_pass http://app; }}
             location /open {{ add_header Cache-Control no-store; return 200 {}; }}\n{}",
            "x".repeat(500),
            setup.each_route(|_, path| format!("location {path} {{ proxy_pass http://app; }}"))
        );
        self.start_nginx("0", if setup.has_tls { "ssl" } else { "" }, &pool, &server)
    }

    /// Traefik has only its breaker, and as many idle connections as nginx.
    pub(crate) fn traefik(&self, upstream: &Server, setup: Setup) -> Server {
        let tls = if setup.has_tls { ", tls: {}" } else { "" };
        let routers = setup.each_route(|index, path| {
            format!("    r{index}: {{rule: 'PathPrefix(`{path}`)', service: app, middlewares: [breaker]{tls}}}")
        });
        let config = format!(
            "tls: {{stores: {{default: {{defaultCertificate: {{certFile: cert.pem, keyFile: key.pem}}}}}}}}
http:
  services: {{app: {{loadBalancer: {{servers: [url: 'http://{}']}}}}}}
  middlewares: {{breaker: {{circuitBreaker: {{expression: 'ResponseCodeRatio(500, 600, 0, 600) > 0.5'}}}}}}
  routers:\n{routers}",
            upstream.address
        );
        self.start_traefik("0", &config)
    }
}
