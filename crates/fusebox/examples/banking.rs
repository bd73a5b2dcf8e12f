//! A login service with eight workers calls an account service that starts to hang. How many of its
//! other requests, which need no account, are still served?
//!
//! `cargo run --example banking`

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use fusebox::breaker::{Rate, Window};
use fusebox::{Breaker, Pipeline, ThreadPool, TimeLimiter};

const WORKERS: usize = 8;
/// The number of requests. Half are logins, and one arrives every 2 ms.
const REQUESTS: usize = 1000;
const LOGINS_BEFORE_THE_HANG: usize = 50;
/// A response that takes longer is no use to the customer.
const PATIENCE: Duration = Duration::from_secs(1);

type Failure = Box<dyn std::error::Error>;

fn main() -> Result<(), Failure> {
    let (without, with) = compare()?;
    println!("The account service hangs. Of the requests that do not need it,");
    println!("  without protection {without:5.1}% are served in time,");
    println!("  with protection    {with:5.1}% are.");
    Ok(())
}

fn compare() -> Result<(f64, f64), Failure> {
    let account = start_account_service()?;
    let without = share_served(move || drop(fetch_account(account)));

    // The pool keeps hung calls off the workers, the time limiter frees the worker that waits for
    // one, and the breaker soon stops them waiting at all.
    let pool = ThreadPool::builder("accounts")
        .threads(2, 2)
        .queue(2)
        .build()?;
    let rule = Rate {
        window: Window::Calls(10),
        minimum_calls: 5,
        ..Rate::default()
    };
    let pipeline = Pipeline::builder()
        .breaker(Breaker::builder("accounts").rule(rule).build()?)
        .time_limiter(
            TimeLimiter::builder("accounts")
                .limit(Duration::from_millis(200))
                .build()?,
        )
        .build();
    let account = start_account_service()?;
    let with = share_served(move || drop(pipeline.call_on(&pool, move || fetch_account(account))));
    Ok((without, with))
}

/// Starts the account service, which responds at first. After that it accepts connections, and
/// never responds.
fn start_account_service() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        let mut connections = listener.incoming().flatten();
        for mut connection in connections.by_ref().take(LOGINS_BEFORE_THE_HANG) {
            let _ = connection.write_all(b"balance: 100");
        }
        let _ignored: Vec<_> = connections.take(REQUESTS).collect();
    });
    Ok(address)
}

fn fetch_account(address: SocketAddr) -> io::Result<String> {
    let mut account = String::new();
    TcpStream::connect(address)?.read_to_string(&mut account)?;
    Ok(account)
}

/// Runs the login service under load, and gives the percentage of other requests served in time.
fn share_served(log_in: impl Fn() + Clone + Send + 'static) -> f64 {
    let (requests, queue) = mpsc::sync_channel::<(bool, Instant)>(REQUESTS);
    let queue = Arc::new(Mutex::new(queue));
    let served = Arc::new(AtomicUsize::new(0));
    for _ in 0..WORKERS {
        let queue = queue.clone();
        let served = served.clone();
        let log_in = log_in.clone();
        let next_request = move || queue.lock().ok()?.recv().ok();
        thread::spawn(move || {
            while let Some((is_login, sent)) = next_request() {
                if is_login {
                    log_in();
                } else if sent.elapsed() < PATIENCE {
                    served.fetch_add(1, Relaxed);
                }
            }
        });
    }
    for number in 0..REQUESTS {
        let _ = requests.send((number % 2 == 0, Instant::now()));
        thread::sleep(Duration::from_millis(2));
    }
    thread::sleep(PATIENCE);
    100.0 * served.load(Relaxed) as f64 / (REQUESTS / 2) as f64
}

#[test]
fn protection_keeps_the_other_requests_served() {
    let (without, with) = compare().unwrap();
    assert!(without < 20.0 && with >= 99.0, "{without}% and {with}%");
}
