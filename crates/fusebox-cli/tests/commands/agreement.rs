//! `fusebox check` agrees with the crates that apply its settings, though it depends on none of them.

use fusebox::{Registry, Tags};
use fusebox_config::Loader;
use fusebox_fleet::{Fleet, InvalidSettings, Settings};

use crate::support::{client, serve};

fn passes_check(text: &str) -> bool {
    let loader = Loader::new()
        .text("app.yml", text)
        .environment::<&str, &str>([]);
    loader.check().diagnostics().is_empty()
}

#[tokio::test]
async fn check_accepts_the_namespaces_that_the_fleet_does() {
    let marks = ('!'..='~')
        .filter(|character| *character != '\'')
        .map(|character| format!("a{character}b"));
    for namespace in marks
        .chain([0, 1, 100, 101].map(|length| "a".repeat(length)))
        .chain(["é".into()])
    {
        // With no URL, it connects to nothing.
        let joined = Fleet::join(&Registry::new(), Settings::new("", &namespace)).await;
        let text = format!("fusebox.fleet: {{redis: 'redis://r', namespace: '{namespace}'}}");
        assert_eq!(
            passes_check(&text),
            joined.unwrap_err() != InvalidSettings::Namespace,
            "{namespace}"
        );
    }
}

#[tokio::test]
async fn check_warns_of_the_tags_that_the_metrics_drop() {
    let registry = Registry::new();
    registry
        .configure::<fusebox::Breaker>("a", fusebox::breaker::Settings::default())
        .unwrap();
    let url = format!(
        "http://{}/metrics",
        serve(fusebox_observe::router(&registry)).await
    );
    for tag in ["name", "kind", "state", "le", "host", "application"] {
        registry.set_tags(None, Tags::from([(tag.into(), "mine".into())]));
        let metrics = client()
            .get(&url)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        let is_applied = metrics.contains(&format!("{tag}=\"mine\""));
        assert_eq!(
            passes_check(&format!("fusebox.metrics.tags.{tag}: mine")),
            is_applied,
            "{tag}"
        );
    }
}
