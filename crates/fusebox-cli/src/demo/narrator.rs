use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use fusebox::breaker::{State, Transition};
use fusebox::events::{EventKind, Subscription};
use tokio::time::timeout;

const BEAT: Duration = Duration::from_millis(500);

pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const SO_SO: Style = AnsiColor::Yellow.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();

/// Prints a story as a timeline. Colour only repeats what the words say.
pub(super) struct Narrator {
    started: Instant,
}

impl Narrator {
    pub(super) fn new() -> Self {
        Self {
            started: Instant::now(),
        }
    }

    pub(super) fn say(&self, who: &str, style: Style, what: impl Display) {
        let seconds = self.started.elapsed().as_secs_f32();
        print(format_args!(
            "{seconds:>5.1}s  {who:<8} {style}{what}{style:#}"
        ));
    }

    /// Tells a breaker's transitions for one beat of a story, and gives the states that it entered.
    pub(super) async fn follow(&self, events: &mut Subscription) -> Vec<State> {
        let mut states = Vec::new();
        let tell = async {
            while let Some(event) = events.next().await {
                if let EventKind::Transition(transition) = event.kind {
                    self.transition(&transition);
                    states.push(transition.to);
                }
            }
        };
        _ = timeout(BEAT, tell).await;
        states
    }

    fn transition(&self, transition: &Transition) {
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
