use std::pin::pin;

use fusebox::breaker::State;
use fusebox::stream::GuardStream;
use fusebox::{Clock, Error};
use futures_lite::{Stream, StreamExt, stream};

use crate::pipeline::Kit;
use crate::support::{DOWN, Script, Task, UP, millis};

fn every(kit: &Kit, gaps: Vec<u64>) -> impl Stream<Item = Result<u32, &'static str>> + use<> {
    let clock = Clock::from(&kit.clock);
    stream::iter(gaps)
        .then(move |gap| clock.sleep(millis(gap)))
        .map(|()| UP)
}

#[test]
fn a_subscription_is_one_call_that_ends_at_its_first_error() {
    let kit = Kit::new();
    let collect = |items: Vec<_>| {
        kit.finish(
            stream::iter(items)
                .guarded(kit.all().build())
                .collect::<Vec<_>>(),
        )
        .0
    };
    assert_eq!(collect(vec![UP; 3]), vec![Ok(7); 3]);
    assert_eq!(
        collect(vec![UP, DOWN, UP]),
        [Ok(7), Err(Error::Inner("down"))]
    );
    assert_eq!(
        (kit.window(), kit.rate_limiter.metrics().granted),
        ((2, 1, 0), 2)
    );

    kit.breaker.transition_to(State::Open);
    assert!(matches!(
        collect(vec![UP])[..],
        [Err(Error::BreakerOpen(_))]
    ));
}

#[test]
fn it_holds_its_slot_until_dropped_and_a_reader_that_has_had_enough_is_a_success() {
    let kit = Kit::new();
    let mut endless = Box::pin(stream::repeat(UP).guarded(kit.all().build()));
    kit.finish(endless.next());
    assert_eq!(kit.bulkhead.metrics().available, 0);
    drop(endless);
    assert_eq!(
        (kit.bulkhead.metrics().available, kit.window()),
        (1, (1, 0, 0))
    );

    drop(Task::waiting(
        every(&kit, vec![100]).guarded(kit.all().build()).count(),
    ));
    assert_eq!(
        (kit.bulkhead.metrics().available, kit.window()),
        (1, (1, 0, 0))
    );
}

#[test]
fn the_time_limit_is_for_each_item_and_slowness_is_up_to_the_first() {
    let kit = Kit::new();
    let items = every(&kit, vec![100, 1900, 1900, 2100]).guarded(kit.all().build());
    let (items, took) = kit.finish(items.collect::<Vec<_>>());
    assert!(matches!(
        items[..],
        [Ok(7), Ok(7), Ok(7), Err(Error::TimedOut(_))]
    ));
    assert_eq!((took, kit.window()), (5900, (1, 1, 0)));
}

#[test]
fn a_slow_reader_is_not_timed_out() {
    let kit = Kit::new();
    let mut items = pin!(every(&kit, vec![100, 100]).guarded(kit.time_limiter.clone()));
    kit.finish(items.next());
    kit.clock.advance(millis(60_000));
    assert_eq!(kit.finish(items.next()).0, Some(Ok(7)));
}

#[test]
fn a_retry_subscribes_again_after_its_wait() {
    let kit = Kit::new();
    let source = Script::new(
        &kit.clock,
        [vec![Ok(1), DOWN], vec![DOWN], vec![Ok(1), Ok(2)]],
    );
    let items = kit.all().build().stream(|| stream::iter(source.call()));
    assert_eq!(
        kit.finish(items.collect::<Vec<_>>()).0,
        [Ok(1), Ok(1), Ok(2)]
    );
    assert_eq!(
        (source.calls(), kit.window()),
        (vec![0, 1000, 2000], (3, 2, 0))
    );
}

#[test]
fn an_endless_stream_passes_its_probe_with_its_first_item() {
    let kit = Kit::new();
    kit.breaker.transition_to(State::HalfOpen);
    let mut endless = pin!(stream::repeat(UP).guarded(kit.breaker.clone()));
    kit.finish(endless.next());
    assert_eq!(kit.breaker.state(), State::Closed);
}

#[test]
fn a_stream_that_never_has_to_wait_still_meets_its_deadline() {
    let kit = Kit::new();
    let ticking = stream::repeat(UP).inspect(|_| kit.clock.advance(millis(400)));
    let items = kit
        .finish(
            ticking
                .guarded(kit.all().deadline(millis(1000)).build())
                .collect::<Vec<_>>(),
        )
        .0;
    assert!(matches!(
        items[..],
        [Ok(7), Ok(7), Ok(7), Err(Error::TimedOut(_))]
    ));
}
