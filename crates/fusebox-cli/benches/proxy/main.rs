//! The proxy's CPU time for each request, beside nginx's: `cargo bench --bench proxy [-- FILTER]`.
//!
//! It needs Linux, two cores, `nginx` and `wrk`. The proxy under test has core 0 to itself; wrk and
//! the upstream share core 1. Requests a second would mislead, since core 1 fills up first.

mod monitoring;
mod servers;

use std::process::Command;
use std::{env, fs};

use self::servers::{Bench, Server};

const ROUNDS: usize = 11;
const SECONDS: &str = "1";

struct Case {
    name: &'static str,
    path: &'static str,
    /// A Lua script for wrk.
    script: &'static str,
}

const CASES: [Case; 4] = [
    Case { name: "GET, 500 bytes", path: "/small", script: "" },
    Case { name: "GET, 100 KB", path: "/large", script: "" },
    Case {
        name: "POST, 500 bytes each way",
        path: "/small",
        script: "wrk.method = 'POST'; wrk.body = string.rep('x', 500)",
    },
    Case { name: "fallback while open", path: "/open", script: "" },
];

fn main() {
    let filter = env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let bench = Bench::new();
    let upstream = bench.upstream();
    if filter == "monitoring" {
        monitoring::scrapes(&bench, &upstream);
        return monitoring::overhead(&bench, &upstream);
    }
    let proxies = [bench.fusebox(&upstream, ""), bench.nginx(&upstream)];

    println!("| case | Fusebox, µs | nginx, µs | CPU against nginx |\n|---|---|---|---|");
    for case in CASES.iter().filter(|case| case.name.contains(&filter)) {
        let rounds =
            [(); ROUNDS].map(|()| proxies.each_ref().map(|proxy| micros_each(&bench, proxy, case)));
        let median = |figure: fn([f64; 2]) -> f64| median(rounds.map(figure));
        let (ours, theirs) = (median(|round| round[0]), median(|round| round[1]));
        let ratio = median(|[ours, theirs]| ours / theirs);
        println!("| {} | {ours:.1} | {theirs:.1} | {ratio:.2}x |", case.name);
    }
    let [ours, theirs] = proxies.each_ref().map(Server::resident_mb);
    println!("\nResident afterwards: Fusebox {ours:.0} MB, nginx {theirs:.0} MB.");
}

fn median<const N: usize>(mut figures: [f64; N]) -> f64 {
    *figures.select_nth_unstable_by(N / 2, f64::total_cmp).1
}

fn micros_each(bench: &Bench, proxy: &Server, case: &Case) -> f64 {
    let script = bench.path("load.lua");
    fs::write(&script, case.script).unwrap();
    let before = proxy.cpu_seconds();
    let output = Command::new("taskset")
        .args(["-c", "1", "wrk", "-t1", "-c64", "-d", SECONDS, "-s"])
        .arg(script)
        .arg(format!("http://{}{}", proxy.address, case.path))
        .output()
        .unwrap();
    let used = proxy.cpu_seconds() - before;

    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "wrk failed; install it with `apt-get install wrk`");
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let line = report.lines().find(|line| line.contains("requests in")).unwrap();
    used * 1e6 / line.split_whitespace().next().unwrap().parse::<f64>().unwrap()
}
