//! The routes in force, and their replacement at a reload.

use std::collections::HashMap;

use fusebox::{Registry, RegistryError};
use fusebox_config::Config;
use fusebox_proxy::Route;

use crate::certificates::Certificates;

const KIND: &str = "route";

/// The routes in force, by name.
#[derive(Debug, Default)]
pub(crate) struct Routes(HashMap<String, Route>);

impl Routes {
    /// Replaces the routes with those of `config`, publishes their metrics, and returns them.
    pub(crate) fn set(
        &mut self,
        config: &Config,
        certificates: &Certificates,
        registry: &Registry,
    ) -> Result<Vec<Route>, RegistryError> {
        let routes = config.routes.iter().map(|settings| {
            Route::new(settings, config, registry, |url| {
                certificates.origin(url, &settings.tls, settings.protocol)
            })
        });
        let mut routes = routes.collect::<Result<Vec<_>, _>>()?;
        let mut old_routes = std::mem::take(&mut self.0);
        for (settings, route) in config.routes.iter().zip(&mut routes) {
            if let Some(old) = old_routes.remove(&settings.name) {
                route.take_over_from(&old);
            }
            registry.publish(KIND, &settings.name, route.clone());
            self.0.insert(settings.name.clone(), route.clone());
        }
        for name in old_routes.keys() {
            registry.withdraw(KIND, name);
        }
        Ok(routes)
    }
}
