//! The proxy between real sockets on loopback.

mod answers;
mod breaker;
mod forwarding;
mod retries;
mod rig;
mod uploads;
