use fusebox::Registry;
use fusebox::breaker::State;
use fusebox::events::{EventKind, Interest};

/// A future that logs every breaker's transitions through `tracing`, with their reasons.
pub fn log_transitions(registry: &Registry) -> impl Future<Output = ()> + use<> {
    let events = registry.subscribe(Interest::Changes);
    async move {
        while let Some(event) = events.next().await {
            let EventKind::Transition(transition) = &event.kind else { continue };
            if matches!(transition.to, State::Open | State::ForcedOpen) {
                tracing::warn!(breaker = ?event.name(), "{transition}");
            } else {
                tracing::info!(breaker = ?event.name(), "{transition}");
            }
        }
    }
}
