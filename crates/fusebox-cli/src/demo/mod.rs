//! `fusebox demo`: stories of an outage, told with the real proxy and the real consumer.

mod buttons;
mod narrator;
mod page;
mod queue;
mod service;
mod visitor;

use std::time::Duration;

use tokio::time::timeout;

use crate::args::Story;
use crate::error::Error;

const ONCE_TIMEOUT: Duration = Duration::from_secs(28);

pub(crate) async fn run(story: Story, once: bool) -> Result<(), Error> {
    match story {
        Story::Page => page::run(once).await,
        Story::Queue => queue::run(once).await,
    }
}

/// Runs the one outage of `--once`, and fails if it does not end in time.
async fn in_time(outage: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    timeout(ONCE_TIMEOUT, outage)
        .await
        .unwrap_or(Err(Error::DemoIncomplete))
}
