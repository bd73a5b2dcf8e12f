//! The thread pool, which Resilience4j calls a thread pool bulkhead.

use std::time::Duration;

use fusebox::thread_pool::Settings;
use fusebox::{PatternKind, ThreadPool};

use super::shared::keys::{POLICY_KEYS, STACK_TRACE_KEYS, events};
use super::shared::module::{BACKENDS, module};
use super::shared::wording::plural;
use super::shared::{Configurable, Context, Module, Policy};
use crate::bind::kind::{ANY_DURATION, INTEGER, JVM_ONLY};
use crate::bind::{Block, Keys, key, keys};
use crate::diagnostic::Findings;
use crate::location::Location;

keys! {
    const OWN_KEYS;
    CORE_THREADS: i32 = key("coreThreadPoolSize", INTEGER, "Threads to keep; by default, or at 0, one fewer than the cores.");
    MAX_THREADS: i32 = key("maxThreadPoolSize", INTEGER, "Threads to grow to once the queue is full; by default, or at 0, one for each core.");
    QUEUE: i32 = key("queueCapacity", INTEGER, "How many calls may wait for a thread; below 0, the default."),
        default Settings::default().queue.cast_signed();
    KEEP_ALIVE: Duration = key("keepAliveDuration", ANY_DURATION, "How long a spare thread stays idle."),
        default Settings::default().keep_alive;
    CONTEXT_PROPAGATORS: () = key("contextPropagators", JVM_ONLY, "");
}

const KEYS: Keys = &[POLICY_KEYS, STACK_TRACE_KEYS, OWN_KEYS];

pub(super) const MODULE: Module = Module {
    fill_defaults: Some(fill_defaults),
    ..module! { "threadpoolbulkhead", PatternKind::ThreadPool, KEYS, alias BACKENDS }
};

impl Configurable for ThreadPool {
    fn build(Policy { block, .. }: &Policy, context: &mut Context<'_>) -> Option<Settings> {
        let size = |key| u32::try_from(block.get::<i32>(key)?).ok();
        let core_threads = size(CORE_THREADS)?;
        let max_threads = size(MAX_THREADS)?;
        if max_threads < core_threads {
            let message = format!(
                "`{MAX_THREADS}` must be at least `{CORE_THREADS}`, which is {core_threads}"
            );
            context
                .findings
                .error(&block.location(MAX_THREADS), message);
            return None;
        }
        Some(Settings {
            core_threads,
            max_threads,
            queue: size(QUEUE)?,
            keep_alive: block.get(KEEP_ALIVE)?,
            events: events(block)?,
        })
    }

    fn sentence(settings: &Settings) -> String {
        format!(
            "Runs calls on {}, queues {}, then grows to {}; any more are refused at once.",
            plural(settings.core_threads, "thread"),
            settings.queue,
            settings.max_threads
        )
    }
}

/// Also fills in the sizes that are unset, or set to a value that means unset. The default numbers
/// of threads depend on the machine, and each yields to the other if that is given.
fn fill_defaults(pools: Vec<&mut Block>, _: &mut Findings) {
    let defaults = Block::defaults(KEYS);
    let machine = Settings::default();
    for pool in pools {
        pool.inherit(&defaults);
        let core = pool.get(CORE_THREADS).filter(|threads| *threads > 0);
        let max = pool.get(MAX_THREADS).filter(|threads| *threads > 0);
        let queue = pool.get(QUEUE).filter(|calls| *calls >= 0);
        let default_core = machine
            .core_threads
            .cast_signed()
            .min(max.unwrap_or(i32::MAX));
        let default_max = machine.max_threads.cast_signed().max(core.unwrap_or(0));
        for (key, given, default) in [
            (CORE_THREADS, core, default_core),
            (MAX_THREADS, max, default_max),
            (QUEUE, queue, machine.queue.cast_signed()),
        ] {
            if given.is_none() {
                pool.set(key, default, Location::default());
            }
        }
    }
}
