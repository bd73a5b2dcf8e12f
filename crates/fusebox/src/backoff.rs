use std::time::Duration;

use crate::invalid_setting::{InvalidSetting, require};

/// A schedule of waits. Growth and jitter work in whole milliseconds, as Resilience4j's do.
///
/// ```
/// use std::time::Duration;
/// use fusebox::Backoff;
///
/// let backoff = Backoff::exponential(Duration::from_secs(1), 2.0).max(Duration::from_secs(5));
/// let waits: Vec<_> = (1..=4).map(|step| backoff.wait(step).as_secs()).collect();
/// assert_eq!(waits, [1, 2, 4, 5]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    /// The first wait.
    pub base: Duration,
    /// What each wait is multiplied by to give the next; 1 keeps it fixed.
    pub multiplier: f64,
    /// The share by which a wait may be randomly shorter or longer; 0 keeps it exact.
    pub jitter: f64,
    /// The longest wait, applied after the jitter.
    pub max: Option<Duration>,
}

impl Backoff {
    /// The same wait every time.
    pub const fn fixed(wait: Duration) -> Self {
        Self::exponential(wait, 1.0)
    }

    /// Waits that start at `base` and grow by `multiplier`.
    pub const fn exponential(base: Duration, multiplier: f64) -> Self {
        Self {
            base,
            multiplier,
            jitter: 0.0,
            max: None,
        }
    }

    /// Makes each wait randomly shorter or longer, by up to this share of it.
    pub const fn jitter(self, jitter: f64) -> Self {
        Self { jitter, ..self }
    }

    /// Caps the waits.
    pub const fn max(self, max: Duration) -> Self {
        Self {
            max: Some(max),
            ..self
        }
    }

    /// The wait at `step`, which counts from 1.
    pub fn wait(&self, step: u32) -> Duration {
        self.wait_with(step, fastrand::f64())
    }

    /// The wait at `step`, where `draw` is uniform in `[0, 1)`.
    pub(crate) fn wait_with(&self, step: u32, draw: f64) -> Duration {
        let wait = if self.is_fixed() {
            self.base
        } else {
            Duration::from_millis(self.jittered(self.grown(step), draw))
        };
        self.max.map_or(wait, |max| wait.min(max))
    }

    #[expect(clippy::float_cmp, reason = "these exact values mean off")]
    fn is_fixed(&self) -> bool {
        self.multiplier == 1.0 && self.jitter == 0.0
    }

    fn grown(&self, step: u32) -> u64 {
        let mut millis = u64::try_from(self.base.as_millis()).unwrap_or(u64::MAX);
        for _ in 1..step {
            let next = (millis as f64 * self.multiplier) as u64;
            if next == millis {
                break;
            }
            millis = next;
        }
        millis
    }

    fn jittered(&self, millis: u64, draw: f64) -> u64 {
        if self.jitter == 0.0 {
            return millis;
        }
        let spread = millis as f64 * self.jitter;
        (millis as f64 - spread + draw * (2.0 * spread + 1.0)).max(1.0) as u64
    }

    pub(crate) fn validate(&self, setting: &'static str) -> Result<(), InvalidSetting> {
        let Self {
            base,
            multiplier,
            jitter,
            ..
        } = *self;
        let grows = multiplier > 0.0 && multiplier.is_finite();
        require(
            grows,
            setting,
            self,
            "a backoff whose multiplier is above 0",
        )?;
        let jitters = (0.0..1.0).contains(&jitter);
        require(
            jitters,
            setting,
            self,
            "a backoff whose jitter is at least 0 and below 1",
        )?;
        let whole_millis = self.is_fixed() || base >= Duration::from_millis(1);
        require(
            whole_millis,
            setting,
            base,
            "at least 1ms when it grows or jitters",
        )
    }
}

impl From<Duration> for Backoff {
    fn from(wait: Duration) -> Self {
        Self::fixed(wait)
    }
}
