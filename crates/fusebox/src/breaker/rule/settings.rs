use std::fmt;
use std::sync::Arc;

use super::rate::RateRule;
use super::{Rate, Rule};
use crate::InvalidSetting;

/// A choice of [`Rule`], with its settings.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum RuleSettings {
    /// A rate of failures or slow calls in a sliding window.
    Rate(Rate),
    /// A rule of your own.
    Custom(CustomRule),
}

/// Makes a rule of your own for each breaker that is given it.
#[derive(Clone)]
pub struct CustomRule(Arc<dyn Fn() -> Box<dyn Rule> + Send + Sync>);

impl RuleSettings {
    /// Gives each breaker a clone of `rule`.
    pub fn custom(rule: impl Rule + Clone + Sync) -> Self {
        Self::Custom(CustomRule(Arc::new(move || Box::new(rule.clone()))))
    }

    pub(in crate::breaker) fn validate(&self) -> Result<(), InvalidSetting> {
        match self {
            Self::Rate(rate) => rate.validate(),
            Self::Custom(_) => Ok(()),
        }
    }

    pub(in crate::breaker) fn build(&self) -> Box<dyn Rule> {
        match self {
            Self::Rate(rate) => Box::new(RateRule::new(*rate)),
            Self::Custom(CustomRule(make)) => make(),
        }
    }
}

impl Default for RuleSettings {
    fn default() -> Self {
        Rate::default().into()
    }
}

impl From<Rate> for RuleSettings {
    fn from(rate: Rate) -> Self {
        Self::Rate(rate)
    }
}

impl PartialEq for CustomRule {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for CustomRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0().fmt(f)
    }
}
