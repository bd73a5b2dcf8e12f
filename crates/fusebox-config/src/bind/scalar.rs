//! One value's text to its type.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use http::Uri;
use jiff::{Span, SpanRelativeTo};

use crate::UpstreamUrl;
use crate::read::is_same_name;
use crate::schema::Kind;
use crate::value::Value;

/// The error says what the value must be. It never repeats the text, which may be a secret.
pub(super) fn parse(text: &str, kind: &Kind) -> Result<Value, String> {
    let word = text.trim();
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("UTF-8 text; save the file as UTF-8".into());
    }
    match *kind {
        Kind::Flag => flag(word)
            .map(Value::Flag)
            .ok_or_else(|| "true or false".into()),
        Kind::Whole(min, max) => number(word)
            .filter(|n| n.fract() == 0.0 && (min as f64..=max as f64).contains(n))
            .map(Value::Number)
            .ok_or_else(|| format!("a whole number from {min} to {max}")),
        Kind::Number(is_valid, range) => number(word)
            .filter(|n| is_valid(*n))
            .map(Value::Number)
            .ok_or_else(|| format!("a number {range}")),
        Kind::Duration(min) => match duration(word) {
            Some(duration) if duration >= min => Ok(Value::Duration(duration)),
            Some(_) => Err(format!("at least {min:?}")),
            None => Err("a duration that is not negative, such as `500ms`, `5s` or `PT1M`".into()),
        },
        Kind::Amount => (number(word).filter(|n| *n > 0.0).map(Value::Number))
            .or_else(|| {
                duration(word)
                    .filter(|it| !it.is_zero())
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
        Kind::Url => url(word).map(Value::Url).map_err(String::from),
        Kind::Verbatim => Ok(Value::Verbatim(text.into())),
        _ => Ok(Value::Text(word.into())),
    }
}

pub(crate) fn flag(word: &str) -> Option<bool> {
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

/// A bare number is milliseconds.
pub(super) fn duration(word: &str) -> Option<Duration> {
    if let Ok(millis) = word.replace('_', "").parse() {
        return Some(Duration::from_millis(millis));
    }
    // The library would read `1,500s` as a second and a half.
    let span: Span = Some(word)
        .filter(|it| !it.contains([',', ':']))?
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

fn url(word: &str) -> Result<UpstreamUrl, &'static str> {
    const EXAMPLE: &str = "a URL such as `http://127.0.0.1:8080`";
    let uri: Uri = word.parse().map_err(|_| EXAMPLE)?;
    let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
        return Err(EXAMPLE);
    };
    if !matches!(scheme, "http" | "https") {
        return Err("an `http://` or `https://` URL");
    }
    if authority.as_str().contains('@') || word.contains(['?', '#']) {
        return Err("a URL with no user name, password, query or fragment");
    }
    let has_port = authority.as_str() != authority.host();
    if authority.host().is_empty() || has_port && authority.port_u16().is_none_or(|port| port == 0)
    {
        return Err("a URL with a host, and a port from 1 to 65535");
    }
    // `Uri` reads no path as `/`, but the two differ: only a path replaces the route's prefix.
    let has_path = uri.path() != "/" || word.ends_with('/');
    Ok(UpstreamUrl {
        has_tls: scheme == "https",
        authority: authority.clone(),
        path: has_path.then(|| uri.path().into()),
        is_indirect: false,
    })
}
