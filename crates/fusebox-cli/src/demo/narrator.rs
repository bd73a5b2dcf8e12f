use std::fmt::Display;
use std::io::Write;
use std::time::Instant;

use anstyle::{AnsiColor, Style};
use fusebox::breaker::{State, Transition};

pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const SO_SO: Style = AnsiColor::Yellow.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();

/// Prints a story as a timeline. Colour only repeats what the words say.
pub(super) struct Narrator {
    started: Instant,
}

impl Narrator {
    pub(super) fn new() -> Self {
        Self { started: Instant::now() }
    }

    pub(super) fn say(&self, who: &str, style: Style, what: impl Display) {
        let seconds = self.started.elapsed().as_secs_f32();
        print(format_args!("{seconds:>5.1}s  {who:<8} {style}{what}{style:#}"));
    }

    pub(super) fn transition(&self, transition: &Transition) {
        let style = match transition.to {
            State::Closed => GOOD,
            State::HalfOpen => SO_SO,
            _ => BAD,
        };
        self.say("breaker", style.bold(), transition);
    }
}

/// Prints a line. A reader that has gone, as `head` does, is no reason to stop.
pub(super) fn print(line: impl Display) {
    let _ = writeln!(anstream::stdout(), "{line}");
}
