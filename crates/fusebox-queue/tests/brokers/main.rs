//! One contract, against every broker. Their leases run on real time, so these tests do too.

mod anypoint;
mod contract;
mod kafka;
mod memory;
mod nats;
mod rabbitmq;
mod servers;
