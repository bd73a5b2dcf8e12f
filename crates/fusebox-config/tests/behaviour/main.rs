//! Files in, settings and findings out.

mod breakers;
mod consumers;
mod error_types;
mod findings;
mod fleet;
mod forms;
mod inline;
mod limits;
mod monitoring;
mod namesakes;
mod other_tools;
mod overrides;
mod placeholders;
mod policies;
mod published;
mod reload;
mod routes;
mod rules;
mod secrets;
mod support;
