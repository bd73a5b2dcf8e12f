use std::fmt::{self, Display, Formatter};

use fusebox::PatternKind;

use super::{Report, sentences};
use crate::Config;
use crate::diagnostic::Printable;
use crate::value::{Block, Setting, Value};

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for policies in &self.effective.modules.0 {
            let module = policies.module;
            // A config that instances use shows through their values.
            for (name, config) in policies
                .configs
                .iter()
                .filter(|_| policies.instances.is_empty())
            {
                section(
                    f,
                    &format!("{} config {name}", module.key.name),
                    None,
                    &config.block,
                )?;
            }
            for (name, instance) in &policies.instances {
                let sentence = sentence(&self.config, module.pattern, name);
                section(
                    f,
                    &format!("{} {name}", module.key.name),
                    sentence,
                    &instance.block,
                )?;
            }
        }
        for (name, route, _) in self.effective.routes.blocks() {
            section(f, &format!("route {name}"), None, route)?;
        }
        for (name, consumer, _) in self.effective.consumers.blocks() {
            section(f, &format!("consumer {name}"), None, consumer)?;
        }
        if self.effective.routes.0.is_empty() && self.effective.consumers.0.is_empty() {
            Ok(())
        } else {
            section(f, "server", None, &self.effective.server)
        }
    }
}

fn sentence(config: &Config, pattern: PatternKind, name: &str) -> Option<String> {
    match pattern {
        PatternKind::Breaker => {
            let first_copy = || {
                let route = config
                    .routes
                    .iter()
                    .find(|it| it.policies.breaker.as_deref() == Some(name))?;
                route.upstreams.first()?.policies.breaker.as_deref()
            };
            let settings = |name| {
                config
                    .breakers
                    .get(name)
                    .or_else(|| Some(&config.keyed_breakers.get(name)?.settings.each))
            };
            settings(name)
                .or_else(|| settings(first_copy()?))
                .map(sentences::breaker)
        }
        PatternKind::Retry => config.retries.get(name).map(sentences::retry),
        PatternKind::RateLimiter => config
            .rate_limiters
            .get(name)
            .or_else(|| Some(&config.keyed_rate_limiters.get(name)?.settings.each))
            .map(sentences::rate_limiter),
        PatternKind::Bulkhead => config.bulkheads.get(name).map(sentences::bulkhead),
        PatternKind::ThreadPool => config.thread_pools.get(name).map(sentences::thread_pool),
        _ => config.time_limiters.get(name).map(sentences::time_limiter),
    }
}

fn section(
    f: &mut Formatter<'_>,
    title: &str,
    sentence: Option<String>,
    block: &Block,
) -> fmt::Result {
    writeln!(f, "{}", Printable(title))?;
    if let Some(sentence) = sentence {
        writeln!(f, "  {sentence}")?;
    }
    rows(f, "", block)?;
    writeln!(f)
}

/// What was written comes before the defaults.
fn rows(f: &mut Formatter<'_>, prefix: &str, block: &Block) -> fmt::Result {
    let mut settings: Vec<_> = block.shown().collect();
    settings.sort_by_key(|(_, setting)| {
        (
            setting.origin.is_default(),
            setting.origin.rank(),
            setting.origin.line(),
        )
    });
    for (key, Setting { value, origin, .. }) in settings {
        let key = [prefix, key].concat();
        if let Value::Block(inner) = value {
            rows(f, &format!("{key}."), inner)?;
        } else {
            writeln!(
                f,
                "{}",
                Printable(&format!("    {key:<45} {:<14} {origin}", value.to_string()))
            )?;
        }
    }
    Ok(())
}

impl Block {
    pub(super) fn shown(&self) -> impl Iterator<Item = (&str, &Setting)> {
        self.0
            .iter()
            .map(|(key, setting)| (&**key, setting))
            .filter(|it| !matches!(it.1.value, Value::Invalid))
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Duration(duration) if duration.is_zero() => f.write_str("0"),
            Self::Duration(duration) => write!(f, "{duration:?}"),
            Self::Text(text) => text.fmt(f),
            Self::Verbatim(text) => write!(f, "({} bytes)", text.len()),
            Self::Address(address) => address.fmt(f),
            Self::Url(url) => url.fmt(f),
            Self::List(items) => write!(
                f,
                "[{}]",
                items
                    .iter()
                    .map(|it| it.value.to_string())
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            Self::Block(_) | Self::Invalid => f.write_str("…"),
        }
    }
}
