//! The routes of a configuration, as the proxy takes them.

use std::collections::HashMap;

use fusebox::Registry;
use fusebox_proxy::{Fallback, Meter, Route};

use crate::error::Error;

const KIND: &str = "route";

/// Each route's counts, which outlast a reload.
#[derive(Debug, Default)]
pub(crate) struct Routes(HashMap<String, Meter>);

impl Routes {
    pub(crate) fn set(
        &mut self,
        configs: &[fusebox_config::Route],
        registry: &Registry,
    ) -> Result<Vec<Route>, Error> {
        let mut routes =
            configs.iter().map(|it| route(it.clone(), registry)).collect::<Result<Vec<_>, _>>()?;
        let mut old = std::mem::take(&mut self.0);
        for (config, route) in configs.iter().zip(&mut routes) {
            route.meter = old.remove(&config.name).unwrap_or_default();
            registry.publish(KIND, &config.name, route.meter.clone());
            self.0.insert(config.name.clone(), route.meter.clone());
        }
        for name in old.keys() {
            registry.withdraw(KIND, name);
        }
        Ok(routes)
    }
}

fn route(config: fusebox_config::Route, registry: &Registry) -> Result<Route, Error> {
    let pipeline = registry.pipeline_of(&config.policies.as_names())?;
    let mut route = Route::new(config.path, config.upstream.authority, pipeline);
    route.upstream_path = config.upstream.path;
    route.fallback = config.fallback.map(|fallback| Fallback {
        status: fallback.status,
        content_type: fallback.content_type,
        body: fallback.body.into(),
        methods: fallback.methods,
    });
    Ok(route)
}
