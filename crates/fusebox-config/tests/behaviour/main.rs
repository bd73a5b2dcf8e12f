//! Files in, settings and findings out.

mod breakers;
mod routes;
mod support;
