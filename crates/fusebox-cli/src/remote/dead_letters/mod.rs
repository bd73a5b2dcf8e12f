//! `fusebox dead-letters`.

mod format;
mod report;

use std::io::{Write, stdout};

use fusebox_sidecar::dead_letters::wire::{self, Request, Summary};
use reqwest::Method;
use serde_json::json;
use tokio::signal::ctrl_c;

use self::format::{json_line, summary_table};
use self::report::Report;
use super::client::Client;
use crate::args::{Action, DeadLettersArgs};
use crate::error::Error;

/// The exit code that shells give a command that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

pub(crate) async fn run(args: &DeadLettersArgs) -> Result<(), Error> {
    let client = Client::new(&args.remote)?;
    if args.held {
        return list_held(&client, args).await;
    }
    let request = Request {
        action: match args.action {
            Action::List => wire::Action::List,
            Action::Show => wire::Action::Show,
            Action::Replay => wire::Action::Replay,
            Action::Drop => wire::Action::Drop,
        },
        ids: args.ids.iter().cloned().collect(),
        all: args.all,
    };
    request.selection().map_err(Error::Usage)?;
    let mut report = Report::new(args);
    let result = tokio::select! {
        biased;
        // Only a replay or drop has a count to print. A listing may be blocked on a pager, and must still end.
        Ok(()) = ctrl_c(), if report.is_removing() => None,
        result = follow(&client, &request, &mut report) => Some(result),
    };
    report.finish(matches!(result, Some(Ok(()))));
    result.unwrap_or_else(|| {
        eprintln!(
            "Interrupted. A letter in progress is still finished; `list` shows what is left."
        );
        std::process::exit(INTERRUPTED)
    })
}

/// Starts a pass, and reports its lines until the last.
async fn follow(client: &Client, request: &Request, report: &mut Report<'_>) -> Result<(), Error> {
    let path = [
        "fusebox",
        "consumers",
        &report.args.consumer,
        "dead-letters",
    ];
    let mut lines = client.stream(&path, json!(request)).await?;
    loop {
        if let Some(result) = report.take(lines.next().await?) {
            return result;
        }
    }
}

async fn list_held(client: &Client, args: &DeadLettersArgs) -> Result<(), Error> {
    if args.action != Action::List {
        return Err(Error::Usage(
            "`--held` goes only with `list`; held messages are left alone",
        ));
    }
    let path = ["fusebox", "consumers", &args.consumer, "held"];
    let held: Vec<Summary> = client.send(Method::GET, &path, None).await?;
    if args.json {
        _ = held
            .iter()
            .try_for_each(|summary| writeln!(stdout(), "{}", json_line(&json!(summary))));
    } else if held.is_empty() {
        eprintln!("No message is held.");
    } else {
        _ = writeln!(stdout(), "{}", summary_table(held));
    }
    Ok(())
}
