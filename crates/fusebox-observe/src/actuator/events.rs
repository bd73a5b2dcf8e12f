//! The endpoints that list a pattern's buffered events.

use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use serde::Serializer;

use crate::events::buffer::in_order;
use crate::events::{EventFormat, Filter};
use crate::problem::Problem;
use crate::state::Shared;

pub(super) async fn list(
    format: &'static EventFormat,
    State(admin): Shared,
    Path(filter): Path<Filter>,
) -> Response {
    admin
        .read(move |admin| {
            let is_wanted = format.matcher(&filter)?;
            let mut buffers = (format.buffers)(&admin.registry, filter.name.as_deref());
            if let Some(name) = filter.name.filter(|_| buffers.is_empty()) {
                return Err(Problem::unknown(format.singular, &name));
            }
            for buffer in &mut buffers {
                buffer.trim(&is_wanted);
            }
            let items = in_order(&buffers).map(|(event, clock)| format.to_json(event, clock));
            let mut body = format!(r#"{{"{}Events":"#, format.singular).into_bytes();
            _ = serde_json::Serializer::new(&mut body).collect_seq(items);
            body.push(b'}');
            Ok(([(CONTENT_TYPE, "application/json")], body))
        })
        .await
}
