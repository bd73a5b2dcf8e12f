//! The commands that talk to a running Fusebox.

mod client;
pub(crate) mod dead_letters;
mod table;

use std::io::{IsTerminal, Write, stdout};
use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

use self::client::Client;
use self::table::Status;
use crate::args::{BreakerArgs, Override, StatusArgs};
use crate::error::Error;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub(crate) async fn status(args: &StatusArgs) -> Result<(), Error> {
    let client = Client::new(&args.remote)?;
    let clear = if args.watch && !args.json && stdout().is_terminal() {
        CLEAR_SCREEN
    } else {
        ""
    };
    loop {
        let text = match fetch_status(&client, args.json).await {
            Ok(text) => text,
            // A watch outlasts a restart of the sidecar.
            Err(error @ Error::Unreachable { .. }) if args.watch && args.json => {
                json!({"error": error.to_string()}).to_string()
            }
            Err(error @ Error::Unreachable { .. }) if args.watch => error.to_string(),
            Err(error) => return Err(error),
        };
        // A reader that has gone, as `head` does, ends the command quietly.
        if writeln!(stdout(), "{clear}{text}").is_err() || !args.watch {
            return Ok(());
        }
        sleep(WATCH_INTERVAL).await;
    }
}

async fn fetch_status(client: &Client, as_json: bool) -> Result<String, Error> {
    let path = ["fusebox", "status"];
    Ok(if as_json {
        client
            .send::<serde_json::Value>(Method::GET, &path, None)
            .await?
            .to_string()
    } else {
        client
            .send::<Status>(Method::GET, &path, None)
            .await?
            .to_string()
    })
}

pub(crate) async fn breaker(args: &BreakerArgs) -> Result<(), Error> {
    let update = match args.action {
        Override::Open => "FORCE_OPEN",
        Override::Close => "CLOSE",
        Override::Disable => "DISABLE",
        Override::Reset => "RESET",
    };
    let path = ["actuator", "circuitbreakers", &args.name];
    let body = json!({"updateState": update});
    let response: serde_json::Value = Client::new(&args.remote)?
        .send(Method::POST, &path, Some(body))
        .await?;
    let state = response["currentState"].as_str().unwrap_or_default();
    _ = writeln!(
        stdout(),
        "{}",
        printable(&format!("{} is now {state}", args.name))
    );
    Ok(())
}

/// Escapes control characters, so that the text cannot move the cursor or forge a line.
fn printable(text: &str) -> String {
    const KEPT: [char; 3] = ['"', '\'', '\\'];
    // A string's `escape_debug` keeps accents and vowel marks, which a character's does not.
    let escape = |piece: &str| {
        let (start, kept) = piece.split_at(piece.trim_end_matches(KEPT).len());
        format!("{}{kept}", start.escape_debug())
    };
    text.split_inclusive(KEPT).map(escape).collect()
}
