use std::fmt::Debug;
use std::time::Duration;

/// A setting that is out of range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{setting}` is {value}, but must be {expected}")]
pub struct InvalidSetting {
    /// The name of the field or builder method.
    pub setting: &'static str,
    /// The value that was given.
    pub value: String,
    /// The values that are allowed.
    pub expected: &'static str,
}

/// Returns `Ok` if `valid`, and otherwise an error that names the setting.
pub(crate) fn require(
    valid: bool,
    setting: &'static str,
    value: impl Debug,
    expected: &'static str,
) -> Result<(), InvalidSetting> {
    if valid {
        return Ok(());
    }
    Err(InvalidSetting {
        setting,
        value: format!("{value:?}"),
        expected,
    })
}

/// Checks a count that sizes a buffer or a queue.
pub(crate) fn require_count(setting: &'static str, count: u32) -> Result<(), InvalidSetting> {
    require(
        (1..=10_000_000).contains(&count),
        setting,
        count,
        "from 1 to 10,000,000",
    )
}

pub(crate) fn require_millis(setting: &'static str, value: Duration) -> Result<(), InvalidSetting> {
    require(
        value >= Duration::from_millis(1),
        setting,
        value,
        "at least 1ms",
    )
}
