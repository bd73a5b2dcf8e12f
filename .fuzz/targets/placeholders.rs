//! Placeholders that may refer to each other end, and a variable's value is never printed as text.

#![no_main]

use fusebox_config::Loader;

/// Too long for the fuzzer to write by itself.
const SECRET: &str =
    "a-secret-that-no-input-is-long-enough-to-hold-0123456789-0123456789-0123456789";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines().filter(|line| line.len() < SECRET.len());
    let mut next = || lines.next().unwrap_or_default();
    let report = Loader::new()
        .set("fuzz", "fusebox.routes.r.upstream", "http://app")
        .set(
            "fuzz",
            "fusebox.routes.r.requestHeaders.Authorization",
            next(),
        )
        .set(
            "fuzz",
            "fusebox.routes.r.timeLimiter.timeoutDuration",
            next(),
        )
        .set("fuzz", "a.b", next())
        .environment([("A", next()), ("B", next()), ("S", SECRET)])
        .check();
    let findings = report.diagnostics().iter().map(ToString::to_string);
    assert!(
        findings
            .chain([report.to_string(), report.to_json()])
            .all(|output| !output.contains(SECRET))
    );
});
