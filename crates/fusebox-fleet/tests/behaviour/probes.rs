use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use fusebox::breaker::{Cause, Permit, State};
use fusebox::events::EventKind;
use fusebox::{Outcome, Pattern, Registry};
use serde_json::Value;

use crate::redis::Redis;
use crate::replica::{PROBES, Replica, eventually, proxy, redis_time};

const WAIT: Duration = Duration::from_secs(1);

fn causes(replica: &Replica) -> Vec<Cause> {
    let events = replica.breaker.events().into_iter();
    events
        .filter_map(|event| {
            if let EventKind::Transition(change) = event.kind {
                Some(change.cause)
            } else {
                None
            }
        })
        .collect()
}

/// Returns the fleet's record of the breaker's trip.
fn stored_trip(redis: &Redis) -> Value {
    serde_json::from_str(&redis.cli(&["HGET", "fusebox:v1:{shop}:trips", "inventory"])).unwrap()
}

fn failed_rounds(all: &[Replica]) -> u32 {
    all.iter()
        .flat_map(causes)
        .filter(|cause| matches!(cause, Cause::ProbesFailed(_)))
        .count() as u32
}

#[tokio::test]
async fn the_fleet_probes_as_one_breaker_would_and_one_good_round_closes_the_adopters() {
    let redis = Redis::start();
    let mut all = Replica::several::<9>(&redis, WAIT).await;
    let started = Instant::now();
    all[..5].iter().for_each(Replica::trip);
    for replica in &mut all {
        replica.becomes(State::Open).await;
        replica.is_failing.store(true, SeqCst);
        replica.keep_calling();
    }
    eventually("three failed rounds", || failed_rounds(&all) >= 3).await;
    assert!(started.elapsed() > 2 * WAIT, "a round did not wait");
    assert_eq!(
        all.iter()
            .map(|replica| replica.calls.load(SeqCst))
            .sum::<u32>(),
        3 * PROBES
    );

    for replica in &all {
        replica.is_failing.store(false, SeqCst);
    }
    for replica in &all {
        replica.becomes(State::Closed).await;
        let own = causes(replica);
        let had_evidence = own
            .iter()
            .any(|cause| matches!(cause, Cause::Tripped(_) | Cause::ProbesFailed(_)));
        assert!(
            own.last() == Some(&Cause::ProbesSucceeded)
                || !had_evidence && own.last() == Some(&Cause::OthersRecovered),
            "{own:?}"
        );
    }
    assert_eq!(failed_rounds(&all), 3);
}

#[tokio::test]
async fn a_sick_prober_cannot_keep_the_healthy_open() {
    let redis = Redis::start();
    let mut all = Replica::several::<3>(&redis, WAIT).await;
    all[..2].iter().for_each(Replica::trip);
    all[0].keep_calling();
    eventually("the sick one has probed", || failed_rounds(&all) == 1).await;
    all[1].is_failing.store(false, SeqCst);
    all[1].keep_calling();
    all[1].becomes(State::Closed).await;
    all[2].becomes(State::Closed).await;
    eventually("the sick one has failed twice more", || {
        failed_rounds(&all) >= 3
    })
    .await;
    assert_eq!(
        [&all[1], &all[2]].map(|replica| replica.breaker.state()),
        [State::Closed; 2]
    );
}

#[tokio::test]
async fn the_turn_outlives_no_prober_that_is_gone_or_idle() {
    for is_gone in [true, false] {
        let redis = Redis::start();
        let (settings, switch) = proxy(&redis).await;
        let prober = Replica::with(settings, WAIT, Registry::new()).await;
        let [voter, other] = Replica::several(&redis, WAIT).await;
        prober.trip();
        voter.trip();
        other.becomes(State::Open).await;
        let mut probe = None;
        eventually("the prober has the turn", || {
            probe = prober.breaker.try_acquire().ok();
            probe.is_some()
        })
        .await;
        if is_gone {
            switch.send_replace(false);
        } else {
            probe.take().unwrap().release();
        }
        let mut next_probe = None;
        eventually("the other replica may probe", || {
            next_probe = other.breaker.try_acquire().ok();
            next_probe.is_some()
        })
        .await;
        // The turn was passed on. Had each replica been left to probe for itself, nobody would get it.
        assert_eq!(stored_trip(&redis)["prober"], other.name());
        next_probe.take().unwrap().record(Outcome::Success);
        for _ in 1..PROBES {
            other.breaker.call(|| Ok::<_, ()>(())).unwrap();
        }
        other.becomes(State::Closed).await;
    }
}

#[tokio::test]
async fn with_too_few_calls_to_ration_each_probes_for_itself_and_adopted_trips_are_no_votes() {
    let redis = Redis::start();
    let all = Replica::several::<3>(&redis, WAIT).await;
    all[..2].iter().for_each(Replica::trip);
    all[2].becomes(State::Open).await;
    let may_probe = |replica: &Replica| replica.breaker.try_acquire().map(Permit::release).is_ok();
    eventually("all may probe", || all.iter().all(may_probe)).await;
    for _ in 0..PROBES {
        all[0].breaker.call(|| Ok::<_, ()>(())).unwrap();
    }
    all[2].becomes(State::Closed).await;
}

#[tokio::test]
async fn a_trip_that_its_voters_left_behind_lets_no_lone_replica_open_the_rest() {
    let redis = Redis::start();
    let gone = Replica::several::<3>(&redis, WAIT).await;
    gone[..2].iter().for_each(Replica::trip);
    gone[2].becomes(State::Open).await;
    drop(gone);
    eventually("nobody has probed for over 5 s", || {
        redis_time(&redis) > stored_trip(&redis)["activeAt"].as_u64().unwrap() + 5000
    })
    .await;
    let mut all = Replica::several::<3>(&redis, WAIT).await;
    all[0].trip();
    all[0].keep_calling();
    eventually("two failed rounds", || failed_rounds(&all) >= 2).await;
    assert_eq!(causes(&all[1]), []);
}
