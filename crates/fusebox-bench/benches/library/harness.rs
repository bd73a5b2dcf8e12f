//! Runs contenders in alternating time slices, so that the machine's noise falls on all of them
//! alike.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, thread};

use tokio::runtime::{Builder, Runtime};

pub(crate) const MANY: &[usize] = &[1, 2, 64];

const ROUNDS: usize = 15;
const SLICE: Duration = Duration::from_millis(20);

/// One way to make a case's calls.
pub(crate) struct Contender<'a> {
    name: &'static str,
    run: Box<Run<'a>>,
}

/// Makes this many calls on the current thread.
type Run<'a> = dyn Fn(&Runtime, usize) + Sync + 'a;

impl<'a> Contender<'a> {
    pub(crate) fn blocking<T>(name: &'static str, call: impl Fn(usize) -> T + Sync + 'a) -> Self {
        let run = move |_: &Runtime, calls| {
            for index in 0..calls {
                black_box(&call(index));
            }
        };
        Self {
            name,
            run: Box::new(run),
        }
    }

    /// `start` runs once on each thread, and gives the function that makes one call.
    pub(crate) fn asynchronous<T, C: AsyncFnMut(usize) -> T>(
        name: &'static str,
        start: impl Fn() -> C + Sync + 'a,
    ) -> Self {
        let run = move |runtime: &Runtime, calls| {
            runtime.block_on(async {
                let mut call = start();
                for index in 0..calls {
                    black_box(&call(index).await);
                }
            });
        };
        Self {
            name,
            run: Box::new(run),
        }
    }

    /// Nanoseconds for each call, as each of `threads` threads sees it.
    fn time(&self, threads: usize, calls: usize) -> f64 {
        let start = Barrier::new(threads);
        let work = || {
            let runtime = runtime();
            start.wait();
            let started = Instant::now();
            (self.run)(&runtime, calls);
            (started, Instant::now())
        };
        let spans: Vec<_> = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap())
                .collect()
        });
        let started = spans.iter().map(|span| span.0).min().unwrap();
        let ended = spans.iter().map(|span| span.1).max().unwrap();
        (ended - started).as_nanos() as f64 / calls as f64
    }
}

pub(crate) fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Prints a Markdown table, a row as each case finishes.
pub(crate) struct Table {
    filters: Vec<String>,
}

impl Table {
    pub(crate) fn from_args() -> Self {
        println!("| case | threads | Fusebox, ns | peers, ns | against the fastest |");
        println!("|---|---|---|---|---|");
        Self {
            filters: env::args()
                .skip(1)
                .filter(|arg| !arg.starts_with('-'))
                .collect(),
        }
    }

    /// Times a case at 1 and 2 threads. Fusebox is the first contender.
    pub(crate) fn row(&self, case: &str, contenders: &[Contender<'_>]) {
        self.row_at(case, &[1, 2], contenders);
    }

    pub(crate) fn row_at(&self, case: &str, threads: &[usize], contenders: &[Contender<'_>]) {
        if !self.filters.is_empty() && !self.filters.iter().any(|filter| case.contains(filter)) {
            return;
        }
        for &threads in threads {
            let medians = medians(contenders, threads);
            let peers = contenders.iter().zip(&medians).skip(1);
            let peers: Vec<_> = peers
                .map(|(peer, ns)| format!("{} {ns:.1}", peer.name))
                .collect();
            let ours = medians[0];
            let peers = peers.join(", ");
            let ratio = medians[1..].iter().copied().fold(f64::INFINITY, f64::min) / ours;
            println!("| {case} | {threads} | {ours:.1} | {peers} | {ratio:.2}x |");
        }
    }
}

fn medians(contenders: &[Contender<'_>], threads: usize) -> Vec<f64> {
    let calls_in_a_slice = |contender: &Contender<'_>| {
        let scale = |calls| (SLICE.as_nanos() as f64 / contender.time(threads, calls)) as usize + 1;
        scale(scale(scale(1000)))
    };
    let calls: Vec<_> = contenders.iter().map(calls_in_a_slice).collect();
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for (index, contender) in contenders.iter().enumerate() {
            samples[index].push(contender.time(threads, calls[index]));
        }
    }
    let median =
        |mut sample: Vec<f64>| *sample.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1;
    samples.into_iter().map(median).collect()
}
