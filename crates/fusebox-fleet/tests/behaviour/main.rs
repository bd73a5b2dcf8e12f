//! Replicas as tasks, against real Redis servers on loopback. Those keep their own time, so these
//! tests cannot use the manual clock throughout.
#![cfg(unix)]

mod deployments;
mod limits;
mod outages;
mod overrides;
mod probes;
mod redis;
mod replica;
mod trips;
