//! The steps from a tree of text to a [`Config`].

use std::path::PathBuf;

use fusebox::{Breaker, RateLimiter};

use super::config::{Config, Sidecar};
use super::modules::Modules;
use super::schema::{CONSUMERS, ERROR_TYPES, FUSEBOX, RESILIENCE4J, ROUTES};
use super::stages::Assigner;
use super::{advice, conflicts, consumer, copies, hystrix, route, sentinel, server, tls};
use crate::bind::{Binder, Block, Key};
use crate::diagnostic::{Findings, Level};
use crate::patterns::rate_limiter;
use crate::patterns::shared::{Context, ErrorTypes, Owner, Predicates};
use crate::read::environment::Variables;
use crate::read::{Node, Placeholders, SENTINEL_ROOT, find};

/// The parts of the tree that Fusebox reads, bound to their keys.
#[derive(Debug)]
pub(crate) struct Bound {
    /// What is under `resilience4j` and `fusebox`, as one block.
    root: Block,
    /// What is under `fusebox` alone.
    fusebox: Block,
    hystrix_commands: Block,
    hystrix_thread_pools: Block,
    /// Each file's list of rules, in order.
    sentinel_rules: Vec<Block>,
}

impl Bound {
    pub(crate) fn new(roots: &[Node], variables: &Variables, findings: &mut Findings) -> Self {
        advice::report_strays(roots, findings);
        let placeholders = Placeholders::new(vec![roots], variables);
        let mut binder = Binder::new(placeholders, advice::for_unknown, findings);
        let mut bind =
            |key: Key<Block>, unknown| binder.bind(key, &find(roots, key.name), Some(unknown));
        // Spring skips unknown keys, and applications keep their own among them.
        let mut root = bind(RESILIENCE4J, Level::Warning);
        let hystrix_commands = bind(hystrix::COMMANDS_PATH, Level::Warning);
        let hystrix_thread_pools = bind(hystrix::THREAD_POOLS_PATH, Level::Warning);
        let fusebox = bind(FUSEBOX, Level::Error);
        root.merge(fusebox.clone());
        // Sentinel's dashboard adds fields of its own.
        let sentinel_rules = roots
            .iter()
            .filter(|node| node.name == SENTINEL_ROOT)
            .map(|rules| binder.bind(sentinel::RULES, &[rules], None))
            .collect();
        Self {
            root,
            fusebox,
            hystrix_commands,
            hystrix_thread_pools,
            sentinel_rules,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        [
            &self.root,
            &self.hystrix_commands,
            &self.hystrix_thread_pools,
        ]
        .into_iter()
        .chain(&self.sentinel_rules)
        .all(Block::is_empty)
    }
}

/// Every value that is in effect, with its location, as `check` shows it.
#[derive(Debug)]
pub(crate) struct Effective {
    pub(crate) modules: Modules,
    pub(crate) routes: Block,
    pub(crate) consumers: Block,
    pub(crate) server: Block,
}

/// Applies inheritance and defaults, builds the settings, and makes the checks that span keys.
pub(crate) fn resolve(
    bound: &Bound,
    predicates: &Predicates,
    mut files: Vec<PathBuf>,
    findings: &mut Findings,
) -> (Config, Effective) {
    let root = &bound.root;
    let commands = &bound.hystrix_commands;
    let mut modules = Modules::new(root, &bound.fusebox, findings);
    hystrix::import_commands(commands, &mut modules, findings);
    hystrix::import_thread_pools(&bound.hystrix_thread_pools, &mut modules, findings);
    sentinel::import_rules(&bound.sentinel_rules, &mut modules, findings);

    let mut route_blocks = root.block(ROUTES).clone();
    let mut consumer_blocks = root.block(CONSUMERS).clone();
    let mut assigner = Assigner {
        modules: &mut modules,
        commands,
    };
    assigner.find_shared(Owner::Route, &mut route_blocks, findings);
    assigner.find_shared(Owner::Consumer, &mut consumer_blocks, findings);
    let routes = route::build_all(&mut route_blocks, &mut assigner, &mut files, findings);
    let consumers = consumer::build_all(&mut consumer_blocks, &mut assigner, &mut files, findings);
    rate_limiter::keep_resilience4j_period(modules.of_mut::<RateLimiter>());
    modules.fill_defaults(findings);

    let server = server::build(root, &mut files, findings);
    let lacks_fleet = (root.has(ROUTES) || root.has(CONSUMERS)) && !root.has(server::FLEET);
    rate_limiter::report_unshareable(modules.of::<RateLimiter>(), lacks_fleet, findings);
    let tls = tls::build(root.block(server::TLS), &mut files, findings);
    let sidecar = Sidecar {
        server,
        tls,
        routes,
        consumers,
        files,
    };

    let error_types = ErrorTypes::new(root.block(ERROR_TYPES), predicates, findings);
    let mut context = Context {
        error_types,
        findings,
    };
    let mut config = Config::new(root, &modules, sidecar, &mut context);
    conflicts::report_never_slow(&config, modules.of::<Breaker>(), findings);
    conflicts::report_never_tripping(&config, modules.of::<Breaker>(), findings);
    conflicts::report_idle_defaults(&config, &modules, findings);
    rate_limiter::report_limitless(modules.of::<RateLimiter>(), findings);
    config.separate_keyed(&modules, findings);
    conflicts::report_keyed_consumers(&config, &modules, findings);
    copies::copy_for_upstreams(&mut config);

    let effective = Effective {
        modules,
        routes: route_blocks,
        consumers: consumer_blocks,
        server: server::effective_values(root),
    };
    (config, effective)
}
