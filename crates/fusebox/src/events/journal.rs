use std::collections::VecDeque;

use smol_str::SmolStr;

use super::{Category, Event, EventKind, EventSettings, Subscriber};
use crate::PatternKind;
use crate::clock::Time;

/// One instance's buffered events and its subscribers. Its owner keeps it under a lock.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Journal {
    written: u64,
    buffers: [VecDeque<Entry>; 3],
    settings: EventSettings,
    subscribers: Vec<Subscriber>,
    pattern: PatternKind,
    name: SmolStr,
}

#[derive(Debug)]
struct Entry {
    sequence: u64,
    at: Time,
    kind: EventKind,
}

impl Journal {
    pub(crate) fn new(pattern: PatternKind, name: SmolStr, settings: EventSettings) -> Self {
        Self {
            written: 0,
            buffers: Default::default(),
            settings,
            subscribers: vec![],
            pattern,
            name,
        }
    }

    pub(crate) fn reconfigure(&mut self, settings: EventSettings) {
        self.settings = settings;
        for buffer in &mut self.buffers {
            buffer.drain(..buffer.len().saturating_sub(settings.buffer as usize));
        }
    }

    pub(crate) fn attach(&mut self, subscriber: Subscriber) {
        subscriber.join(&mut self.subscribers);
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, at: Time, kind: EventKind) {
        let category = kind.category();
        if category == Category::Routine && !self.settings.routine {
            return;
        }
        if !self.subscribers.is_empty() {
            self.send(at, &kind);
        }
        let buffer = &mut self.buffers[category as usize];
        if buffer.len() >= self.settings.buffer as usize {
            buffer.pop_front();
        }
        self.written += 1;
        buffer.push_back(Entry {
            sequence: self.written,
            at,
            kind,
        });
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        let mut entries: Vec<_> = self.buffers.iter().flatten().collect();
        entries.sort_by_key(|entry| entry.sequence);
        entries
            .into_iter()
            .map(|entry| self.event(entry.at, &entry.kind))
            .collect()
    }

    #[cold]
    fn send(&self, at: Time, kind: &EventKind) {
        for subscriber in self
            .subscribers
            .iter()
            .filter(|subscriber| subscriber.wants(kind.category()))
        {
            subscriber.send(self.event(at, kind));
        }
    }

    fn event(&self, at: Time, kind: &EventKind) -> Event {
        Event {
            name: self.name.clone(),
            pattern: self.pattern,
            at,
            kind: kind.clone(),
        }
    }
}
