//! The seeded sequence of faults, restarts and reloads.

use std::iter::repeat_n;
use std::time::Duration;

use fastrand::Rng;

use crate::orders::BAD_PERCENT;
use crate::service::Fault;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    Service(Fault),
    BadPercent(u8),
    Reload { concurrency: u8 },
    RestartNats,
    RestartRabbitMq,
    TerminateSidecar,
    KillSidecar,
}

/// One minute's changes, each with the pause that follows it. Every minute has the same kinds in a
/// new order, so a short run meets them all, and two minutes' peaks can be compared.
pub(crate) fn one_minute(random: &mut Rng, restarts_sidecar: bool) -> Vec<(Change, Duration)> {
    let mut changes = vec![
        Change::RestartNats,
        Change::RestartNats,
        Change::RestartRabbitMq,
    ];
    changes.extend(Fault::ALL.repeat(2).into_iter().map(Change::Service));
    changes.extend(repeat_n(Change::Service(Fault::None), 16));
    for _ in 0..4 {
        changes.push(Change::BadPercent(random.u8(BAD_PERCENT)));
        changes.push(Change::Reload {
            concurrency: random.u8(4..32),
        });
    }
    changes.extend([*BAD_PERCENT.start(), *BAD_PERCENT.end()].map(Change::BadPercent));
    if restarts_sidecar {
        changes.extend([Change::TerminateSidecar, Change::KillSidecar].repeat(2));
    }
    random.shuffle(&mut changes);

    let weights: Vec<u32> = changes.iter().map(|_| random.u32(2..30)).collect();
    let unit = Duration::from_secs(60) / weights.iter().sum::<u32>();
    changes
        .into_iter()
        .zip(weights)
        .map(|(change, weight)| (change, unit * weight))
        .collect()
}
