use std::fmt;

/// Why a rule opened its breaker: what it observed, against which limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trip {
    /// The rule, and what the rule measured.
    pub criterion: &'static Criterion,
    /// The measured value.
    pub observed: f32,
    /// The limit that the value met or passed.
    pub limit: f32,
}

/// One thing that a rule can trip on. It is static so that a refusal can carry it for free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Criterion {
    /// The rule's name, such as `rate`.
    pub rule: &'static str,
    /// What the rule measures.
    pub measure: Measure,
}

/// What a rule measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// The percentage of calls that failed.
    FailureRate,
    /// The percentage of calls that were slow.
    SlowCallRate,
    /// Some other quantity, by its name.
    Other(&'static str),
}

impl Trip {
    /// Creates a trip from whole numbers.
    pub fn of_counts(criterion: &'static Criterion, observed: u64, limit: u32) -> Self {
        Self {
            criterion,
            observed: observed as f32,
            limit: limit as f32,
        }
    }
}

impl Criterion {
    /// The number of bad probes, for [`ProbeVerdict::of_one`](super::ProbeVerdict::of_one).
    pub const fn bad_probes(rule: &'static str) -> Self {
        Self {
            rule,
            measure: Measure::Other("bad probes"),
        }
    }
}

impl fmt::Display for Trip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (measure, unit) = match self.criterion.measure {
            Measure::FailureRate => ("failure rate", "%"),
            Measure::SlowCallRate => ("slow-call rate", "%"),
            Measure::Other(name) => (name, ""),
        };
        let round = |value: f32| (value * 100.0).round() / 100.0;
        let observed = round(self.observed);
        let limit = round(self.limit);
        let rule = self.criterion.rule;
        write!(
            f,
            "{measure} {observed}{unit} against a limit of {limit}{unit} (rule `{rule}`)"
        )
    }
}
