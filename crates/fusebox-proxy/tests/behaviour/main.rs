//! The proxy between real sockets on loopback.

mod answers;
mod breaker;
mod forwarding;
mod rig;
