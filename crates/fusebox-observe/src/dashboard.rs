//! The dashboard's files, embedded in the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, Redirect};
use axum::routing::get;

const CSS: &str = "text/css; charset=utf-8";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! script {
    ($name:literal) => {
        (
            $name,
            JAVASCRIPT,
            include_str!(concat!("../dashboard/src/", $name)),
        )
    };
}

/// Each asset's path, content type and text.
const ASSETS: &[(&str, &str, &str)] = &[
    ("style.css", CSS, include_str!("../dashboard/src/style.css")),
    (
        "uplot.css",
        CSS,
        include_str!("../dashboard/vendor/uPlot.min.css"),
    ),
    (
        "uplot.js",
        JAVASCRIPT,
        include_str!("../dashboard/vendor/uPlot.iife.min.js"),
    ),
    script!("actions.js"),
    script!("aim.js"),
    script!("api.js"),
    script!("card.js"),
    script!("chart.js"),
    script!("connection.js"),
    script!("dom.js"),
    script!("feed.js"),
    script!("format.js"),
    script!("gauges.js"),
    script!("latency.js"),
    script!("list.js"),
    script!("main.js"),
    script!("measures.js"),
    script!("overrides.js"),
    script!("parts.js"),
    script!("states.js"),
    script!("status-line.js"),
    script!("summary.js"),
    script!("timeline.js"),
    script!("traffic.js"),
];

pub(crate) async fn page() -> Html<&'static str> {
    Html(include_str!("../dashboard/index.html"))
}

/// The page's links are relative, so it works at the root as it does at `/fusebox`.
pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let to_page = get(async || Redirect::temporary("../fusebox"));
    let router = Router::new()
        .route("/fusebox", get(page))
        .route("/fusebox/", to_page);
    ASSETS
        .iter()
        .fold(router, |router, (path, content_type, text)| {
            router.route(
                &format!("/fusebox/{path}"),
                get(([(CONTENT_TYPE, *content_type)], *text)),
            )
        })
}
