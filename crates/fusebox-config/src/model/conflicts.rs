//! Settings that are each valid, and together defeat their purpose.

use fusebox::{ErrorFilter, ErrorType, Outcome, PatternKind};

use super::modules::Modules;
use super::{Config, PolicyNames};
use crate::diagnostic::Findings;
use crate::patterns::breaker::rate::SLOW_CALL_DURATION;
use crate::patterns::shared::keyed::KEY_BY;
use crate::patterns::shared::{DEFAULT_CONFIG, Owner, Policies};

fn owners(config: &Config) -> impl Iterator<Item = (Owner, &str, &PolicyNames)> {
    let routes = config.routes.iter();
    let consumers = config.consumers.iter();
    routes
        .map(|route| (Owner::Route, &*route.name, &route.policies))
        .chain(consumers.map(|consumer| (Owner::Consumer, &*consumer.name, &consumer.policies)))
}

/// Warns of a threshold for slow calls that the time limit lets no call reach.
pub(super) fn report_never_slow(config: &Config, breakers: &Policies, findings: &mut Findings) {
    let of_owners = owners(config).filter_map(|(_, _, policies)| {
        policies
            .get(PatternKind::Breaker)
            .zip(policies.get(PatternKind::TimeLimiter))
    });
    // Spring's annotations on one method usually share a name.
    let namesakes = config.breakers.keys().map(|name| (&**name, &**name));
    for (breaker, limiter) in of_owners.chain(namesakes) {
        if let Some(breaker) = breakers.instances.get(breaker)
            && let Some(limiter) = config.time_limiters.get(limiter)
            && breaker.block.is_written(SLOW_CALL_DURATION)
            && breaker.block.get(SLOW_CALL_DURATION) > Some(limiter.limit)
        {
            let message = format!(
                "no call can be this slow: the time limiter ends it after {:?}; lower \
                 `{SLOW_CALL_DURATION}`",
                limiter.limit
            );
            findings.warning(&breaker.block.location(SLOW_CALL_DURATION), message);
        }
    }
}

/// Reports a breaker that counts none of the errors that its route or consumer can raise.
pub(super) fn report_never_tripping(config: &Config, breakers: &Policies, findings: &mut Findings) {
    for (owner, owner_name, policies) in owners(config) {
        let Some(name) = policies.get(PatternKind::Breaker) else {
            continue;
        };
        let Some((settings, policy)) = config.breakers.get(name).zip(breakers.instances.get(name))
        else {
            continue;
        };
        let mut lists = breakers.module.error_lists.iter();
        let Some(first) = lists.find_map(|key| policy.block.list(*key).first()) else {
            continue;
        };
        if counts_an_error(&settings.errors, owner, policies) {
            continue;
        }
        let class = first.location.shown();
        let fix = if class.contains('.') && !settings.errors.record.is_empty() {
            format!(
                "add `\"[{class}]\": HTTP:5XX`, or what it stands for, under `fusebox.errorTypes`"
            )
        } else {
            "let it count a type that a route raises, such as `HTTP:5XX` or `HTTP:CONNECTIVITY`"
                .into()
        };
        let kind = match owner {
            Owner::Route => "route",
            Owner::Consumer => "consumer",
        };
        let message = format!(
            "the breaker `{name}` could never trip: it counts no failure of the {kind} \
             `{owner_name}`; {fix}"
        );
        findings.error(&first.location, message);
    }
}

/// Whether `errors` counts as a failure any error that an owner with these policies can raise.
fn counts_an_error(errors: &ErrorFilter, owner: Owner, policies: &PolicyNames) -> bool {
    let counts_exhausted_retries = policies.get(PatternKind::Retry).is_some()
        && errors.record.contains(&ErrorType::RETRY_EXHAUSTED);
    // A consumer's endpoint can name a type of its own.
    let counts_own_type = owner == Owner::Consumer
        && errors
            .record
            .iter()
            .any(|error| !error.to_string().starts_with("JAVA:"));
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
    counts_exhausted_retries
        || counts_own_type
        || raised.any(|error| errors.is_failure(&Outcome::from(error)))
}

/// Warns of a `configs.default` that no route or consumer inherits from. A file with no routes
/// may be an application's, whose uses of it cannot be seen.
pub(super) fn report_idle_defaults(config: &Config, modules: &Modules, findings: &mut Findings) {
    if config.routes.is_empty() {
        return;
    }
    for policies in modules.all() {
        let module = policies.module;
        let mut in_use = owners(config)
            .filter_map(|(_, _, names)| policies.instances.get(names.get(module.pattern)?));
        if let Some(stage) = &module.stage
            && let Some(default) = policies.configs.get(DEFAULT_CONFIG)
            && default.root.is_some()
            && !in_use.any(|policy| policy.follows_default)
        {
            let message = format!(
                "`{}.configs.{DEFAULT_CONFIG}` applies to no route; give a route `{}: {{}}` if it should",
                module.key, stage.key
            );
            findings.warning(&default.location, message);
        }
    }
}

/// Reports a consumer that uses a keyed policy, since a message has no key to choose by.
pub(super) fn report_keyed_consumers(config: &Config, modules: &Modules, findings: &mut Findings) {
    for consumer in &config.consumers {
        for policies in modules.all() {
            let pattern = policies.module.pattern;
            if let Some(name) = consumer.policies.get(pattern)
                && let Some(policy) = policies.instances.get(name)
                && let Some(key_by) = policy.block.setting(KEY_BY)
            {
                let message = format!(
                    "the consumer `{}` cannot use a keyed {pattern}",
                    consumer.name
                );
                findings.error(&key_by.location, message);
            }
        }
    }
}
