//! Replicas as tasks, against real Redis servers on loopback. Redis keeps its own time, so these
//! tests wait for conditions.
#![cfg(unix)]

mod deployments;
mod limits;
mod outages;
mod overrides;
mod probes;
mod redis;
mod replica;
mod trips;
