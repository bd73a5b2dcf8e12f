//! `fusebox dead-letters`.

use std::collections::BTreeSet;
use std::io::{Write, stdout};

use fusebox_sidecar::dead_letters::wire::{self, FullLetter, Line, Request, Summary};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::signal::ctrl_c;

use super::client::Client;
use super::printable;
use super::table::table;
use crate::args::{Action, DeadLettersArgs};
use crate::error::Error;

/// A longer listing is printed as several tables, so that its memory is bounded.
const ROWS_IN_A_TABLE: usize = 1000;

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
        // Only these have a count to give. A listing may be blocked on a pager, and must still end.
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

/// Prints the lines of a pass as they come.
struct Report<'a> {
    args: &'a DeadLettersArgs,
    progress: ProgressBar,
    rows: Vec<Summary>,
    done: u64,
    failed: u64,
    notes: Vec<String>,
}

impl<'a> Report<'a> {
    fn new(args: &'a DeadLettersArgs) -> Self {
        let progress = ProgressBar::hidden();
        Self {
            args,
            progress,
            rows: Vec::new(),
            done: 0,
            failed: 0,
            notes: Vec::new(),
        }
    }

    fn is_removing(&self) -> bool {
        matches!(self.args.action, Action::Replay | Action::Drop)
    }

    /// Returns the command's result once there is nothing more to read.
    fn take(&mut self, line: Line) -> Option<Result<(), Error>> {
        let printed = match line {
            Line::Start { total } => {
                self.start(total);
                return None;
            }
            Line::Error { error } => return Some(Err(Error::Declined(printable(&error)))),
            Line::End {
                of_others,
                unnamed,
                missing,
            } => {
                return Some(self.end(of_others, unnamed, &missing));
            }
            line => self.step(line),
        };
        self.progress.inc(1);
        let text = printed?;
        let written = self.progress.suspend(|| writeln!(stdout(), "{text}"));
        // A reader that has gone, as `head` does, ends a listing quietly. A replay or drop goes on.
        (written.is_err() && !self.is_removing()).then_some(Ok(()))
    }

    fn start(&mut self, total: Option<u64>) {
        if self.args.json
            || self.args.action == Action::Show
            || total.is_some_and(|total| total < 10)
        {
            return;
        }
        let (progress, template) = match total {
            Some(total) => (
                ProgressBar::new(total),
                "{wide_bar} {pos}/{len}, {eta} left",
            ),
            None => (ProgressBar::new_spinner(), "{spinner} {pos}"),
        };
        self.progress = match ProgressStyle::with_template(template) {
            Ok(style) => progress.with_style(style),
            Err(_) => progress,
        };
    }

    /// Counts one letter, and returns what to print for it.
    fn step(&mut self, line: Line) -> Option<String> {
        *(if matches!(line, Line::Failed { .. }) {
            &mut self.failed
        } else {
            &mut self.done
        }) += 1;
        match line {
            line if self.args.json => Some(json_line(&json!(line))),
            Line::Listed(summary) => {
                self.rows.push(summary);
                let is_full = self.rows.len() == ROWS_IN_A_TABLE;
                is_full.then(|| summary_table(std::mem::take(&mut self.rows)))
            }
            Line::Shown(letter) => Some(shown(&letter)),
            Line::Failed { id, error } => Some(printable(&format!("{id} is kept: {error}"))),
            Line::Removed { .. } | Line::Start { .. } | Line::End { .. } | Line::Error { .. } => {
                None
            }
        }
    }

    fn end(
        &mut self,
        of_others: u64,
        unnamed: u64,
        missing: &BTreeSet<String>,
    ) -> Result<(), Error> {
        if of_others > 0 && self.args.ids.is_empty() {
            self.notes.push(format!(
                "Left out {} of other consumers.",
                letters(of_others)
            ));
        }
        if unnamed > 0 {
            let count = letters(unnamed);
            self.notes.push(format!(
                "Left out {count} with no consumer's name; give those by id."
            ));
        }
        if !missing.is_empty() {
            let ids = printable(&Vec::from_iter(missing.iter().map(String::as_str)).join(", "));
            return Err(Error::NoSuchLetters {
                consumer: self.args.consumer.clone(),
                ids,
            });
        }
        if self.failed > 0 {
            Err(Error::NotReplayed(letters(self.failed)))
        } else {
            Ok(())
        }
    }

    fn finish(self, is_success: bool) {
        self.progress.finish_and_clear();
        if !self.rows.is_empty() {
            _ = writeln!(stdout(), "{}", summary_table(self.rows));
        }
        match self.args.action {
            // A count of none would read as an answer, before an error that says there is none.
            _ if self.done == 0 && !is_success => {}
            Action::Replay => eprintln!("Replayed {}.", letters(self.done)),
            Action::Drop => eprintln!("Dropped {}.", letters(self.done)),
            Action::List | Action::Show if self.done == 0 => eprintln!("Found no dead letters."),
            Action::List | Action::Show => {}
        }
        self.notes.iter().for_each(|note| eprintln!("{note}"));
    }
}

fn letters(count: u64) -> String {
    format!("{count} dead letter{}", if count == 1 { "" } else { "s" })
}

/// Also escapes the control characters that JSON allows, since a terminal acts on some of them.
fn json_line(value: &Value) -> String {
    let escape = |character: char| {
        if character.is_control() {
            format!("\\u{:04x}", u32::from(character))
        } else {
            character.into()
        }
    };
    value.to_string().chars().map(escape).collect()
}

fn summary_table(rows: Vec<Summary>) -> String {
    let header = [
        "ID",
        "CONSUMER",
        "SUBJECT",
        "BYTES",
        "FIRST FAILED",
        "LAST FAILED",
        "REASON",
    ];
    let row = |summary: Summary| {
        let Summary {
            id,
            consumer,
            subject,
            bytes,
            first_failed,
            last_failed,
            reason,
        } = summary;
        let bytes = Some(bytes.to_string());
        [
            Some(id),
            consumer,
            subject,
            bytes,
            first_failed,
            last_failed,
            reason,
        ]
        .map(|cell| cell.unwrap_or("-".into()))
    };
    table(header, rows.into_iter().map(row))
}

fn shown(letter: &FullLetter) -> String {
    let mut lines = vec![format!("Dead letter {}", letter.id)];
    // Some brokers give headers in a new order each time.
    let mut headers = Vec::from_iter(&letter.headers);
    headers.sort_by_key(|(name, _)| name.to_ascii_lowercase());
    lines.extend(
        headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}")),
    );
    lines.push(String::new());
    lines.extend(
        letter
            .body
            .iter()
            .flat_map(|body| body.lines())
            .map(String::from),
    );
    lines.extend(
        letter
            .body_base64
            .iter()
            .map(|body| format!("(in base64) {body}")),
    );
    lines.iter().map(|line| printable(line) + "\n").collect()
}
