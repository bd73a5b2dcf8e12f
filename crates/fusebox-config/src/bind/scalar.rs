//! Parses one value's text.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use super::{Kind, UpstreamUrl, Value};
use crate::read::is_same_name;

/// The error says what the value must be. It never repeats the text, which may be a secret.
pub(super) fn parse(text: &str, kind: &Kind) -> Result<Value, String> {
    let word = text.trim();
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("UTF-8 text; save the file as UTF-8".into());
    }
    match *kind {
        Kind::Flag => parse_flag(word)
            .map(Value::Flag)
            .ok_or_else(|| "true or false".into()),
        Kind::Whole(min, max) => number(word)
            .filter(|number| number.fract() == 0.0 && (min as f64..=max as f64).contains(number))
            .map(Value::Number)
            .ok_or_else(|| format!("a whole number from {min} to {max}")),
        Kind::Number(is_valid, range) => number(word)
            .filter(|number| is_valid(*number))
            .map(Value::Number)
            .ok_or_else(|| format!("a number {range}")),
        Kind::Duration(min) => match duration(word) {
            Some(duration) if duration >= min => Ok(Value::Duration(duration)),
            Some(_) => Err(format!("at least {min:?}")),
            None => Err("a duration that is not negative, such as `500ms`, `5s` or `PT1M`".into()),
        },
        Kind::Amount => (number(word)
            .filter(|number| *number > 0.0)
            .map(Value::Number))
        .or_else(|| {
            duration(word)
                .filter(|duration| !duration.is_zero())
                .map(Value::Duration)
        })
        .ok_or_else(|| "a number above 0, or a duration such as `30s`".into()),
        Kind::Choice(choices) => choices
            .iter()
            .find(|choice| is_same_name(choice, word))
            .map(|choice| Value::Text((*choice).into()))
            .ok_or_else(|| format!("one of {}", choices.join(", "))),
        Kind::Address => address(word)
            .map(Value::Address)
            .ok_or_else(|| "an IP address and a port, such as `127.0.0.1:8090`".into()),
        Kind::Url => UpstreamUrl::parse(word)
            .map(Value::Url)
            .map_err(String::from),
        Kind::Verbatim => Ok(Value::Verbatim(text.into())),
        _ => Ok(Value::Text(word.into())),
    }
}

pub(crate) fn parse_flag(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// YAML 1.1, which Spring reads, allows `10_000`.
fn number(word: &str) -> Option<f64> {
    word.replace('_', "")
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
}

/// Parses a duration. A bare number is milliseconds.
pub(super) fn duration(word: &str) -> Option<Duration> {
    if let Ok(millis) = word.replace('_', "").parse() {
        return Some(Duration::from_millis(millis));
    }
    // The library would read `1,500s` as a second and a half.
    let span: Span = Some(word)
        .filter(|word| !word.contains([',', ':']))?
        .to_ascii_lowercase()
        .parse()
        .ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours())
        .ok()?
        .try_into()
        .ok()
}

fn address(word: &str) -> Option<SocketAddr> {
    match word.strip_prefix("localhost:") {
        Some(port) => Some((Ipv4Addr::LOCALHOST, port.parse().ok()?).into()),
        None => word.parse().ok(),
    }
}
