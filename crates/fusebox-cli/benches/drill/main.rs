//! The same load on the same upstream, which fails, recovers, hangs and recovers, with no protection
//! and through each proxy: `cargo bench --bench drill`. It needs `nginx` and `traefik`, prints a
//! table, and draws `docs/drill.svg`.

mod chart;
mod contenders;
mod load;
#[path = "../servers/mod.rs"]
mod servers;
mod upstream;

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use self::contenders::Contender;
use self::load::{Outcome, Request};
use self::servers::Bench;
use self::upstream::{Script, Upstream};

/// How soon a proxy recovers depends on where in its wait the outage ends, so each round's outages
/// are longer by a share of that wait.
const ROUNDS: u32 = 5;

/// What one contender's clients and upstream saw in one round.
struct Round {
    contender: Contender,
    script: Script,
    requests: Vec<Request>,
    /// When each request came that the upstream could not serve.
    wasted: Vec<Duration>,
}

impl Round {
    fn count(&self, outcome: Outcome) -> usize {
        self.requests
            .iter()
            .filter(|request| request.outcome == outcome)
            .count()
    }

    /// For each outage, the time from its end to the last request that got no real response.
    fn recoveries(&self) -> [Duration; 2] {
        self.script.outages.clone().map(|outage| {
            let after = outage.end..outage.end + upstream::RESPITE;
            let requests = self
                .requests
                .iter()
                .filter(|request| after.contains(&request.sent));
            let last = requests
                .filter(|request| request.outcome != Outcome::Real)
                .map(|request| request.sent)
                .max();
            last.unwrap_or(outage.end).saturating_sub(outage.end)
        })
    }
}

#[tokio::main]
async fn main() {
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let outage = Duration::from_secs(8) + contenders::OPEN_WAIT * round / ROUNDS;
        rounds.extend(take_turn(Script::new(outage)).await);
    }
    println!("| | wasted requests | errors | fallbacks | p99, ms | time to recover, s |");
    println!("|---|---|---|---|---|---|");
    for contender in Contender::ALL {
        report(
            contender,
            &rounds
                .iter()
                .filter(|round| round.contender == contender)
                .collect::<Vec<_>>(),
        );
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/drill.svg");
    chart::draw(
        path,
        rounds
            .chunks(Contender::ALL.len())
            .nth(ROUNDS as usize / 2)
            .unwrap(),
    )
    .unwrap();
}

/// All the contenders at once, each with an upstream of its own.
async fn take_turn(script: Script) -> Vec<Round> {
    let bench = Bench::new();
    let entrants = Contender::ALL.map(|contender| {
        let upstream = Upstream::start(script.clone());
        let proxy = contender.start(&bench, &upstream);
        (contender, upstream, proxy)
    });
    let start = Instant::now();
    join_all(entrants.map(async |(contender, upstream, proxy)| {
        upstream.follow_script_from(start);
        let address = proxy
            .as_ref()
            .map_or(upstream.address, |proxy| proxy.address);
        let requests = load::run(address, start, script.end()).await;
        Round {
            contender,
            script: script.clone(),
            requests,
            wasted: upstream.wasted(),
        }
    }))
    .await
}

fn report(contender: Contender, rounds: &[&Round]) {
    let mean = |count: &dyn Fn(&Round) -> usize| {
        rounds.iter().map(|round| count(round)).sum::<usize>() as f64 / rounds.len() as f64
    };
    let mut times: Vec<_> = rounds
        .iter()
        .flat_map(|round| &round.requests)
        .map(|request| request.took)
        .collect();
    times.sort();
    let recoveries: Vec<_> = rounds.iter().flat_map(|round| round.recoveries()).collect();
    println!(
        "| {} | {:.0} | {:.0} | {:.0} | {:.0} | {:.2} |",
        contender.name(),
        mean(&|round| round.wasted.len()),
        mean(&|round| round.count(Outcome::Error)),
        mean(&|round| round.count(Outcome::Fallback)),
        times[times.len() * 99 / 100].as_secs_f64() * 1e3,
        recoveries.iter().sum::<Duration>().as_secs_f64() / recoveries.len() as f64,
    );
}
