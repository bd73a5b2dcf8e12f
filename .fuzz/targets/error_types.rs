//! An error type reads back as itself, and no list takes in a refusal that it does not name.

#![no_main]

use fusebox::ErrorType;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let types = Vec::from_iter(
        text.lines()
            .take(4)
            .filter_map(|text| text.parse::<ErrorType>().ok()),
    );
    for one in &types {
        assert_eq!(one.to_string().parse().as_ref(), Ok(one));
        assert!(one.covers(one) && !(one.is_refusal() && one.fails_by_default()));
        assert_eq!(ErrorType::ANY.covers(one), !one.is_refusal());
        assert!(
            types
                .iter()
                .all(|other| !other.covers(one) || other == one || !one.is_refusal())
        );
    }
});
