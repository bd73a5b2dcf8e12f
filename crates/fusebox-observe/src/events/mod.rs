//! Events, under Resilience4j's names for their types and fields.

pub(crate) mod buffer;

use axum::http::StatusCode;
use fusebox::events::{Event, EventKind};
use fusebox::{Clock, ErrorType, Registry};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use self::buffer::Buffer;
use crate::problem::Problem;

/// How the actuator shows one pattern's events.
pub(crate) struct EventFormat {
    /// The pattern's name in JSON keys, as in `retryEvents` and `retryName`.
    pub(crate) singular: &'static str,
    /// The types that a request may filter by.
    pub(crate) types: &'static [&'static str],
    /// Returns an event's type, or `None` if the event is not shown.
    pub(crate) type_of: fn(&EventKind) -> Option<&'static str>,
    /// Returns a JSON object with the fields beside the event's type, time and instance.
    pub(crate) fields: fn(&EventKind) -> Value,
    /// Returns the buffer of the named instance, or of every instance.
    pub(crate) buffers: fn(&Registry, Option<&str>) -> Vec<Buffer>,
}

/// The end of an event endpoint's path: nothing, `/NAME` or `/NAME/TYPE`.
#[derive(Debug, Deserialize)]
pub(crate) struct Filter {
    pub(crate) name: Option<String>,
    r#type: Option<String>,
}

impl EventFormat {
    /// Returns a test of whether an event is shown and has the type that `filter` asks for.
    pub(crate) fn matcher(
        &self,
        filter: &Filter,
    ) -> Result<impl Fn(&Event) -> bool + use<>, Problem> {
        let wanted = filter
            .r#type
            .as_deref()
            .map(|name| self.find_type(name))
            .transpose()?;
        let type_of = self.type_of;
        Ok(move |event: &Event| {
            type_of(&event.kind).is_some_and(|actual| wanted.is_none_or(|wanted| wanted == actual))
        })
    }

    pub(crate) fn to_json(&self, event: &Event, clock: &Clock) -> Value {
        let time = Timestamp::try_from(clock.wall_time(event.at)).unwrap_or_default();
        let mut json = (self.fields)(&event.kind);
        json["type"] = (self.type_of)(&event.kind).into();
        json["creationTime"] = format!("{time:.6}").into();
        json[format!("{}Name", self.singular)] = event.name().into();
        json
    }

    fn find_type(&self, name: &str) -> Result<&'static str, Problem> {
        let found = self
            .types
            .iter()
            .find(|known| known.eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| {
            let detail = format!("the types of event are {}", self.types.join(", "));
            Problem(StatusCode::NOT_FOUND, detail)
        })
    }
}

/// The [`EventFormat::fields`] of a pattern whose events have none.
pub(crate) fn no_fields(_: &EventKind) -> Value {
    json!({})
}

/// Returns the field `errorMessage` of an event that reports an error.
pub(crate) fn error_message(error: Option<&ErrorType>) -> String {
    error.map_or("an error with no type".into(), ErrorType::to_string)
}
