use std::fmt::{self, Debug};

use crate::events::{Event, Interest, Subscriber, Subscription};
use crate::{Clock, InvalidSetting};

/// What every pattern has: a name, settings that can change while it runs, and events. A value of
/// it is a handle, and its clones share one instance.
pub trait Pattern: Clone + Debug + Send + Sync + 'static {
    /// Which pattern this is.
    const KIND: PatternKind;

    /// Its settings, as plain data.
    type Settings: Clone + Debug + Default;

    /// A new instance. Fails if a setting is out of range.
    fn new(name: &str, settings: Self::Settings, clock: Clock) -> Result<Self, InvalidSetting>;

    /// Its name, as it appears in refusals, events and metrics.
    fn name(&self) -> &str;

    /// Its current settings.
    fn settings(&self) -> Self::Settings;

    /// Changes its settings without disturbing calls in flight. On an error nothing changes.
    fn reconfigure(&self, settings: Self::Settings) -> Result<(), InvalidSetting>;

    /// Its buffered events, oldest first.
    fn events(&self) -> Vec<Event>;

    /// Its events from now on.
    fn subscribe(&self, interest: Interest) -> Subscription {
        let (subscriber, subscription) = Subscriber::new(interest);
        self.attach(subscriber);
        subscription
    }

    /// Sends its events to `subscriber`, whose type only this crate can make.
    #[doc(hidden)]
    fn attach(&self, subscriber: Subscriber);
}

/// The kinds of [`Pattern`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PatternKind {
    /// A [`Breaker`](crate::Breaker).
    Breaker,
}

impl fmt::Display for PatternKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Breaker => "breaker",
        })
    }
}

/// Builds a pattern from its defaults, a setting at a time.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder<P: Pattern> {
    name: String,
    clock: Clock,
    pub(crate) settings: P::Settings,
}

impl<P: Pattern> Builder<P> {
    pub(crate) fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), clock: Clock::system(), settings: P::Settings::default() }
    }

    /// Uses this clock in place of the system's.
    pub fn clock(self, clock: impl Into<Clock>) -> Self {
        Self { clock: clock.into(), ..self }
    }

    /// Replaces all the settings.
    pub fn settings(self, settings: P::Settings) -> Self {
        Self { settings, ..self }
    }

    /// The instance. Fails if a setting is out of range.
    pub fn build(self) -> Result<P, InvalidSetting> {
        P::new(&self.name, self.settings, self.clock)
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut P::Settings)) -> Self {
        change(&mut self.settings);
        self
    }
}
