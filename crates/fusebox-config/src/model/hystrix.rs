//! Reads `hystrix.command` and `hystrix.threadpool` as instances. Their nested keys count as flat.

use std::time::Duration;

use fusebox::{Breaker, Bulkhead, ThreadPool, TimeLimiter};

use super::modules::Modules;
use crate::bind::kind::{
    FLAG, INTEGER, JVM_ONLY, MILLIS_UP, ONE_UP, ZERO_UP, block, choice, group, integer_from, named,
    unused,
};
use crate::bind::{Block, Key, Keys, NameOrBlock, Reference, choices, key, keys};
use crate::diagnostic::Findings;
use crate::location::Location;
use crate::patterns::breaker::rule::{RULE, Rule};
use crate::patterns::breaker::{self, hystrix as rule};
use crate::patterns::shared::{DEFAULT_CONFIG, Policies, Policy};
use crate::patterns::{bulkhead, thread_pool, time_limiter};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Isolation {
    Thread,
    Semaphore,
}

choices! { Isolation: "THREAD" => Isolation::Thread, "SEMAPHORE" => Isolation::Semaphore }

keys! {
    const THREAD_KEYS;
    TIMEOUT: Duration = key("timeoutInMilliseconds", MILLIS_UP, ""), default Duration::from_secs(1);
    INTERRUPT_ON_TIMEOUT: () = key("interruptOnTimeout", JVM_ONLY, "");
    INTERRUPT_ON_CANCEL: () = key("interruptOnCancel", JVM_ONLY, "");
    INTERRUPT_ON_FUTURE_CANCEL: () = key("interruptOnFutureCancel", JVM_ONLY, "");
}

keys! {
    const SEMAPHORE_KEYS;
    MAX_REQUESTS: u32 = key("maxConcurrentRequests", ONE_UP, ""), default 10;
}

keys! {
    const ISOLATION_KEYS;
    STRATEGY: Isolation = key("strategy", choice(), "");
    SEMAPHORE: () = key("semaphore", group(&[SEMAPHORE_KEYS]), "");
    THREAD: () = key("thread", group(&[THREAD_KEYS]), "");
}

keys! {
    const TIMEOUT_SWITCH_KEYS;
    TIMEOUT_ENABLED: bool = key("enabled", FLAG, "");
}

keys! {
    const EXECUTION_KEYS;
    ISOLATION: () = key("isolation", group(&[ISOLATION_KEYS]), "");
    TIMEOUT_SWITCH: Block = key("timeout", block(&[TIMEOUT_SWITCH_KEYS]), "");
}

const METRICS_KEYS: Keys = &[&[
    key("rollingStats", group(&[rule::WINDOW_KEYS]), ""),
    key(
        "healthSnapshot",
        unused("the counts here are never behind"),
        "",
    ),
    key("rollingPercentile", JVM_ONLY, ""),
]];

const COMMAND_KEYS: Keys = &[&[
    key("circuitBreaker", group(&[rule::BREAKER_KEYS]), ""),
    key("execution", group(&[EXECUTION_KEYS]), ""),
    key("metrics", group(METRICS_KEYS), ""),
    key("fallback", JVM_ONLY, ""),
    key("requestCache", JVM_ONLY, ""),
    key("requestLog", JVM_ONLY, ""),
    key("threadPoolKeyOverride", JVM_ONLY, ""),
]];

const DEFAULT_KEEP_ALIVE_MINUTES: u32 = 1;

keys! {
    const POOL_KEYS;
    CORE_SIZE: i32 = key("coreSize", integer_from(1), ""), default 10;
    MAX_SIZE: i32 = key("maximumSize", integer_from(1), ""), default 10;
    MAY_GROW: bool = key("allowMaximumSizeToDivergeFromCoreSize", FLAG, "");
    MAX_QUEUE: i32 = key("maxQueueSize", INTEGER, ""), default -1;
    QUEUE_THRESHOLD: i32 = key("queueSizeRejectionThreshold", integer_from(0), ""), default 5;
    KEEP_ALIVE_MINUTES: u32 = key("keepAliveTimeMinutes", ZERO_UP, ""), default DEFAULT_KEEP_ALIVE_MINUTES;
    POOL_METRICS: () = key("metrics", JVM_ONLY, "");
}

// A file is bound from these two paths, so that its other keys under `hystrix` are left alone.
pub(super) const COMMANDS_PATH: Key<Block> = key("hystrix.command", named(COMMAND_KEYS), "");
pub(super) const THREAD_POOLS_PATH: Key<Block> = key("hystrix.threadpool", named(&[POOL_KEYS]), "");

const SECTION_KEYS: Keys = &[&[
    key("command", named(COMMAND_KEYS), "").untyped(),
    key("threadpool", named(&[POOL_KEYS]), "").untyped(),
]];

/// The same two paths as nested keys, for the names of environment variables.
pub(super) const ROOT_KEYS: &[Key] = &[key("hystrix", block(SECTION_KEYS), "").untyped()];

/// Declares a breaker for each command, and the time limiter and the bulkhead that it asks for.
pub(super) fn import_commands(written: &Block, modules: &mut Modules, findings: &mut Findings) {
    for (name, command, location) in inheriting(written, &[THREAD_KEYS, SEMAPHORE_KEYS]) {
        let policy = |block| Policy::new(block, location.clone());
        let mut breaker = policy(command.only(rule::KEYS));
        breaker.block.set(RULE, Rule::Hystrix, location.clone());
        if name == DEFAULT_CONFIG {
            modules.of_mut::<Breaker>().offer_default(&breaker);
        }
        modules.of_mut::<Breaker>().offer(name, breaker, findings);

        if command.block(TIMEOUT_SWITCH).get(TIMEOUT_ENABLED) != Some(false) {
            let limiter = policy(renamed(&command, &[(TIMEOUT, time_limiter::TIMEOUT)]));
            modules
                .of_mut::<TimeLimiter>()
                .offer(name, limiter, findings);
        }
        if command.get(STRATEGY) == Some(Isolation::Semaphore) {
            let bulkhead = policy(renamed(&command, &[(MAX_REQUESTS, bulkhead::MAX_CALLS)]));
            modules.of_mut::<Bulkhead>().offer(name, bulkhead, findings);
        }
    }
}

pub(super) fn import_thread_pools(written: &Block, modules: &mut Modules, findings: &mut Findings) {
    for (name, pool, location) in inheriting(written, &[POOL_KEYS]) {
        let grows = pool.flag(MAY_GROW) && pool.get(MAX_SIZE) > pool.get(CORE_SIZE);
        let max_size = if grows { MAX_SIZE } else { CORE_SIZE };
        let sizes = [
            (CORE_SIZE, thread_pool::CORE_THREADS),
            (max_size, thread_pool::MAX_THREADS),
        ];
        let mut block = renamed(&pool, &sizes);

        let rejects_sooner = pool.get(MAX_QUEUE) > pool.get(QUEUE_THRESHOLD);
        let queue = if rejects_sooner {
            QUEUE_THRESHOLD
        } else {
            MAX_QUEUE
        };
        let capacity = pool.get(queue).unwrap_or(0).max(0);
        block.set(thread_pool::QUEUE, capacity, pool.location(queue));

        let minutes = pool
            .get(KEEP_ALIVE_MINUTES)
            .unwrap_or(DEFAULT_KEEP_ALIVE_MINUTES);
        let keep_alive = Duration::from_secs(60 * u64::from(minutes));
        block.set(
            thread_pool::KEEP_ALIVE,
            keep_alive,
            pool.location(KEEP_ALIVE_MINUTES),
        );

        let location = location.clone();
        modules
            .of_mut::<ThreadPool>()
            .offer(name, Policy::new(block, location), findings);
    }
}

/// Gives an owner that has a command's breaker the limits of that command, where it names none.
pub(super) fn follow_command(
    name: &str,
    owner: &mut Block,
    commands: &Block,
    modules: &mut Modules,
) {
    let breakers = modules.of_mut::<Breaker>();
    let is_declared = breakers.find(name);
    let (command, breaker) = match owner.get(breaker::STAGE_KEY) {
        Some(Reference::Name(shared)) => (shared, breakers.instances.get(shared)),
        _ if owner.has(breaker::STAGE_KEY) => return,
        _ if is_declared => (name, breakers.instances.get(name)),
        _ => (DEFAULT_CONFIG, breakers.configs.get(DEFAULT_CONFIG)),
    };
    let rule = breaker.and_then(|breaker| breaker.block.get(RULE));
    if commands.named(command).is_none() || rule != Some(Rule::Hystrix) {
        return;
    }
    let command = command.to_owned();
    let mut follow = |key: Key<NameOrBlock>, limits: &Policies, limit: &Policy| {
        // Each owner gets a copy of the default command's limit, and not a share of one limit.
        let reference = match &*command {
            DEFAULT_CONFIG => Reference::Inline(&limit.block),
            shared => Reference::Name(shared),
        };
        if !owner.has(key) {
            owner.set(key, reference, limit.location.clone());
        } else if let Some(Reference::Inline(inline)) = owner.get(key)
            && !limits.is_under_fusebox(name)
        {
            let inline = limits.completed(inline, limit.block.clone());
            owner.set(key, Reference::Inline(&inline), owner.location(key));
        }
    };
    let limiters = modules.of::<TimeLimiter>();
    if let Some(limiter) = limiters.instances.get(&*command)
        && limiter.block.is_written(time_limiter::TIMEOUT)
    {
        follow(time_limiter::STAGE_KEY, limiters, limiter);
    }
    let bulkheads = modules.of::<Bulkhead>();
    if let Some(limit) = bulkheads.instances.get(&*command) {
        follow(bulkhead::STAGE_KEY, bulkheads, limit);
    }
}

/// Each written block, with what it inherits from the block called `default` and from `keys`.
fn inheriting(written: &Block, keys: Keys) -> impl Iterator<Item = (&str, Block, &Location)> {
    let defaults = Block::defaults(keys);
    written.blocks().map(move |(name, own, location)| {
        let mut block = own.clone();
        block.inherit(written.named_block(DEFAULT_CONFIG));
        block.inherit(&defaults);
        (name, block, location)
    })
}

/// A block of the settings under the first key of each pair, each moved to the second.
fn renamed<T>(block: &Block, keys: &[(Key<T>, Key<T>)]) -> Block {
    keys.iter()
        .filter_map(|(from, to)| Some((to.name, block.setting(*from)?.clone())))
        .collect()
}
