use fusebox::breaker::{Settings, State};
use fusebox::events::Interest;
use fusebox::{
    Breaker, ManualClock, Names, Pattern, PatternKind, Pipeline, Registry, Retry, retry,
};

use crate::support::secs;

#[test]
fn a_name_gives_one_shared_instance() {
    let registry = Registry::new();
    let made: Breaker = registry.configure("db", Settings::default()).unwrap();
    made.transition_to(State::ForcedOpen);
    assert_eq!(
        registry.get::<Breaker>("db").unwrap().state(),
        State::ForcedOpen
    );

    registry
        .configure::<Breaker>(
            "db",
            Settings {
                latency: true,
                ..Settings::default()
            },
        )
        .unwrap();
    assert!(made.settings().latency);
    assert_eq!(made.state(), State::ForcedOpen);
}

#[test]
fn errors_name_the_instance() {
    let registry = Registry::new();
    let breaker = Breaker::builder("db").build().unwrap();
    registry.insert(breaker.clone()).unwrap();
    let bad = Settings {
        probe_timeout: secs(0),
        ..Settings::default()
    };

    let unknown = registry.get::<Breaker>("bd").unwrap_err().to_string();
    assert_eq!(
        unknown,
        r#"no breaker is named "bd"; declare it, or correct the name"#
    );
    assert!(
        registry
            .insert(breaker)
            .unwrap_err()
            .to_string()
            .contains(r#""db" is registered"#)
    );
    let invalid = registry
        .configure::<Breaker>("db", bad)
        .unwrap_err()
        .to_string();
    assert_eq!(
        invalid,
        r#"breaker "db": `probe_timeout` is 0ns, but must be at least 1ms"#
    );
}

#[test]
fn lists_by_name_and_forgets() {
    let registry = Registry::new();
    for name in ["c", "a", "b"] {
        registry
            .configure::<Breaker>(name, Settings::default())
            .unwrap();
    }
    assert_eq!(registry.remove::<Breaker>("b").unwrap().name(), "b");
    let all = registry.all::<Breaker>();
    assert_eq!(
        all.iter().map(Breaker::name).collect::<Vec<_>>(),
        ["a", "c"]
    );
}

#[test]
fn a_subscription_covers_present_and_future_instances_on_its_clock() {
    let clock = ManualClock::new();
    let registry = Registry::with_clock(&clock);
    let old: Breaker = registry.configure("old", Settings::default()).unwrap();
    let events = registry.subscribe(Interest::Changes);
    let new: Breaker = registry.configure("new", Settings::default()).unwrap();
    clock.advance(secs(3));
    for breaker in [new, old] {
        breaker.transition_to(State::Open);
        let event = events.try_next().unwrap();
        assert_eq!((event.name(), event.at), (breaker.name(), clock.now()));
    }
}

#[test]
fn an_instance_that_is_put_back_reports_each_event_once() {
    let registry = Registry::new();
    let events = registry.subscribe(Interest::Changes);
    let breaker: Breaker = registry.configure("db", Settings::default()).unwrap();
    registry
        .insert(registry.remove::<Breaker>("db").unwrap())
        .unwrap();
    breaker.transition_to(State::Open);
    assert_eq!(std::iter::from_fn(|| events.try_next()).count(), 1);
}

#[test]
fn a_pipeline_is_made_of_what_has_its_name_and_every_name_must_be_known() {
    let registry = Registry::with_clock(&ManualClock::skipping_waits());
    let breaker: Breaker = registry.configure("db", Settings::default()).unwrap();
    registry
        .configure::<Retry>("patient", retry::Settings::default())
        .unwrap();
    let failures_after = |pipeline: Pipeline| {
        breaker.reset();
        pipeline.call(|| Err::<(), _>("down")).unwrap_err();
        breaker.metrics().window.failed
    };
    let names = Names {
        name: Some("db"),
        retry: Some("patient"),
        ..Names::NONE
    };
    assert_eq!(failures_after(registry.pipeline("db").unwrap()), 1);
    assert_eq!(failures_after(registry.pipeline_of(&names).unwrap()), 3);
    registry.set_order([PatternKind::Breaker, PatternKind::Retry]);
    assert_eq!(failures_after(registry.pipeline_of(&names).unwrap()), 1);

    let error = |names| registry.pipeline_of(&names).unwrap_err().to_string();
    assert!(
        error(Names {
            name: Some("bd"),
            ..names
        })
        .starts_with(r#"no policy is named "bd""#)
    );
    assert!(
        error(Names {
            retry: Some("db"),
            ..names
        })
        .starts_with(r#"no retry is named "db""#)
    );
}
