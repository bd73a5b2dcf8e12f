//! A queue consumer that stops fetching while its dependency is down, and that tells a bad message
//! from an outage.
//!
//! A [`Subscriber`] takes messages from a [`Source`] and gives each to a [`Handler`]. It keeps a
//! message that fails, and renews its lease, so that an outage uses up no delivery attempts.

mod brokers;
pub mod dead_letters;
mod delivery;
mod handler;
pub mod headers;
#[cfg(feature = "http")]
pub mod http;
mod intake;
mod message;
mod settings;
mod source;
mod subscriber;

pub use brokers::*;
pub use delivery::{Delivery, DeliveryLimit, Envelope, History};
pub use handler::{Failure, Handler};
pub use headers::REASON;
pub use intake::{Demand, Intake};
pub use message::Message;
pub use settings::Settings;
pub use source::{Source, SourceError};
pub use subscriber::{HeldMessage, MAX_ATTEMPT_TIME, Metrics, Monitor, Subscriber};

#[cfg(all(doctest, feature = "nats"))]
#[doc = include_str!("../../../docs/consumer.md")]
struct Manual;
