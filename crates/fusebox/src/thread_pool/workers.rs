//! The pool's threads and their queue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, thread};

use parking_lot::{Condvar, MutexGuard};

use super::{Metrics, Settings};
use crate::bulkhead::Refusal;
use crate::events::EventKind;
use crate::pattern_core::{Locked, PatternCore};

/// Work that catches its own panics. It returns the step that hands over its result, which is taken
/// once the thread counts as free, so that a caller's very next job finds room.
pub(super) struct Work(pub(super) Box<dyn FnOnce() -> Box<dyn FnOnce()> + Send>);

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Work")
    }
}

#[derive(Debug)]
pub(super) struct Workers {
    pub(super) core: PatternCore<Settings, State>,
    pub(super) changed: Condvar,
}

#[derive(Debug, Default)]
pub(super) struct State {
    /// Jobs that no thread has taken up yet, by their order.
    jobs: BTreeMap<u64, Work>,
    issued: u64,
    threads: u32,
    busy: u32,
    refusals: u64,
    pub(super) is_closed: bool,
}

impl State {
    /// A job that an idle thread is about to take up is not waiting.
    fn queued(&self) -> u32 {
        (self.jobs.len() as u32).saturating_sub(self.threads - self.busy)
    }

    pub(super) fn metrics(&self) -> Metrics {
        let Self {
            threads, refusals, ..
        } = *self;
        let active = self.busy + self.jobs.len() as u32 - self.queued();
        Metrics {
            threads,
            active,
            queued: self.queued(),
            refusals,
        }
    }
}

impl Workers {
    /// Uses an idle thread, then starts a core one, then queues, then grows, and then refuses.
    pub(super) fn submit(self: &Arc<Self>, work: Work) -> Result<u64, Refusal> {
        let now = self.core.clock.recent();
        let mut locked = self.core.lock();
        let Locked {
            settings,
            journal,
            state,
        } = &mut *locked;
        let has_idle = state.metrics().active < state.threads;
        let has_room = state.queued() < settings.queue;
        let ceiling = if has_room {
            settings.core_threads
        } else {
            settings.max_threads
        };
        let has_grown = !has_idle && state.threads < ceiling && self.start_thread();
        state.threads += u32::from(has_grown);
        if !(has_idle || has_grown || has_room && state.threads > 0) {
            return Err(self.refuse(&mut locked));
        }
        state.issued += 1;
        state.jobs.insert(state.issued, work);
        journal.write(now, EventKind::Admitted);
        self.changed.notify_one();
        Ok(state.issued)
    }

    pub(super) fn refuse(
        &self,
        Locked {
            settings,
            journal,
            state,
        }: &mut Locked<Settings, State>,
    ) -> Refusal {
        state.refusals += 1;
        journal.write(self.core.clock.recent(), EventKind::Refused);
        Refusal {
            bulkhead: self.core.name.clone(),
            limit: settings.max_threads.saturating_add(settings.queue),
        }
    }

    /// Removes a job from the queue and returns true, unless the job has started.
    pub(super) fn withdraw(&self, job: u64) -> bool {
        let work = self.core.lock().state.jobs.remove(&job);
        work.is_some()
    }

    fn start_thread(self: &Arc<Self>) -> bool {
        let workers = self.clone();
        thread::Builder::new()
            .name("fusebox-pool".into())
            .spawn(move || workers.work())
            .is_ok()
    }

    fn work(&self) {
        let mut locked = self.core.lock();
        let mut has_idled_too_long = false;
        while locked.state.threads <= locked.settings.max_threads {
            let is_extra = locked.state.threads > locked.settings.core_threads;
            if let Some((_, Work(work))) = locked.state.jobs.pop_first() {
                locked.state.busy += 1;
                let deliver = MutexGuard::unlocked(&mut locked, work);
                locked.state.busy -= 1;
                locked
                    .journal
                    .write(self.core.clock.recent(), EventKind::Finished);
                MutexGuard::unlocked(&mut locked, deliver);
                has_idled_too_long = false;
            } else if locked.state.is_closed || is_extra && has_idled_too_long {
                break;
            } else if is_extra {
                let keep_alive = locked.settings.keep_alive;
                has_idled_too_long = self.changed.wait_for(&mut locked, keep_alive).timed_out();
            } else {
                self.changed.wait(&mut locked);
            }
        }
        locked.state.threads -= 1;
        // This exiting thread may have been the one that was woken for a job.
        self.changed.notify_one();
    }
}
