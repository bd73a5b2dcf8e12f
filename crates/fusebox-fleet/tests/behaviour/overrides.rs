use fusebox::breaker::{self, Cause, Override, State};
use fusebox::component::Health;
use fusebox::{Breaker, Registry};

use crate::redis::Redis;
use crate::replica::{LONG, Replica, eventually, everyone_syncs, proxy};

#[tokio::test]
async fn an_override_reaches_all_and_binds_later_ones_until_it_is_lifted() {
    let redis = Redis::start();
    for (action, state, lift) in [
        (Override::ForceOpen, State::ForcedOpen, Override::Close),
        (Override::Disable, State::Disabled, Override::Reset),
    ] {
        let [a, b] = Replica::several(&redis, LONG).await;
        assert_eq!(a.breaker.state(), State::Closed);
        a.steer(action);
        b.becomes(state).await;
        drop((a, b));
        let [c, d] = Replica::several(&redis, LONG).await;
        assert_eq!(c.breaker.state(), state);
        d.steer(lift);
        c.becomes(State::Closed).await;
    }
}

#[tokio::test]
async fn close_on_a_closed_replica_closes_one_that_tripped_alone_and_ends_the_fleets_trip() {
    let redis = Redis::start();
    let [a, b, c] = Replica::several(&redis, LONG).await;
    a.trip();
    b.steer(Override::Close);
    a.becomes(State::Closed).await;
    a.trip();
    b.trip();
    c.becomes(State::Open).await;
    c.steer(Override::Close);
    everyone_syncs(&redis).await;
    assert_eq!(
        [a, b, c].map(|replica| replica.breaker.state()),
        [State::Closed; 3]
    );
}

#[tokio::test]
async fn a_breaker_that_is_declared_later_is_bound_too() {
    let redis = Redis::start();
    let [a, b] = Replica::several(&redis, LONG).await;
    let declare = |replica: &Replica| {
        replica
            .registry
            .configure::<Breaker>("new", breaker::Settings::default())
            .unwrap()
    };
    a.registry.steer(&declare(&a), Override::ForceOpen);
    everyone_syncs(&redis).await;
    let late = declare(&b);
    eventually("the override applies", || late.state() == State::ForcedOpen).await;
}

#[tokio::test]
async fn a_replica_that_was_away_cannot_bring_a_lifted_one_back_even_to_an_emptied_redis() {
    for (is_given_while_away, is_emptied) in [(false, true), (true, false)] {
        let redis = Redis::start();
        let (settings, switch) = proxy(&redis).await;
        let away = Replica::with(settings, LONG, Registry::new()).await;
        let home = Replica::new(&redis, LONG).await;
        if !is_given_while_away {
            home.steer(Override::ForceOpen);
            away.becomes(State::ForcedOpen).await;
        }
        switch.send(false).unwrap();
        away.has_health(Health::Degraded).await;
        if is_given_while_away {
            away.steer(Override::ForceOpen);
        }
        everyone_syncs(&redis).await;
        home.steer(Override::Close);
        eventually("the override is stored", || {
            redis
                .cli(&["HGET", "fusebox:v1:{shop}:orders", "inventory"])
                .contains("close")
        })
        .await;
        if is_emptied {
            redis.cli(&["FLUSHALL"]);
        }
        switch.send(true).unwrap();
        away.becomes(State::Closed).await;
        away.has_health(Health::Up).await;
        assert_eq!(
            (
                home.breaker.state(),
                Replica::new(&redis, LONG).await.breaker.state()
            ),
            (State::Closed, State::Closed)
        );
    }
}

#[tokio::test]
async fn a_close_that_arrives_late_ends_no_later_trip() {
    let redis = Redis::start();
    let (settings, switch) = proxy(&redis).await;
    let away = Replica::with(settings, LONG, Registry::new()).await;
    let all = Replica::several::<3>(&redis, LONG).await;
    switch.send_replace(false);
    away.has_health(Health::Degraded).await;
    away.steer(Override::Close);
    everyone_syncs(&redis).await;
    all.iter().for_each(Replica::trip);
    switch.send_replace(true);
    away.becomes(State::Open).await;
    everyone_syncs(&redis).await;
    assert!(
        all.iter()
            .all(|replica| matches!(replica.breaker.status().cause, Cause::Tripped(_)))
    );
}
