//! What the patterns have in common on the inside.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};
use smol_str::SmolStr;

use crate::events::{EventKind, EventSettings, Journal};
use crate::{Clock, PatternKind};

/// A name, a clock, and a lock around the settings `S`, the journal and the pattern's state `T`.
#[derive(Debug)]
pub(crate) struct PatternCore<S, T> {
    pub(crate) name: SmolStr,
    pub(crate) clock: Clock,
    reports_routine: AtomicBool,
    locked: CachePadded<Mutex<Locked<S, T>>>,
}

#[derive(Debug)]
pub(crate) struct Locked<S, T> {
    pub(crate) settings: S,
    pub(crate) journal: Journal,
    pub(crate) state: T,
}

impl<S: Default, T> PatternCore<S, T> {
    /// Creates a core that has the default settings until [`configure`](Self::configure) is called.
    pub(crate) fn new(kind: PatternKind, name: &str, clock: Clock, state: T) -> Self {
        let journal = Journal::new(kind, name.into(), EventSettings::default());
        let locked = Mutex::new(Locked {
            settings: S::default(),
            journal,
            state,
        })
        .into();
        Self {
            name: name.into(),
            clock,
            reports_routine: false.into(),
            locked,
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Locked<S, T>> {
        self.locked.lock()
    }

    /// Stores valid settings, and keeps the lock so that the caller can act on them.
    pub(crate) fn configure(
        &self,
        events: EventSettings,
        settings: S,
    ) -> MutexGuard<'_, Locked<S, T>> {
        let mut locked = self.lock();
        self.reports_routine.store(events.routine, Relaxed);
        locked.journal.reconfigure(events);
        locked.settings = settings;
        locked
    }

    /// Reports a routine event. That takes the lock only if such events are wanted.
    #[inline]
    pub(crate) fn routine(&self, kind: impl FnOnce() -> EventKind) {
        if self.reports_routine.load(Relaxed) {
            self.report(kind(), |_| ());
        }
    }

    /// Reports an event, and counts it in the same hold of the lock.
    #[cold]
    pub(crate) fn report(&self, kind: EventKind, count: impl FnOnce(&mut T)) {
        let at = self.clock.recent();
        let mut locked = self.lock();
        count(&mut locked.state);
        locked.journal.write(at, kind);
    }
}

/// The methods of [`Pattern`](crate::Pattern) that only pass through to `self.0.core`.
macro_rules! delegate_to_core {
    () => {
        fn name(&self) -> &str {
            &self.0.core.name
        }

        fn clock(&self) -> &$crate::Clock {
            &self.0.core.clock
        }

        fn settings(&self) -> Self::Settings {
            Clone::clone(&self.0.core.lock().settings)
        }

        fn events(&self) -> Vec<$crate::events::Event> {
            self.0.core.lock().journal.events()
        }

        fn attach(&self, subscriber: $crate::events::Subscriber) {
            self.0.core.lock().journal.attach(subscriber);
        }
    };
}

pub(crate) use delegate_to_core;
