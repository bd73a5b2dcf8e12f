use std::fmt::{self, Debug};
use std::sync::Arc;

use crate::component::Component;
use crate::events::{Event, EventSettings, Interest, Subscriber, Subscription};
use crate::{Clock, InvalidSetting};

/// What every pattern has: a name, settings that can change while it runs, and events. A value of
/// it is a handle, and its clones share one instance. Only this crate can implement it.
pub trait Pattern: Clone + Debug + Send + Sync + 'static {
    /// Which pattern this is.
    const KIND: PatternKind;

    /// Its settings, as plain data.
    type Settings: Clone + Debug + Default;

    /// Checks that every setting is in range.
    fn validate(settings: &Self::Settings) -> Result<(), InvalidSetting>;

    /// A new instance. Fails if a setting is out of range.
    fn new(name: &str, settings: Self::Settings, clock: Clock) -> Result<Self, InvalidSetting>;

    /// Its name, as it appears in refusals, events and metrics.
    fn name(&self) -> &str;

    /// The clock that its times are on.
    fn clock(&self) -> &Clock;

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

    /// Sends its events to `subscriber`, whose type only this crate can name. That seals the trait.
    #[doc(hidden)]
    fn attach(&self, subscriber: Subscriber);

    /// Itself and its kind, if monitoring knows it only as a component.
    #[doc(hidden)]
    fn as_component(&self) -> Option<(&'static str, Arc<dyn Component>)> {
        None
    }
}

macro_rules! pattern_kinds {
    ($($(#[$doc:meta])* $kind:ident $name:literal,)*) => {
        /// The kinds of [`Pattern`], in their usual order around a call, outermost first.
        ///
        /// It is exhaustive, so that a `match` which lacks a new pattern does not compile.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum PatternKind {
            $($(#[$doc])* $kind,)*
        }

        impl PatternKind {
            /// Every kind, in order.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$kind),*];
        }

        impl fmt::Display for PatternKind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$kind => $name,)*
                })
            }
        }
    };
}

pattern_kinds! {
    /// A [`Fallback`](crate::Fallback).
    Fallback "fallback",
    /// A `Cache`.
    Cache "cache",
    /// A [`Retry`](crate::Retry).
    Retry "retry",
    /// A [`Breaker`](crate::Breaker).
    Breaker "breaker",
    /// A [`Keyed`](crate::Keyed) breaker.
    KeyedBreaker "keyed breaker",
    /// A [`RateLimiter`](crate::RateLimiter).
    RateLimiter "rate limiter",
    /// A [`Keyed`](crate::Keyed) rate limiter.
    KeyedRateLimiter "keyed rate limiter",
    /// A [`TimeLimiter`](crate::TimeLimiter).
    TimeLimiter "time limiter",
    /// A [`Bulkhead`](crate::Bulkhead).
    Bulkhead "bulkhead",
    /// A [`ThreadPool`](crate::ThreadPool).
    ThreadPool "thread pool",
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
        Self {
            name: name.into(),
            clock: Clock::system(),
            settings: P::Settings::default(),
        }
    }

    /// Uses this clock in place of the system's.
    pub fn clock(self, clock: impl Into<Clock>) -> Self {
        Self {
            clock: clock.into(),
            ..self
        }
    }

    /// Replaces all the settings.
    pub fn settings(self, settings: P::Settings) -> Self {
        Self { settings, ..self }
    }

    /// Sets which events it reports, and how many it keeps.
    pub fn events(self, events: EventSettings) -> Self
    where
        P::Settings: AsMut<EventSettings>,
    {
        self.with(|settings| *settings.as_mut() = events)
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

macro_rules! has_event_settings {
    ($($(#[$only:meta])? $module:ident),*) => {$(
        $(#[$only])?
        impl AsMut<EventSettings> for crate::$module::Settings {
            fn as_mut(&mut self) -> &mut EventSettings {
                &mut self.events
            }
        }
    )*};
}

has_event_settings!(
    breaker,
    bulkhead,
    #[cfg(feature = "cache")]
    cache,
    fallback,
    rate_limiter,
    retry,
    thread_pool,
    time_limiter
);
