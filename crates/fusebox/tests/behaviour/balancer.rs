use std::sync::Arc;

use fusebox::breaker::State;
use fusebox::pipeline::{Attempt, Balancer, Call, Ending, Endpoint, Guards, Next};
use fusebox::{Breaker, Outcome, PatternKind};
use futures_lite::future::block_on;

use crate::pipeline::Kit;
use crate::support::{Task, secs};

const FAILURE: Ending = Ending::Completed(Outcome::Failure);

/// An endpoint whose address is its own breaker.
fn endpoint(kit: &Kit, name: &str) -> Endpoint<Breaker> {
    let breaker = Breaker::builder(name).clock(&kit.clock).build().unwrap();
    Endpoint::new(name, breaker.clone(), Guards::default().breaker(breaker))
}

fn balancer(kit: &Kit, names: &[&str]) -> Balancer<Breaker> {
    Balancer::new(names.iter().map(|name| endpoint(kit, name)).collect()).unwrap()
}

fn attempt(
    kit: &Kit,
    balancer: &Balancer<Breaker>,
    call: &mut Call,
) -> (Attempt, Arc<Endpoint<Breaker>>) {
    kit.finish(balancer.attempt(call)).0.unwrap()
}

#[test]
fn retries_go_to_endpoints_not_yet_tried_unless_the_breaker_is_outside_the_retry() {
    for (order, distinct) in [
        (vec![], 3),
        (vec![PatternKind::Breaker, PatternKind::Retry], 1),
    ] {
        let kit = Kit::new();
        let balancer = balancer(&kit, &["a", "b", "c"]);
        let mut call = kit.all().order(order).build().begin();
        let mut names = Vec::new();
        for next in [Next::Retry, Next::Retry, Next::Done] {
            let record = attempt(&kit, &balancer, &mut call).0.finish(FAILURE);
            assert_eq!(call.conclude(&record), next);
            names.push(record.endpoint.unwrap());
        }
        names.sort();
        names.dedup();
        assert_eq!(names.len(), distinct);
    }
}

#[test]
fn a_retry_chooses_after_its_backoff_among_the_endpoints_that_there_are_then() {
    let kit = Kit::new();
    let balancer = balancer(&kit, &["a", "b"]);
    let mut call = kit.all().build().begin();
    let (first, old) = attempt(&kit, &balancer, &mut call);
    assert_eq!(old.in_flight(), 1);
    assert_eq!(call.conclude(&first.finish(FAILURE)), Next::Retry);
    assert_eq!(old.in_flight(), 0);

    let mut retry = Task::waiting(balancer.attempt(&mut call));
    balancer.set_endpoints(vec![endpoint(&kit, "c")]).unwrap();
    let error = balancer.set_endpoints(Vec::new()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "`endpoints` is empty, but must be at least one"
    );
    kit.clock.advance(secs(1));
    let (second, _) = retry.run().unwrap().unwrap();
    assert_eq!(second.finish(FAILURE).endpoint.unwrap(), "c");
}

#[test]
fn an_endpoint_that_opens_while_an_attempt_queues_is_passed_over() {
    let kit = Kit::new();
    kit.let_calls_queue(secs(1));
    let balancer = balancer(&kit, &["a", "b"]);
    let order = [
        PatternKind::Retry,
        PatternKind::Bulkhead,
        PatternKind::Breaker,
    ];
    let pipeline = kit.all().order(order).build();
    let (holder, other) = block_on(balancer.attempt(&mut pipeline.begin())).unwrap();

    let mut call = pipeline.begin();
    let mut queued = Task::waiting(balancer.attempt(&mut call));
    let endpoints = balancer.endpoints();
    let chosen = endpoints
        .iter()
        .find(|endpoint| !Arc::ptr_eq(endpoint, &other));
    chosen.unwrap().address().transition_to(State::Open);
    drop(holder);
    let (_attempt, endpoint) = queued.run().unwrap().unwrap();
    assert!(Arc::ptr_eq(&endpoint, &other));
    assert_eq!(kit.bulkhead.metrics().in_flight, 1);
}
