//! The `fusebox` binary, run as a user runs it.
#![cfg(unix)]

mod demo;
mod run;
mod support;
