//! What being watched costs.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use crate::servers::{Bench, Server};
use crate::{GET, ROUNDS, load, median};

const SCRAPE: &str = "/metrics";
const DASHBOARD: &str = "/fusebox/status";

/// The same process with and without a scrape, a dashboard's poll and a push each second.
pub(crate) fn overhead(bench: &Bench, upstream: &Server) {
    let sink = format!(
        "fusebox.metrics: {{interval: 1s, influxdb: {{url: 'http://{}/small', database: d}}}}",
        upstream.address
    );
    let alone = bench.fusebox(upstream, GET.setup, "");
    let watched = bench.fusebox(upstream, GET.setup, &sink);
    let rounds = [(); 2 * ROUNDS].map(|()| {
        let (done, is_done) = channel::<()>();
        let looking = thread::spawn(move || {
            let mut wait = Duration::from_millis(300);
            while is_done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                _ = [SCRAPE, DASHBOARD].map(|path| get(watched.admin, path));
                wait = Duration::from_secs(1);
            }
        });
        let cost = load(bench, &watched, &GET).micros_each;
        drop(done);
        looking.join().unwrap();
        cost / load(bench, &alone, &GET).micros_each
    });
    println!(
        "\nCPU for each request, watched against not: {:.3}x",
        median(rounds)
    );
}

pub(crate) fn scrapes(bench: &Bench, upstream: &Server) {
    println!("\n| breakers | scrape, ms | MB | dashboard's poll, ms |\n|---|---|---|---|");
    for count in [1000, 10_000] {
        let instances: Vec<_> = (0..count)
            .map(|index| format!("service-{index}: {{}}"))
            .collect();
        let sidecar = bench.fusebox(
            upstream,
            GET.setup,
            &format!(
                "fusebox.circuitbreaker.instances: {{{}}}",
                instances.join(", ")
            ),
        );
        let [scrape, poll] = [SCRAPE, DASHBOARD].map(|path| {
            median([(); 2 * ROUNDS].map(|()| {
                let started = Instant::now();
                get(sidecar.admin, path);
                started.elapsed().as_secs_f64() * 1e3
            }))
        });
        let megabytes = get(sidecar.admin, SCRAPE) as f64 / 1e6;
        println!("| {count} | {scrape:.1} | {megabytes:.1} | {poll:.1} |");
    }
}

/// Sends a request as Prometheus does, and returns the response's size.
fn get(address: SocketAddr, path: &str) -> usize {
    let mut stream = TcpStream::connect(address).unwrap();
    let request = format!("GET {path} HTTP/1.0\r\nAccept: application/openmetrics-text\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut buffer = vec![0; 1 << 20];
    let first = stream.read(&mut buffer).unwrap();
    assert!(buffer.starts_with(b"HTTP/1.0 200"));
    first
        + std::iter::from_fn(|| stream.read(&mut buffer).ok().filter(|length| *length > 0))
            .sum::<usize>()
}
