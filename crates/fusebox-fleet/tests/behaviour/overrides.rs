use fusebox::breaker::{self, Cause, Override, State};
use fusebox::component::Health;
use fusebox::{Breaker, Registry};

use crate::redis::Redis;
use crate::replica::{LONG, Replica, a_heartbeat, cable, eventually};

#[tokio::test]
async fn an_override_reaches_all_and_binds_later_ones_until_it_is_lifted() {
    let redis = Redis::start();
    for (order, state, lift) in [
        (Override::ForceOpen, State::ForcedOpen, Override::Close),
        (Override::Disable, State::Disabled, Override::Reset),
    ] {
        let [a, b] = Replica::several(&redis, LONG).await;
        assert_eq!(a.breaker.state(), State::Closed);
        a.steer(order);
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
    a_heartbeat().await;
    assert_eq!([a, b, c].map(|it| it.breaker.state()), [State::Closed; 3]);
}

#[tokio::test]
async fn a_breaker_that_is_declared_later_is_bound_too() {
    let redis = Redis::start();
    let [a, b] = Replica::several(&redis, LONG).await;
    let declare = |it: &Replica| {
        it.registry
            .configure::<Breaker>("new", breaker::Settings::default())
            .unwrap()
    };
    a.registry.steer(&declare(&a), Override::ForceOpen);
    a_heartbeat().await;
    let late = declare(&b);
    eventually("it is bound", || late.state() == State::ForcedOpen).await;
}

#[tokio::test]
async fn a_replica_that_was_away_cannot_bring_a_lifted_one_back_even_to_an_emptied_redis() {
    for (is_given_while_away, is_emptied) in [(false, true), (true, false)] {
        let redis = Redis::start();
        let (settings, plug) = cable(&redis).await;
        let away = Replica::with(settings, LONG, Registry::new()).await;
        let home = Replica::new(&redis, LONG).await;
        if !is_given_while_away {
            home.steer(Override::ForceOpen);
            away.becomes(State::ForcedOpen).await;
        }
        plug.send(false).unwrap();
        away.has_health(Health::Degraded).await;
        if is_given_while_away {
            away.steer(Override::ForceOpen);
        }
        a_heartbeat().await;
        home.steer(Override::Close);
        eventually("it is stored", || {
            redis
                .cli(&["HGET", "fusebox:v1:{shop}:orders", "inventory"])
                .contains("close")
        })
        .await;
        if is_emptied {
            redis.cli(&["FLUSHALL"]);
        }
        plug.send(true).unwrap();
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
    let (settings, plug) = cable(&redis).await;
    let away = Replica::with(settings, LONG, Registry::new()).await;
    let all = Replica::several::<3>(&redis, LONG).await;
    plug.send_replace(false);
    away.has_health(Health::Degraded).await;
    away.steer(Override::Close);
    a_heartbeat().await;
    all.iter().for_each(Replica::trip);
    plug.send_replace(true);
    away.becomes(State::Open).await;
    a_heartbeat().await;
    assert!(
        all.iter()
            .all(|it| matches!(it.breaker.status().cause, Cause::Tripped(_)))
    );
}
