//! The `fusebox` binary, run as a user runs it.
#![cfg(unix)]

mod agreement;
#[path = "../../../fusebox-queue/tests/brokers/servers.rs"]
#[expect(dead_code, reason = "the queue's tests use more of it")]
mod brokers;
mod check;
mod consume;
mod consumer_tls;
mod dead_letters;
mod demo;
mod deploy;
mod examples;
mod fleet;
mod help;
mod monitoring;
mod policies;
mod queues;
#[path = "../../../fusebox-fleet/tests/behaviour/redis.rs"]
mod redis;
mod reload;
mod remote;
mod run;
mod stress;
mod support;
mod tls;
