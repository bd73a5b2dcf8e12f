//! Any text, as a file of each format, gets a report; one with no errors makes a working registry.

#![no_main]

use fusebox::{Breaker, Pattern};
use fusebox_config::Loader;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // These keys would read files and devices that the fuzzer makes up.
    if text
        .to_ascii_lowercase()
        .replace(['-', '_'], "")
        .replace("profile", "")
        .contains("file")
    {
        return;
    }
    for name in ["app.yml", "app.properties", "app.json"] {
        let report = Loader::new()
            .text(name, text)
            .environment([("SET", "7")])
            .check();
        serde_json::from_str::<serde_json::Value>(&report.to_json()).unwrap();
        drop((
            report.to_string(),
            Vec::from_iter(report.diagnostics().iter().map(ToString::to_string)),
        ));
        let Ok(config) = report.into_config() else {
            continue;
        };
        for breaker in config.registry().unwrap().all::<Breaker>() {
            for _ in 0..5 {
                _ = breaker
                    .call(|| Err::<(), _>(()))
                    .map_err(|error| format!("{error:?}"));
            }
            drop(breaker.events());
        }
    }
});
