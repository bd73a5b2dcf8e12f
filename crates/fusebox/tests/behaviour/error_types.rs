use std::io;

use fusebox::{ErrorType, HasErrorType};

fn parse(text: &str) -> ErrorType {
    text.parse().unwrap()
}

#[test]
fn spellings_of_one_type_are_equal() {
    for text in ["HTTP:503", " http:503 ", "HTTP:SERVICE_UNAVAILABLE"] {
        assert_eq!(parse(text), ErrorType::http(503));
    }
    assert_eq!(
        parse("app:out_of_stock"),
        ErrorType::from_static("APP:OUT_OF_STOCK")
    );
    assert_eq!(ErrorType::http(503).to_string(), "HTTP:503");
}

#[test]
fn other_text_is_refused() {
    let long = format!("APP:{}", "X".repeat(200));
    for text in [
        "",
        "HTTP",
        "HTTP:",
        ":X",
        "A:B:C",
        "java.io.IOException",
        "APP:<b>",
        &long,
    ] {
        assert!(text.parse::<ErrorType>().is_err(), "{text}");
    }
}

#[test]
fn broad_types_cover_narrow_ones() {
    for (listed, raised, covers) in [
        ("ANY", "APP:X", true),
        ("ANY", "HTTP:404", true),
        ("ANY", "FUSEBOX:TIMEOUT", true),
        ("ANY", "FUSEBOX:BULKHEAD_FULL", false),
        ("FUSEBOX:ANY", "FUSEBOX:BREAKER_OPEN", false),
        ("FUSEBOX:BULKHEAD_FULL", "FUSEBOX:BULKHEAD_FULL", true),
        ("APP:ANY", "APP:X", true),
        ("APP:ANY", "DB:X", false),
        ("HTTP:ANY", "HTTP:404", true),
        ("HTTP:5XX", "HTTP:503", true),
        ("HTTP:5XX", "HTTP:429", false),
        ("HTTP:4XX", "HTTP:429", true),
        ("HTTP:503", "HTTP:500", false),
        ("MULE:CONNECTIVITY", "HTTP:CONNECTIVITY", true),
        ("MULE:TIMEOUT", "IO:TIMEOUT", true),
        ("HTTP:TIMEOUT", "FUSEBOX:TIMEOUT", true),
        ("HTTP:TIMEOUT", "IO:TIMEOUT", false),
    ] {
        assert_eq!(
            parse(listed).covers(&parse(raised)),
            covers,
            "{listed} over {raised}"
        );
    }
}

#[test]
fn without_a_list_only_the_servers_faults_fail() {
    let failures = [
        "HTTP:500",
        "HTTP:429",
        "HTTP:TIMEOUT",
        "GRPC:UNAVAILABLE",
        "APP:X",
    ];
    assert!(failures.iter().all(|text| parse(text).fails_by_default()));
    let others = [
        "HTTP:404",
        "HTTP:400",
        "GRPC:NOT_FOUND",
        "FUSEBOX:RATE_LIMITED",
    ];
    assert!(!others.iter().any(|text| parse(text).fails_by_default()));
}

#[test]
fn io_errors_name_their_type() {
    let of = |kind| io::Error::from(kind).error_type().unwrap().to_string();
    assert_eq!(of(io::ErrorKind::ConnectionRefused), "IO:CONNECTIVITY");
    assert_eq!(of(io::ErrorKind::TimedOut), "IO:TIMEOUT");
    assert_eq!(of(io::ErrorKind::InvalidData), "IO:OTHER");
}
