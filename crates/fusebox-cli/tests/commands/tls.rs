//! TLS and HTTP/2 on both sides, with curl and h2load as the clients and one Fusebox as another's upstream.

use std::fs;
use std::path::Path;

use axum::Router;
use http::HeaderMap;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{
    ANY_PORTS, Finished, Sidecar, eventually, finish, folder_with, free_address, fusebox, serve,
};

/// Writes a new authority, and a certificate of its for `localhost`.
pub(crate) fn issue(folder: &Path) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["localhost".into()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    for (name, pem) in [
        ("ca.pem", authority.pem()),
        ("cert.pem", leaf.pem()),
        ("key.pem", key.serialize_pem()),
    ] {
        fs::write(folder.join(name), pem).unwrap();
    }
}

/// Starts a sidecar in front of a service that says which host and scheme it was asked under.
async fn secure_sidecar() -> (TempDir, Sidecar, String) {
    let echo = async |headers: HeaderMap| {
        ["x-forwarded-proto", "x-forwarded-host"]
            .map(|name| headers[name].to_str().unwrap().to_owned())
            .join(" ")
    };
    let service = serve(Router::new().fallback(echo)).await;
    let config = format!(
        "fusebox: {{tls: {{certFile: cert.pem, keyFile: key.pem}}, routes.a.upstream: 'http://{service}'}}"
    );
    let folder = folder_with(&[("secure.yml", &config)]);
    issue(folder.path());
    let sidecar = Sidecar::start(folder.path(), &["secure.yml"]).await;
    let host = sidecar.address.replace("127.0.0.1", "localhost");
    (folder, sidecar, host)
}

async fn run(folder: &TempDir, program: &str, args: &[&str]) -> Finished {
    let mut command = Command::new(program);
    command.current_dir(folder).args(args).env("no_proxy", "*");
    finish(command).await
}

#[tokio::test]
async fn curl_and_h2load_speak_both_versions_and_a_new_certificate_needs_no_restart() {
    let (folder, mut sidecar, host) = secure_sidecar().await;
    let url = format!("https://{host}/");
    let curl = async |version| {
        run(
            &folder,
            "curl",
            &[
                "-sS",
                "--cacert",
                "ca.pem",
                version,
                "-w",
                " %{http_version}",
                &url,
            ],
        )
        .await
    };
    assert_eq!(curl("--http1.1").await.stdout, format!("https {host} 1.1"));
    assert_eq!(curl("--http2").await.stdout, format!("https {host} 2"));
    let load = run(
        &folder,
        "h2load",
        &["-n", "2000", "-c", "4", "-m", "50", &url],
    )
    .await
    .stdout;
    assert!(
        load.contains("Application protocol: h2") && load.contains("2000 2xx"),
        "{load}"
    );

    issue(folder.path());
    sidecar.logged("reloaded").await;
    assert_eq!(curl("--http2").await.code, 0);
}

#[tokio::test]
async fn an_upstream_is_verified_against_the_given_authority_or_the_systems_and_by_its_name() {
    let (folder, secure, host) = secure_sidecar().await;
    let config = format!(
        "fusebox.routes:
  h2: {{path: /h2, upstream: 'https://{host}', tls.caFile: ca.pem}}
  h1: {{path: /h1, upstream: 'https://{host}', tls.caFile: ca.pem, protocol: http1}}
  system: {{path: /system, upstream: 'https://{host}'}}
  misnamed: {{path: /misnamed, upstream: 'https://{}', tls.caFile: ca.pem}}
",
        secure.address
    );
    fs::write(folder.path().join("front.yml"), config).unwrap();
    let front = Sidecar::start(folder.path(), &["front.yml"]).await;
    for path in ["/h2", "/h1"] {
        assert_eq!(
            front.get(path).await.text().await.unwrap(),
            format!("https {host}")
        );
    }
    for (path, why) in [
        ("/system", "UnknownIssuer"),
        ("/misnamed", "not valid for name"),
    ] {
        let refused = front.get(path).await;
        assert_eq!(
            (
                refused.status().as_u16(),
                refused.headers()["proxy-status"].as_bytes()
            ),
            (502, &b"fusebox; error=tls_protocol_error"[..])
        );
        assert!(refused.text().await.unwrap().contains(why));
    }
    let trusting = Sidecar::start_with(
        folder.path(),
        &["front.yml"],
        &[("SSL_CERT_FILE", "ca.pem")],
    )
    .await;
    assert_eq!(trusting.get("/system").await.status(), 200);
    let load = run(
        &folder,
        "h2load",
        &[
            "-n",
            "2000",
            "-c",
            "4",
            "-m",
            "100",
            &format!("http://{}/h2", front.address),
        ],
    )
    .await
    .stdout;
    assert!(
        load.contains("Application protocol: h2c") && load.contains("2000 2xx"),
        "{load}"
    );
}

#[tokio::test]
async fn a_key_of_another_certificate_is_explained() {
    let (folder, _sidecar, _) = secure_sidecar().await;
    fs::write(
        folder.path().join("key.pem"),
        KeyPair::generate().unwrap().serialize_pem(),
    )
    .unwrap();
    let run = finish(fusebox(
        folder.path(),
        &[&["run", "secure.yml"][..], &ANY_PORTS].concat(),
    ))
    .await;
    assert!(
        run.code == 1 && run.stderr.contains("do not belong together"),
        "{}",
        run.stderr
    );
}

#[tokio::test]
async fn an_upstream_that_demands_a_certificate_gets_the_routes() {
    let folder = folder_with(&[]);
    let address = free_address();
    issue(folder.path());
    let _upstream = Command::new("openssl")
        .args("s_server -quiet -www -cert cert.pem -key key.pem -CAfile ca.pem".split(' '))
        .args([
            "-Verify",
            "1",
            "-verify_return_error",
            "-accept",
            &address.to_string(),
        ])
        .current_dir(&folder)
        .stderr(std::process::Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    eventually(async || tokio::net::TcpStream::connect(address).await.is_ok()).await;
    let route = format!(
        "upstream: 'https://localhost:{}', tls.caFile: ca.pem",
        address.port()
    );
    let config = format!(
        "fusebox.routes:
  known: {{path: /known, {route}, tls.certFile: cert.pem, tls.keyFile: key.pem}}
  unknown: {{path: /unknown, {route}}}"
    );
    fs::write(folder.path().join("front.yml"), config).unwrap();
    let front = Sidecar::start(folder.path(), &["front.yml"]).await;
    assert_eq!(front.get("/unknown").await.status(), 502);
    assert_eq!(front.get("/known").await.status(), 200);
}
