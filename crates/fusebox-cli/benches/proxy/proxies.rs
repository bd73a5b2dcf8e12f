//! Each proxy, set up for the same job.

use std::fs;

use crate::servers::{Bench, Server, free_address};

#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) routes: usize,
    pub(crate) has_tls: bool,
}

impl Setup {
    /// The root, and then longer prefixes.
    fn each_route(self, line: impl Fn(usize, &str) -> String) -> String {
        let path = |index| if index == 0 { "/".into() } else { format!("/small/{index}/") };
        (0..self.routes).map(|index| line(index, &path(index)) + "\n").collect()
    }
}

impl Bench {
    /// Each route has a breaker, a retry, a time limiter, a bulkhead and metrics.
    pub(crate) fn fusebox(&self, upstream: &Server, setup: Setup, more: &str) -> Server {
        let (address, admin, upstream) = (free_address(), free_address(), upstream.address);
        let routes = setup.each_route(|index, path| {
            format!("fusebox.routes.r{index}: {{path: {path}, upstream: 'http://{upstream}', retry: {{maxAttempts: 2}}}}")
        });
        let tls =
            if setup.has_tls { "fusebox.tls: {certFile: cert.pem, keyFile: key.pem}" } else { "" };
        let config = format!(
            "fusebox: {{listen: '{address}', admin.listen: '{admin}', workers: 1}}\n{tls}\n{routes}\
             fusebox.routes.open:
               path: /open
               upstream: http://{upstream}
               retry: {{maxAttempts: 2}}
               circuitBreaker: {{initialState: OPEN, waitDurationInOpenState: 1h}}
               fallback.body: {}\n{more}",
            "x".repeat(500)
        );
        fs::write(self.path(&format!("{}.yml", address.port())), config).unwrap();
        let mut server = self.start(
            "0",
            address,
            &[env!("CARGO_BIN_EXE_fusebox"), "run", &format!("{}.yml", address.port())],
        );
        server.admin = admin;
        server
    }

    /// It keeps its upstream connections, logs nothing, and sets the headers that Fusebox sets.
    pub(crate) fn nginx(&self, upstream: &Server, setup: Setup) -> Server {
        let pool = format!(
            "upstream app {{ server {}; keepalive 128; keepalive_requests 100000000; }}",
            upstream.address
        );
        let server = format!(
            "proxy_http_version 1.1; proxy_set_header Connection '';
             proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
             proxy_set_header X-Forwarded-Host $host; proxy_set_header X-Forwarded-Proto $scheme;
             proxy_buffers 8 64k; proxy_max_temp_file_size 0;
             ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3;
             location /open {{ add_header Cache-Control no-store; return 200 {}; }}\n{}",
            "x".repeat(500),
            setup.each_route(|_, path| format!("location {path} {{ proxy_pass http://app; }}"))
        );
        self.start_nginx("0", if setup.has_tls { "ssl" } else { "" }, &pool, &server)
    }

    /// With its breaker alone, and as many idle connections as nginx.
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
        fs::write(self.path("routes.yml"), config).unwrap();
        let address = free_address();
        let server = self.start(
            "0",
            address,
            &[
                "traefik",
                &format!("--entrypoints.web.address={address}"),
                "--providers.file.filename=routes.yml",
                "--serverstransport.maxidleconnsperhost=128",
                "--global.checknewversion=false",
                "--global.sendanonymoususage=false",
            ],
        );
        // It listens before it has read its routes.
        std::thread::sleep(std::time::Duration::from_secs(2));
        server
    }
}
