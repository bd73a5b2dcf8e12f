use fusebox::Registry;
use fusebox::breaker::State;
use fusebox::events::{EventKind, Interest};

/// A future that logs every breaker's transitions through `tracing`, with their reasons.
pub fn log_transitions(registry: &Registry) -> impl Future<Output = ()> + use<> {
    let events = registry.subscribe(Interest::Changes);
    async move {
        let mut missed = 0;
        while let Some(event) = events.next().await {
            let skipped = events.missed() - missed;
            if skipped > 0 {
                missed += skipped;
                tracing::warn!(skipped, "breakers changed faster than it could be logged");
            }
            let EventKind::Transition(transition) = &event.kind else {
                continue;
            };
            let breaker = event.name();
            let state = transition.to.as_str();
            if matches!(transition.to, State::Open | State::ForcedOpen) {
                tracing::warn!(breaker, state, "{transition}");
            } else {
                tracing::info!(breaker, state, "{transition}");
            }
        }
    }
}
