//! One sidecar's proxy and two consumers, under ten minutes of random faults:
//! `cargo bench --bench soak [-- MINUTES [SEED]]`. It needs NATS and RabbitMQ 4, which
//! `scripts/test` installs. It fails unless memory and descriptors stay flat, and every message is
//! accounted for.

mod broker;
mod changes;
mod clients;
mod config;
mod fates;
mod orders;
mod rig;
#[path = "../servers/mod.rs"]
mod servers;
mod service;
mod sidecar;

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use fastrand::Rng;
use tokio::signal::ctrl_c;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::clients::Outcomes;
use self::fates::Fates;
use self::rig::Rig;

/// How much higher memory may peak late in a process's life than earlier.
const FLAT: f64 = 1.1;
/// Long enough for idle connections to be closed.
const REST: Duration = Duration::from_secs(60);
/// How long a run may take beyond its minutes of faults.
const MAX_OVERTIME: Duration = Duration::from_secs(900);

#[tokio::main]
async fn main() -> ExitCode {
    let mut numbers = env::args().filter_map(|arg| arg.parse::<u64>().ok());
    let minutes = numbers.next().unwrap_or(10).max(3);
    let seed = numbers.next().unwrap_or(1);
    let limit = Duration::from_secs(60 * minutes) + MAX_OVERTIME;
    // The brokers have process groups of their own, so Ctrl-C reaches them only by being dropped.
    let failures = tokio::select! {
        result = timeout(limit, soak(minutes as usize, seed)) => {
            result.unwrap_or_else(|_| vec![format!("the run took over {limit:?}")])
        }
        _ = ctrl_c() => vec!["the run was interrupted".into()],
    };
    println!("the sidecar's log: {}", sidecar::LOG);
    for failure in &failures {
        eprintln!("FAILED: {failure}");
    }
    if failures.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Returns the reasons to fail the run.
async fn soak(minutes: usize, seed: u64) -> Vec<String> {
    let mut random = Rng::with_seed(seed);
    let mut rig = Rig::start().await;
    let descriptors_before = rig.sidecar.server.descriptors();
    let outcomes = Outcomes::default();
    let mut clients = clients::start(rig.sidecar.server.address, seed, &outcomes);
    let mut publishing: JoinSet<()> = rig
        .producers
        .iter()
        .map(|producer| producer.clone().run(random.fork()))
        .collect();

    println!("| minute | sidecar | peak MB | peak descriptors | requests | messages |");
    println!("|---|---|---|---|---|---|");
    // Only the first third restarts the sidecar, since a restart would hide a leak.
    let mut steady_peaks = Vec::new();
    for minute in 1..=minutes {
        let restarts_sidecar = minute <= minutes / 3;
        let peaks = rig
            .undergo(changes::one_minute(&mut random, restarts_sidecar))
            .await;
        let phase = if restarts_sidecar {
            "restarting"
        } else {
            "steady"
        };
        let requests: u64 = outcomes.lock().values().sum();
        let messages: usize = rig
            .producers
            .iter()
            .map(|producer| producer.confirmed.lock().len())
            .sum();
        println!(
            "| {minute} | {phase} | {:.1} | {} | {requests} | {messages} |",
            peaks.memory_mb, peaks.descriptors
        );
        steady_peaks.extend((!restarts_sidecar).then_some(peaks.memory_mb));
    }
    clients.shutdown().await;
    match rig.drain().await {
        Some(time) => println!("\ndrained {time:.0?} after the last fault"),
        None => println!("\nnot drained: messages are still held or queued"),
    }
    publishing.shutdown().await;
    sleep(REST).await;

    let descriptors_after = rig.sidecar.server.descriptors();
    let mut failures = Vec::new();
    println!("\n{}", Fates::HEADER);
    for (broker, fates) in rig.finish().await {
        println!("{}", fates.row(broker));
        failures.extend(
            fates
                .failures()
                .iter()
                .map(|failure| format!("{broker}: {failure}")),
        );
    }
    println!("\noutcomes: {:?}", outcomes.lock());
    println!("descriptors at rest: {descriptors_before} before, {descriptors_after} after");
    let checks = [
        (
            outcomes.lock().contains_key(clients::WRONG),
            "clients got wrong responses",
        ),
        (descriptors_after > descriptors_before, "descriptors leaked"),
        (has_grown(&steady_peaks), "memory grew"),
    ];
    failures.extend(
        checks
            .iter()
            .filter(|(failed, _)| *failed)
            .map(|(_, why)| why.to_string()),
    );
    failures.append(&mut rig.sidecar.bad_exits);
    failures
}

/// Compares the two halves of one process's peaks. Its first minute is a warm-up, if the run is
/// long enough to leave that out.
fn has_grown(peaks: &[f64]) -> bool {
    let half = ((peaks.len() - 1) / 2).max(1);
    let (earlier, later) = peaks[peaks.len() - 2 * half..].split_at(half);
    let highest = |peaks: &[f64]| peaks.iter().copied().fold(0.0, f64::max);
    highest(later) > FLAT * highest(earlier)
}
