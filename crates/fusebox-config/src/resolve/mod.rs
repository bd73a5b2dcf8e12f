//! Typed values to settings: inheritance, defaults, and the checks that span several keys.

mod backoff;
mod breaker;
mod conflicts;
mod consumer;
mod copies;
mod error_types;
mod fallback;
mod files;
mod fleet;
mod guards;
mod inherit;
mod other_tools;
mod policies;
mod requests;
mod route;
mod rules;
mod server;
mod source;
mod tags;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use fusebox::component::HealthIndicator;
use fusebox::events::EventSettings;
use fusebox::{
    Breaker, Bulkhead, Pattern, PatternKind, RateLimiter, Retry, ThreadPool, TimeLimiter,
    thread_pool,
};

pub(crate) use error_types::Predicates;
pub(crate) use inherit::{Policies, Policy};

use self::error_types::ErrorTypes;
use crate::Config;
use crate::bind::{self, Bound};
use crate::diagnostic::Findings;
use crate::schema::{self, Kind, MODULES};
use crate::value::Block;

/// Every value that is in effect, with its origin.
#[derive(Debug)]
pub(crate) struct Effective {
    pub(crate) modules: Modules,
    pub(crate) routes: Block,
    pub(crate) consumers: Block,
    pub(crate) server: Block,
}

#[derive(Debug)]
pub(crate) struct Modules(pub(crate) [Policies; 6]);

struct Context<'a> {
    error_types: ErrorTypes<'a>,
    findings: &'a mut Findings,
}

pub(crate) fn resolve(
    bound: &Bound,
    predicates: &Predicates,
    mut files: Vec<PathBuf>,
    findings: &mut Findings,
) -> (Config, Effective) {
    let root = &bound.root;
    let mut modules = Modules(MODULES.map(|module| Policies::new(module, root, findings)));
    other_tools::hystrix_commands(&bound.hystrix_commands, &mut modules, findings);
    other_tools::hystrix_thread_pools(&bound.hystrix_thread_pools, &mut modules, findings);
    other_tools::sentinel_rules(&bound.sentinel_rules, &mut modules, findings);
    let [mut route_blocks, mut consumer_blocks] =
        ["routes", "consumers"].map(|key| root.block(key).clone());
    let commands = &bound.hystrix_commands;
    for owners in [&route_blocks, &consumer_blocks] {
        guards::share_all(owners, commands, &mut modules, findings);
    }
    let routes = route::routes(
        &mut route_blocks,
        commands,
        &mut modules,
        &mut files,
        findings,
    );
    let consumers = consumer::consumers(
        &mut consumer_blocks,
        commands,
        &mut modules,
        &mut files,
        findings,
    );
    modules.complete(findings);

    let (server, server_block) = server::server(root, &mut files, findings);
    fleet::check_shared(modules.of(PatternKind::RateLimiter), root, findings);
    let tls = requests::tls(root.block("tls"), &mut files, findings);
    let mut context = Context {
        error_types: ErrorTypes::new(root.block("errorTypes"), predicates, findings),
        findings,
    };
    let mut config = Config {
        keyed_breakers: BTreeMap::new(),
        keyed_rate_limiters: BTreeMap::new(),
        breakers: modules.settings::<Breaker>(breaker::settings, &mut context),
        retries: modules.settings::<Retry>(policies::retry, &mut context),
        rate_limiters: modules.settings::<RateLimiter>(policies::rate_limiter, &mut context),
        bulkheads: modules.settings::<Bulkhead>(policies::bulkhead, &mut context),
        thread_pools: modules.settings::<ThreadPool>(policies::thread_pool, &mut context),
        time_limiters: modules.settings::<TimeLimiter>(policies::time_limiter, &mut context),
        order: order(root),
        tags: tags::tags(root, findings),
        server,
        tls,
        routes,
        consumers,
        files,
        diagnostics: Vec::new(),
    };
    conflicts::report_never_slow(&config, modules.of(PatternKind::Breaker), findings);
    conflicts::report_never_tripping(&config, modules.of(PatternKind::Breaker), findings);
    conflicts::report_limitless(modules.of(PatternKind::RateLimiter), findings);
    copies::make(&mut config, &mut modules, findings);
    (
        config,
        Effective {
            modules,
            routes: route_blocks,
            consumers: consumer_blocks,
            server: server_block,
        },
    )
}

impl Modules {
    fn of(&mut self, pattern: PatternKind) -> &mut Policies {
        let index = MODULES.iter().position(|module| module.pattern == pattern);
        &mut self.0[index.unwrap_or_default()]
    }

    /// Fills in the defaults.
    fn complete(&mut self, findings: &mut Findings) {
        let usual_pool = thread_pool::Settings::default();
        for policies in &mut self.0 {
            let pattern = policies.module.pattern;
            let defaults = bind::defaults(policies.module.block);
            for Policy { block, .. } in policies
                .configs
                .values_mut()
                .chain(policies.instances.values_mut())
            {
                if pattern == PatternKind::Breaker {
                    breaker::complete(block, findings);
                    continue;
                }
                block.inherit(&defaults);
                if pattern == PatternKind::ThreadPool {
                    policies::complete_thread_pool(block, usual_pool);
                }
            }
        }
    }

    fn settings<P: Pattern>(
        &mut self,
        build: fn(&Policy, &mut Context<'_>) -> Option<P::Settings>,
        context: &mut Context<'_>,
    ) -> BTreeMap<String, P::Settings> {
        let policies = self.of(P::KIND);
        // A config is often half of a policy, so it is judged alone only if nothing completes it.
        let all = policies.configs.values().chain(policies.instances.values());
        let bases: HashSet<_> = all
            .filter_map(|policy| policy.block.text("baseConfig"))
            .collect();
        for (name, config) in &policies.configs {
            context
                .error_types
                .check_lists(&config.block, context.findings);
            let is_usual_parent =
                name == "default" && policies.configs.len() + policies.instances.len() > 1;
            if !(is_usual_parent
                || bases.contains(&**name)
                || policies.instances.contains_key(name))
            {
                build(config, context);
            }
        }
        let settings = |(name, policy): (&smol_str::SmolStr, &Policy)| {
            let settings = build(policy, context)?;
            if let Err(error) = P::validate(&settings)
                && !context.findings.has_errors()
            {
                context
                    .findings
                    .error(&policy.origin, format!("{} `{name}`: {error}", P::KIND));
            }
            Some((name.to_string(), settings))
        };
        policies.instances.iter().filter_map(settings).collect()
    }
}

fn events(block: &Block) -> Option<EventSettings> {
    Some(EventSettings {
        buffer: block.count("eventConsumerBufferSize")?,
        routine: block.flag("subscribeForEvents"),
    })
}

fn health(block: &Block) -> HealthIndicator {
    match (
        block.flag("registerHealthIndicator"),
        block.flag("allowHealthIndicatorToFail"),
    ) {
        (false, _) => HealthIndicator::Off,
        (true, false) => HealthIndicator::Shown,
        (true, true) => HealthIndicator::MayFail,
    }
}

/// The stages by their `…AspectOrder`, outermost first.
fn order(root: &Block) -> Vec<PatternKind> {
    let place = |module: &&schema::Module| {
        let Kind::Block(keys) = module.key.kind else {
            return None;
        };
        let key = schema::each(keys).find(|key| key.name.ends_with("AspectOrder"))?;
        let place = root
            .block(module.key.name)
            .number(key.name)
            .or_else(|| key.default?.parse().ok())?;
        Some((place as i64, module.pattern))
    };
    let mut places: Vec<_> = MODULES.iter().filter_map(place).collect();
    places.sort_unstable();
    places.into_iter().map(|(_, pattern)| pattern).collect()
}
