use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use fusebox::{Error, ThreadPool};

use crate::support::{Task, UP, eventually, millis};

/// A call that holds its thread until the sender is dropped.
pub(crate) fn held() -> (
    mpsc::Sender<()>,
    impl FnOnce() -> Result<u32, &'static str> + Send,
) {
    let (hold, released) = mpsc::channel();
    (hold, move || released.recv().map_or(UP, |()| UP))
}

#[test]
fn it_fills_the_core_then_the_queue_then_grows_and_then_refuses() {
    let pool = ThreadPool::builder("files")
        .threads(2, 3)
        .queue(2)
        .keep_alive(millis(1))
        .build()
        .unwrap();
    let mut calls = Vec::new();
    for expected in [(1, 0), (2, 0), (2, 1), (2, 2), (3, 2)] {
        let (hold, call) = held();
        calls.push((hold, Task::waiting(pool.call_async(call))));
        assert_eq!((pool.metrics().threads, pool.metrics().queued), expected);
    }
    assert!(matches!(pool.call(|| UP), Err(Error::BulkheadFull(_))));

    let (holds, mut calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
    drop(holds);
    for call in &mut calls {
        eventually(|| call.run() == Some(Ok(7)));
    }
    eventually(|| pool.metrics().threads == 2);
}

#[test]
fn with_no_queue_one_call_after_another_is_never_refused() {
    let pool = ThreadPool::builder("files")
        .threads(1, 1)
        .queue(0)
        .build()
        .unwrap();
    (0..2000).for_each(|_| assert_eq!(pool.call(|| UP), Ok(7)));
}

#[test]
fn a_panic_reaches_its_caller_and_does_not_shrink_the_pool() {
    let pool = ThreadPool::builder("files").threads(2, 2).build().unwrap();
    for _ in 0..5 {
        let panic = catch_unwind(AssertUnwindSafe(|| {
            pool.call(|| -> Result<(), ()> { panic!("expected") })
        }));
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"expected"));
    }
    let together = Arc::new(Barrier::new(2));
    thread::scope(|scope| {
        for together in [together.clone(), together] {
            scope.spawn(|| pool.call(move || Ok::<_, ()>(together.wait())).unwrap());
        }
    });
    assert_eq!(pool.metrics().threads, 2);
}

#[test]
fn a_call_given_up_in_the_queue_frees_its_place_and_never_runs() {
    let pool = ThreadPool::builder("files")
        .threads(1, 1)
        .queue(1)
        .build()
        .unwrap();
    let (hold, call) = held();
    let (ran, has_run) = mpsc::channel();
    let _running = Task::waiting(pool.call_async(call));
    drop(Task::waiting(pool.call_async(move || ran.send(()))));
    let mut next = Task::waiting(pool.call_async(|| UP));
    drop(hold);
    eventually(|| next.run().is_some());
    assert!(has_run.recv().is_err());
}

#[test]
fn its_threads_end_with_its_last_handle() {
    thread_local!(static ALIVE: std::cell::Cell<Option<mpsc::Sender<()>>> = const { std::cell::Cell::new(None) });
    let (alive, ended) = mpsc::channel();
    let pool = ThreadPool::builder("files").build().unwrap();
    pool.call(|| {
        ALIVE.set(Some(alive));
        UP
    })
    .unwrap();
    drop(pool);
    assert!(ended.recv().is_err());
}
