//! A queue consumer that stops fetching while its dependency is down, and that tells a bad message
//! from an outage.
//!
//! A [`Subscriber`] takes messages from a [`Source`] and gives each to a [`Handler`]. It keeps a
//! message that fails, and renews its lease, so that an outage uses up no delivery attempts.

#[cfg(feature = "anypoint")]
pub mod anypoint;
mod handler;
#[cfg(feature = "http")]
pub mod http;
mod intake;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod memory;
mod message;
#[cfg(feature = "nats")]
pub mod nats;
#[cfg(feature = "rabbitmq")]
pub mod rabbitmq;
mod settings;
mod source;
mod subscriber;

pub use handler::{Failure, Handler};
pub use intake::{Demand, Intake};
pub use message::{Message, REASON};
pub use settings::Settings;
pub use source::{Delivery, Source, SourceError};
pub use subscriber::{Metrics, Monitor, Subscriber};

#[cfg(all(doctest, feature = "nats"))]
#[doc = include_str!("../../../docs/consumer.md")]
struct Manual;
