//! Reads configuration files into validated plain data, and says where each value came from.
//!
//! ```
//! let yaml = "resilience4j.circuitbreaker.instances.inventory: {slidingWindowSize: 10}";
//! let config = fusebox_config::Loader::new().text("application.yml", yaml).load()?;
//!
//! let inventory = config.registry()?.pipeline("inventory")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each folder of the source imports only from those above it in this table.
//!
//! | folder | job |
//! |---|---|
//! | `read` | Turns files and variables into one tree of text. |
//! | `bind` | Defines typed keys, checks the tree against them, and types its values. |
//! | `patterns` | Has each pattern's keys, settings and sentence, and inheritance between policies. |
//! | `model` | Has the keys and types of routes, consumers and the server, and builds the [`Config`]. |
//! | `report` | Writes the output of `fusebox check`, the reference page and the JSON Schema. |

mod bind;
mod diagnostic;
mod loader;
mod location;
mod model;
mod patterns;
mod read;
mod report;

pub use bind::{Secret, UpstreamUrl};
pub use diagnostic::{Diagnostic, InvalidConfig, Level};
pub use loader::Loader;
pub use location::Location;
pub use model::{
    Config, ConnectedApp, Consumer, Fallback, Fleet, InfluxDb, PolicyNames, Protocol, QueueSource,
    Route, Server, StaticResponse, Tls, Upstream,
};
pub use patterns::shared::keyed::{KeyBy, KeyedPolicy};
pub use report::{Report, json_schema, reference_page};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/configuration.md")]
struct Manual;
