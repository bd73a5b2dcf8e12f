//! The admin API, the metrics and the sinks, over HTTP on loopback.

mod actuator;
mod events;
mod guard;
mod health;
mod metrics;
mod push;
mod support;
