//! The proxy's CPU time for each request, beside nginx's and Traefik's:
//! `cargo bench --bench proxy [-- FILTER]`. The filter `monitoring` measures that instead.
//!
//! It needs Linux, two cores, `nginx`, `traefik` and `wrk`. The proxy under test has core 0 to
//! itself; wrk and the upstream share core 1. Requests a second would mislead, since core 1 fills up
//! first.

mod monitoring;
mod proxies;
#[path = "../servers/mod.rs"]
mod servers;

use std::process::Command;
use std::{env, fs};

use self::proxies::Setup;
use self::servers::{Bench, Server};

const ROUNDS: usize = 11;
const SECONDS: &str = "1";
const REFUSED: &str = "/refused";

struct Case {
    name: &'static str,
    path: &'static str,
    /// A Lua script for wrk.
    script: &'static str,
    setup: Setup,
    /// Whether the case is plain forwarding, which is all that Traefik is set up for.
    is_forwarding: bool,
}

const GET: Case = Case {
    name: "GET, 500 bytes",
    path: "/small",
    script: "",
    setup: Setup {
        routes: 1,
        has_tls: false,
    },
    is_forwarding: true,
};

const CASES: [Case; 11] = [
    GET,
    Case { name: "POST, 500 bytes each way", script: "wrk.method = 'POST'; wrk.body = string.rep('x', 500)", ..GET },
    Case { name: "fallback while open", path: "/open", is_forwarding: false, ..GET },
    Case { name: "503 while open", path: REFUSED, is_forwarding: false, ..GET },
    Case { name: "cache hit", path: "/cached", is_forwarding: false, ..GET },
    Case {
        name: "a limit for each of 100,000 keys",
        path: "/keyed",
        script: "local n = 0
                 function request() n = (n + 7919) % 100000; return wrk.format(nil, nil, {['X-Tenant'] = n}) end",
        is_forwarding: false,
        ..GET
    },
    Case {
        name: "1,000 routes, in turn",
        script: "local all, n = {}, 0
                 function init() for i = 0, 999 do all[i] = wrk.format('GET', '/small/' .. i .. '/x') end end
                 function request() n = n + 1; return all[n % 1000] end",
        setup: Setup { routes: 1000, has_tls: false },
        ..GET
    },
    Case { name: "GET over TLS", setup: Setup { routes: 1, has_tls: true }, ..GET },
    Case { name: "GET, 100 KB", path: "/large", ..GET },
    Case { name: "GET, 10 MB", path: "/huge", ..GET },
    Case { name: "POST, 1 MB", path: "/upload", script: "wrk.method = 'POST'; wrk.body = string.rep('x', 1e6)", ..GET },
];

/// What one round of load showed.
#[derive(Clone, Copy)]
struct Turn {
    micros_each: f64,
    p99_millis: f64,
}

fn main() {
    let filter = env::args()
        .skip(1)
        .find(|arg| !arg.starts_with('-'))
        .unwrap_or_default();
    let bench = Bench::new();
    let upstream = bench.upstream();
    if filter == "monitoring" {
        monitoring::scrapes(&bench, &upstream);
        return monitoring::overhead(&bench, &upstream);
    }

    println!(
        "| case | Fusebox, µs | nginx, µs | CPU against nginx | against Traefik | p99 against nginx | MB: Fusebox, nginx |"
    );
    println!("|---|---|---|---|---|---|---|");
    for case in CASES.iter().filter(|case| case.name.contains(&filter)) {
        let proxies = [
            bench.fusebox(&upstream, case.setup, ""),
            bench.nginx(&upstream, case.setup),
        ];
        let traefik = case
            .is_forwarding
            .then(|| bench.traefik(&upstream, case.setup));
        let rounds = [(); ROUNDS].map(|()| {
            (
                proxies.each_ref().map(|proxy| load(&bench, proxy, case)),
                traefik.as_ref().map(|traefik| load(&bench, traefik, case)),
            )
        });
        let of_pair = |figure: fn([Turn; 2]) -> f64| median(rounds.map(|(pair, _)| figure(pair)));
        let against_traefik = median(rounds.map(|([ours, _], theirs)| {
            theirs.map_or(0.0, |theirs| ours.micros_each / theirs.micros_each)
        }));
        println!(
            "| {} | {:.1} | {:.1} | {:.2}x | {} | {:.2}x | {:.0}, {:.0} |",
            case.name,
            of_pair(|[ours, _]| ours.micros_each),
            of_pair(|[_, theirs]| theirs.micros_each),
            of_pair(|[ours, theirs]| ours.micros_each / theirs.micros_each),
            traefik.map_or(String::new(), |_| format!("{against_traefik:.2}x")),
            of_pair(|[ours, theirs]| ours.p99_millis / theirs.p99_millis),
            proxies[0].resident_mb(),
            proxies[1].resident_mb(),
        );
    }
}

fn median<const N: usize>(mut figures: [f64; N]) -> f64 {
    *figures.select_nth_unstable_by(N / 2, f64::total_cmp).1
}

fn load(bench: &Bench, proxy: &Server, case: &Case) -> Turn {
    const REPORT: &str =
        "function done(all, latency) print('TURN', all.requests, latency:percentile(99)) end";
    let script = bench.path("load.lua");
    fs::write(&script, [case.script, REPORT].join("\n")).unwrap();
    let before = proxy.cpu_seconds();
    let output = Command::new("taskset")
        .args(["-c", "1", "wrk", "-t1", "-c64", "-d", SECONDS, "-s"])
        .arg(script)
        .arg(format!(
            "http{}://{}{}",
            if case.setup.has_tls { "s" } else { "" },
            proxy.address,
            case.path
        ))
        .output()
        .unwrap();
    let used = proxy.cpu_seconds() - before;

    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "wrk failed; install it with `apt-get install wrk`"
    );
    assert_eq!(report.contains("Non-2xx"), case.path == REFUSED, "{report}");
    assert!(!report.contains("Socket errors"), "{report}");
    let mut figures = report
        .split_once("TURN")
        .unwrap()
        .1
        .split_whitespace()
        .map(|number| number.parse::<f64>().unwrap());
    Turn {
        micros_each: used * 1e6 / figures.next().unwrap(),
        p99_millis: figures.next().unwrap() / 1e3,
    }
}
