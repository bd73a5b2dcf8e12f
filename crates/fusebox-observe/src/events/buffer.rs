//! The events that instances have buffered, trimmed and merged for one response.

use fusebox::clock::Time;
use fusebox::events::{Event, EventSettings};
use fusebox::{Clock, Pattern, Registry};

/// A copy of one instance's buffered events.
pub(crate) struct Buffer {
    events: Vec<Event>,
    size: usize,
    clock: Clock,
}

impl Buffer {
    pub(crate) fn of<P: Pattern<Settings: AsMut<EventSettings>>>(instance: &P) -> Self {
        let size = instance.settings().as_mut().buffer as usize;
        Self {
            events: instance.events(),
            size,
            clock: instance.clock().clone(),
        }
    }

    /// Keeps the latest wanted events that fit the buffer's size. Calls, which come in floods, leave
    /// half the room to changes of state.
    pub(crate) fn trim(&mut self, is_wanted: impl Fn(&Event) -> bool) {
        self.events.retain(is_wanted);
        let changes = self
            .events
            .iter()
            .filter(|event| event.kind.is_change())
            .count();
        let calls = self.events.len() - changes;
        let calls_kept = calls.min(self.size - changes.min(self.size.div_ceil(2)));
        let mut surplus = [
            calls - calls_kept,
            changes.saturating_sub(self.size - calls_kept),
        ];
        self.events.retain(|event| {
            let surplus = &mut surplus[usize::from(event.kind.is_change())];
            std::mem::replace(surplus, surplus.saturating_sub(1)) == 0
        });
    }
}

/// Returns the buffer of the named instance, or of every instance.
pub(crate) fn buffers<P: Pattern<Settings: AsMut<EventSettings>>>(
    registry: &Registry,
    name: Option<&str>,
) -> Vec<Buffer> {
    let instances = name.map_or_else(
        || registry.all::<P>(),
        |name| Vec::from_iter(registry.get(name)),
    );
    instances.iter().map(Buffer::of).collect()
}

/// Merges buffers by time. Each instance's events keep their order, although a call's timestamp may
/// be a little early.
pub(crate) fn in_order(buffers: &[Buffer]) -> impl Iterator<Item = (&Event, &Clock)> {
    let mut events = Vec::new();
    for buffer in buffers {
        let mut latest = Time::ZERO;
        events.extend(buffer.events.iter().map(|event| {
            latest = latest.max(event.at);
            (latest, event, &buffer.clock)
        }));
    }
    events.sort_by_key(|(at, ..)| *at);
    events.into_iter().map(|(_, event, clock)| (event, clock))
}
