//! The `fusebox` binary, run as a user runs it.
#![cfg(unix)]

mod check;
mod consume;
mod demo;
mod monitoring;
mod policies;
mod reload;
mod remote;
mod run;
mod stress;
mod support;
mod tls;
