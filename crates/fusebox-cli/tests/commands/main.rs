//! The `fusebox` binary, run as a user runs it.
#![cfg(unix)]

mod check;
mod consume;
mod demo;
mod reload;
mod run;
mod support;
