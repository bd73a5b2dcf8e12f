//! Printing a pass over dead letters, with its progress.

use std::collections::BTreeSet;
use std::io::{Write, stdout};

use fusebox_sidecar::dead_letters::wire::{Line, Summary};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::format::{full_letter, json_line, summary_table};
use crate::args::{Action, DeadLettersArgs};
use crate::error::Error;
use crate::remote::printable;

/// A longer listing is printed as several tables, so that its memory is bounded.
const ROWS_IN_A_TABLE: usize = 1000;

/// Prints the lines of a pass as they come.
pub(super) struct Report<'a> {
    pub(super) args: &'a DeadLettersArgs,
    progress: ProgressBar,
    rows: Vec<Summary>,
    done: u64,
    failed: u64,
    notes: Vec<String>,
}

impl<'a> Report<'a> {
    pub(super) fn new(args: &'a DeadLettersArgs) -> Self {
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

    pub(super) fn is_removing(&self) -> bool {
        matches!(self.args.action, Action::Replay | Action::Drop)
    }

    /// Returns the command's result once there is nothing more to read.
    pub(super) fn take(&mut self, line: Line) -> Option<Result<(), Error>> {
        let printed = match line {
            Line::Start { total } => {
                self.start(total);
                return None;
            }
            Line::Error { error } => return Some(Err(Error::Rejected(printable(&error)))),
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
        if matches!(line, Line::Failed { .. }) {
            self.failed += 1;
        } else {
            self.done += 1;
        }
        match line {
            line if self.args.json => Some(json_line(&json!(line))),
            Line::Listed(summary) => {
                self.rows.push(summary);
                let is_full = self.rows.len() == ROWS_IN_A_TABLE;
                is_full.then(|| summary_table(std::mem::take(&mut self.rows)))
            }
            Line::Shown(letter) => Some(full_letter(&letter)),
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

    pub(super) fn finish(self, is_success: bool) {
        self.progress.finish_and_clear();
        if !self.rows.is_empty() {
            _ = writeln!(stdout(), "{}", summary_table(self.rows));
        }
        match self.args.action {
            // A count of zero would look like a result, although an error follows.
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
