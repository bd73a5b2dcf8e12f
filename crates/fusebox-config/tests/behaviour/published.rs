//! What is published from the schema must be up to date. `FUSEBOX_PUBLISH=1` writes it anew.

use std::{env, fs};

use crate::support::{clean, file};

#[test]
fn the_json_schema_and_the_reference_page_are_current() {
    for (name, current) in [
        ("fusebox.schema.json", fusebox_config::json_schema()),
        ("keys.md", fusebox_config::reference_page()),
    ] {
        let path = format!("../../docs/{name}");
        if env::var_os("FUSEBOX_PUBLISH").is_some() {
            fs::write(&path, &current).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == current,
            "{path} is out of date; run the tests with FUSEBOX_PUBLISH=1"
        );
    }
}

#[test]
fn every_snippet_of_configuration_in_the_manual_passes() {
    let pages = fs::read_dir("../../docs")
        .unwrap()
        .map(|page| page.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|path| fs::read_to_string(path).unwrap());
    let manual: String = pages.collect();
    for (fence, name) in [("```yaml\n", "app.yml"), ("```json\n[", "rules.json")] {
        let starts = Vec::from_iter(
            manual
                .match_indices(fence)
                .map(|(at, _)| at + "```yaml".len()),
        );
        assert!(!starts.is_empty());
        for start in starts {
            clean(&file(name, manual[start..].split_once("```").unwrap().0));
        }
    }
}
