use std::fmt;
use std::sync::Arc;

use super::consecutive::ConsecutiveRule;
use super::count::CountRule;
use super::hystrix::HystrixRule;
use super::rate::RateRule;
use super::sentinel::SentinelRules;
use super::spring_retry::SpringRetryRule;
use super::{Consecutive, Count, Hystrix, Rate, Rule, Sentinel, SpringRetry};
use crate::InvalidSetting;
use crate::invalid_setting::require;

/// A choice of [`Rule`], with its settings.
#[derive(Clone, Debug, PartialEq)]
pub enum RuleSettings {
    /// A rate of failures or slow calls in a sliding window.
    Rate(Rate),
    /// A number of failures in a row.
    Consecutive(Consecutive),
    /// A number of failures in a sliding period.
    Count(Count),
    /// Hystrix's volume and error percentage.
    Hystrix(Hystrix),
    /// One or more of Sentinel's degrade rules.
    Sentinel(Vec<Sentinel>),
    /// Spring Retry's number of failures in a fixed window.
    SpringRetry(SpringRetry),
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
            Self::Consecutive(rule) => rule.validate(),
            Self::Count(rule) => rule.validate(),
            Self::Hystrix(rule) => rule.validate(),
            Self::Sentinel(rules) => {
                require(
                    (1..=64).contains(&rules.len()),
                    "rule",
                    rules.len(),
                    "from 1 to 64 Sentinel rules",
                )?;
                rules.iter().try_for_each(Sentinel::validate)
            }
            Self::SpringRetry(rule) => rule.validate(),
            Self::Custom(_) => Ok(()),
        }
    }

    pub(in crate::breaker) fn build(&self) -> Box<dyn Rule> {
        match self {
            Self::Rate(rate) => Box::new(RateRule::new(*rate)),
            Self::Consecutive(rule) => Box::new(ConsecutiveRule::new(*rule)),
            Self::Count(rule) => Box::new(CountRule::new(*rule)),
            Self::Hystrix(rule) => Box::new(HystrixRule::new(*rule)),
            Self::Sentinel(rules) => Box::new(SentinelRules::new(rules)),
            Self::SpringRetry(rule) => Box::new(SpringRetryRule::new(*rule)),
            Self::Custom(CustomRule(make)) => make(),
        }
    }
}

impl Default for RuleSettings {
    fn default() -> Self {
        Rate::default().into()
    }
}

macro_rules! impl_from_rule {
    ($($rule:ident),*) => {$(
        impl From<$rule> for RuleSettings {
            fn from(rule: $rule) -> Self {
                Self::$rule(rule)
            }
        }
    )*};
}

impl_from_rule!(Rate, Consecutive, Count, Hystrix, SpringRetry);

impl From<Sentinel> for RuleSettings {
    fn from(rule: Sentinel) -> Self {
        Self::Sentinel(vec![rule])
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
