//! Settings that are each valid, and together defeat their purpose.

use fusebox::{ErrorType, Outcome};

use super::inherit::Policies;
use crate::Config;
use crate::diagnostic::Findings;

pub(super) fn report(config: &Config, breakers: &Policies, findings: &mut Findings) {
    let of_routes = config
        .routes
        .iter()
        .filter_map(|it| it.policies.breaker.as_ref().zip(it.policies.time_limiter.as_ref()));
    // Spring's annotations on one method usually share a name.
    for (breaker, limiter) in of_routes.chain(config.breakers.keys().zip(config.breakers.keys())) {
        let Some((breaker, limiter)) =
            breakers.instances.get(&**breaker).zip(config.time_limiters.get(limiter))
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

    for route in &config.routes {
        let Some(name) = &route.policies.breaker else { continue };
        let Some((settings, policy)) =
            config.breakers.get(name).zip(breakers.instances.get(&**name))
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
        let has_retry = route.policies.retry.is_some()
            && settings.errors.record.contains(&ErrorType::RETRY_EXHAUSTED);
        if has_retry || raised.any(|error| settings.errors.is_failure(&Outcome::from(error))) {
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
        findings.error(&first.origin, format!("the breaker `{name}` could never trip: it counts no failure of the route `{}`; {fix}", route.name));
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
