//! Prints the public API in a rustdoc JSON file, one item to a line.

use std::error::Error;

use public_api::Builder;

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args().nth(1).ok_or("usage: list FILE.json")?;
    let api = Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .omit_auto_derived_impls(true)
        .build()?;
    for item in api.items() {
        let line = item.to_string();
        if !is_auto_trait_noise(&line) {
            println!("{line}");
        }
    }
    Ok(())
}

/// Of the auto traits, only a type's lack of `Send` or `Sync` is listed. Losing either breaks
/// callers, and a private field is enough to cause it.
fn is_auto_trait_noise(line: &str) -> bool {
    const NOISE: [&str; 7] = [
        " core::marker::Send for ",
        " core::marker::Sync for ",
        "core::marker::Freeze for ",
        "core::marker::Unpin for ",
        "core::marker::UnsafeUnpin for ",
        "::UnwindSafe for ",
        "::RefUnwindSafe for ",
    ];
    line.starts_with("impl") && NOISE.iter().any(|noise| line.contains(noise))
}
