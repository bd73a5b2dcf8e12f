use std::fmt;

/// Why a rule opened its breaker: what it observed, against which limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trip {
    /// The rule, and what it measured.
    pub criterion: &'static Criterion,
    /// The value that it measured.
    pub observed: f32,
    /// The limit that the value met or passed.
    pub limit: f32,
}

/// One thing that a rule can trip on. It is static so that a refusal can carry it for free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Criterion {
    /// The rule's name, such as `rate`.
    pub rule: &'static str,
    /// What it measures.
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
    /// A trip on whole numbers.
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
        let [observed, limit] = [self.observed, self.limit].map(|it| (it * 100.0).round() / 100.0);
        let rule = self.criterion.rule;
        write!(
            f,
            "{measure} {observed}{unit} against a limit of {limit}{unit} (rule `{rule}`)"
        )
    }
}
