//! A rule of your own: a leaky bucket that each failure fills and each success drains.
//!
//! `cargo run --example custom_rule`

use fusebox::breaker::{
    Call, Counts, Criterion, Measure, Needs, ProbeVerdict, Rule, RuleSettings, Trip, Verdict,
};
use fusebox::clock::Time;
use fusebox::{Breaker, InvalidSetting};

const LEVEL: Criterion = Criterion {
    rule: "bucket",
    measure: Measure::Other("level"),
};
const BAD_PROBES: Criterion = Criterion::bad_probes("bucket");

#[derive(Clone, Debug)]
struct Bucket {
    level: u64,
    brim: u32,
}

impl Rule for Bucket {
    fn needs(&self) -> Needs {
        Needs {
            exact_time: false,
            ..Needs::default()
        }
    }

    fn record(&mut self, call: Call) -> Verdict {
        self.level = if call.failed {
            self.level + 3
        } else {
            self.level.saturating_sub(1)
        };
        if self.level >= self.brim.into() {
            return Verdict::Trip(Trip::of_counts(&LEVEL, self.level, self.brim));
        }
        // A success never fills the bucket, so the breaker need not take its lock for one.
        Verdict::HealthyUntil(Time::NEVER)
    }

    fn record_successes(&mut self, count: u64) {
        self.level = self.level.saturating_sub(count);
    }

    fn record_probe(&mut self, call: Call, _: Counts) -> ProbeVerdict {
        ProbeVerdict::of_one(call.failed, &BAD_PROBES)
    }

    fn window(&self, _: Time) -> Counts {
        Counts::failures(self.level / 3)
    }

    fn clear(&mut self) {
        self.level = 0;
    }
}

/// What becomes of twelve calls, of which every other one fails.
fn calls() -> Result<Vec<String>, InvalidSetting> {
    let rule = RuleSettings::custom(Bucket { level: 0, brim: 10 });
    let breaker = Breaker::builder("flaky").rule(rule).build()?;
    let call = |number: u32| {
        breaker.call(|| {
            if number.is_multiple_of(2) {
                Err("failed")
            } else {
                Ok("worked")
            }
        })
    };
    Ok((0..12)
        .map(|number| call(number).map_or_else(|error| error.to_string(), String::from))
        .collect())
}

fn main() -> Result<(), InvalidSetting> {
    println!("{}", calls()?.join("\n"));
    Ok(())
}

#[test]
fn the_fifth_failure_overflows_the_bucket() {
    let calls = calls().unwrap();
    assert_eq!(calls[8], "failed");
    assert!(
        calls[9].contains("level 11 against a limit of 10 (rule `bucket`)"),
        "{}",
        calls[9]
    );
}
