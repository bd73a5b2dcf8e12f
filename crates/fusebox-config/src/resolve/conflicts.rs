//! Settings that are each valid, and together defeat their purpose.

use fusebox::{ErrorType, Outcome};

use super::inherit::Policies;
use crate::diagnostic::Findings;
use crate::{Config, PolicyNames};

fn owners(config: &Config) -> impl Iterator<Item = (&str, &String, &PolicyNames)> {
    let routes = config
        .routes
        .iter()
        .map(|it| ("route", &it.name, &it.policies));
    routes.chain(
        config
            .consumers
            .iter()
            .map(|it| ("consumer", &it.name, &it.policies)),
    )
}

/// A threshold for slow calls that the time limit lets no call reach.
pub(super) fn report_never_slow(config: &Config, breakers: &Policies, findings: &mut Findings) {
    let of_owners =
        owners(config).filter_map(|(_, _, it)| it.breaker.as_ref().zip(it.time_limiter.as_ref()));
    // Spring's annotations on one method usually share a name.
    for (breaker, limiter) in of_owners.chain(config.breakers.keys().zip(config.breakers.keys())) {
        let Some((breaker, limiter)) = breakers
            .instances
            .get(&**breaker)
            .zip(config.time_limiters.get(limiter))
        else {
            continue;
        };
        let key = "slowCallDurationThreshold";
        if breaker.block.is_written(key) && breaker.block.duration(key) > Some(limiter.limit) {
            let message = format!(
                "no call can be this slow: the time limiter ends it after {:?}; lower `{key}`",
                limiter.limit
            );
            findings.warning(&breaker.block.origin(key), message);
        }
    }
}

/// A breaker that counts none of the errors that its route or consumer can raise.
pub(super) fn report_never_tripping(config: &Config, breakers: &Policies, findings: &mut Findings) {
    for (kind, owner, policies) in owners(config) {
        let Some(name) = &policies.breaker else {
            continue;
        };
        let Some((settings, policy)) = config
            .breakers
            .get(name)
            .zip(breakers.instances.get(&**name))
        else {
            continue;
        };
        let named = [
            ErrorType::HTTP_CONNECTIVITY,
            ErrorType::TIMEOUT,
            ErrorType::RATE_LIMITED,
            ErrorType::BULKHEAD_FULL,
        ];
        let mut raised = named
            .into_iter()
            .chain((400..600).map(ErrorType::http))
            .chain((1..=16).map(ErrorType::grpc));
        let has_retry = policies.retry.is_some()
            && settings.errors.record.contains(&ErrorType::RETRY_EXHAUSTED);
        // A consumer's endpoint can name a type of its own.
        let is_named = kind == "consumer"
            && settings
                .errors
                .record
                .iter()
                .any(|it| !it.to_string().starts_with("JAVA:"));
        if has_retry
            || is_named
            || raised.any(|error| settings.errors.is_failure(&Outcome::from(error)))
        {
            continue;
        }
        let lists = ["recordExceptions", "onErrorTypes", "ignoreExceptions"];
        let Some(first) = lists.iter().find_map(|key| policy.block.list(key).first()) else {
            continue;
        };
        let fix = match first.origin.shown() {
            class if class.contains('.') && !settings.errors.record.is_empty() => {
                format!(
                    "add `\"[{class}]\": HTTP:5XX`, or what it stands for, under `fusebox.errorTypes`"
                )
            }
            _ => {
                "let it count a type that a route raises, such as `HTTP:5XX` or `HTTP:CONNECTIVITY`"
                    .into()
            }
        };
        let message = format!(
            "the breaker `{name}` could never trip: it counts no failure of the {kind} `{owner}`; {fix}"
        );
        findings.error(&first.origin, message);
    }
}

pub(super) fn report_limitless(limiters: &Policies, findings: &mut Findings) {
    let configs = limiters
        .configs
        .values()
        .filter(|it| limiters.instances.is_empty() && it.block.is_written("limitForPeriod"));
    for limiter in limiters
        .instances
        .values()
        .chain(configs)
        .filter(|it| !it.block.is_written("limitRefreshPeriod"))
    {
        let message = "this rate limiter limits nothing: its `limitRefreshPeriod` is the default of 500ns; set one, such as `1s`";
        findings.warning(&limiter.origin, message);
    }
}
