//! The `fusebox` binary, run as a user runs it.
#![cfg(unix)]

mod check;
mod consume;
mod demo;
mod fleet;
mod monitoring;
mod policies;
#[path = "../../../fusebox-fleet/tests/behaviour/redis.rs"]
mod redis;
mod reload;
mod remote;
mod run;
mod stress;
mod support;
mod tls;
