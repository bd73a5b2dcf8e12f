//! Times the library beside its peers: `cargo bench --bench library [-- FILTER]`.

mod breaker;
mod harness;
mod keyed;
mod patterns;
mod pipeline;

fn main() {
    let runtime = harness::runtime();
    // Some peers start their timers when they are built.
    let _entered = runtime.enter();
    let table = harness::Table::from_args();
    breaker::run(&table);
    patterns::run(&table);
    keyed::run(&table);
    pipeline::run(&table);
}
