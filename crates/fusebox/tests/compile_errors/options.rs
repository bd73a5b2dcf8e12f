use std::io::Result;

use fusebox::guard;

#[guard]
fn nothing_named() -> Result<()> {
    Ok(())
}

#[guard(circuit_breaker = "a")]
fn unknown_option() -> Result<()> {
    Ok(())
}

#[guard(name = "a", name = "b")]
fn named_twice() -> Result<()> {
    Ok(())
}

#[guard(name = "a", pipeline = PIPELINE)]
fn names_and_pipeline() -> Result<()> {
    Ok(())
}

#[guard(name = "a", fallback = "other")]
fn quoted_fallback() -> Result<()> {
    Ok(())
}

#[guard(name = "a")]
fn no_result() {}

#[guard(name = "a", fallback = other)]
fn unnamed_argument(_: u32) -> Result<()> {
    Ok(())
}

#[guard(name = "a")]
fn changing_argument(mut batch: Vec<u32>) -> Result<()> {
    batch.clear();
    Ok(())
}

fn main() {}
