//! Runs a Fusebox configuration inside your own program, as `fusebox run` does: its routes, its
//! queue consumers, its fleet, its metric sinks and its admin port.
//!
//! ```
//! use fusebox::Registry;
//! use fusebox_config::Loader;
//! use fusebox_sidecar::Sidecar;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), fusebox_sidecar::Error> {
//! let yaml = "
//! fusebox:
//!   listen: 127.0.0.1:0
//!   admin: {listen: '127.0.0.1:0'}
//!   routes:
//!     inventory: {upstream: 'http://127.0.0.1:8080'}
//! ";
//! let config = Loader::new().text("fusebox.yml", yaml).load()?;
//! let sidecar = Sidecar::start(&config, &Registry::new()).await?;
//! println!("listening on {}", sidecar.address());
//!
//! let handle = sidecar.handle();
//! tokio::spawn(async move { handle.shut_down() });
//! sidecar.serve().await
//! # }
//! ```
//!
//! A [`Handle`] replaces the configuration or stops the sidecar, and a [`Reloader`] applies edits
//! to the configuration's files.
//!
//! The process stays yours: this crate catches no signal, installs no `tracing` subscriber and
//! never exits. Each connection takes a file descriptor, so raise the limit on those.
//!
//! The feature `kafka` adds consumers of Kafka topics.

mod admin_port;
mod certificates;
mod consumers;
// Public only so that `fusebox dead-letters` can share the admin port's wire format.
#[doc(hidden)]
pub mod dead_letters;
mod error;
mod fleet;
mod handle;
mod ports;
mod reload;
mod routes;
mod sidecar;
mod sinks;

pub use error::Error;
pub use handle::Handle;
pub use reload::Reloader;
pub use sidecar::Sidecar;
