//! `fusebox check`.

use std::io::{self, BufWriter, ErrorKind, Write};

use fusebox_config::{Level, Report};

use crate::args::CheckArgs;
use crate::error::Error;

pub(crate) fn run(args: &CheckArgs) -> Result<(), Error> {
    // The process is about to end, and freeing a large report takes a tenth of the time.
    let report = std::mem::ManuallyDrop::new(args.sources.loader().check());
    let mut out = BufWriter::new(io::stdout().lock());
    let written = if args.json {
        writeln!(out, "{}", report.to_json())
    } else {
        write_text(&report, &mut out)
    };
    // A reader that has seen enough, as `head` has, does not change the verdict.
    if let Err(error) = written.and_then(|()| out.flush())
        && error.kind() != ErrorKind::BrokenPipe
    {
        return Err(error.into());
    }
    let has_failed =
        report.count(Level::Error) > 0 || args.strict && report.count(Level::Warning) > 0;
    if has_failed {
        Err(Error::CheckFailed)
    } else {
        Ok(())
    }
}

/// The findings come last, where a terminal leaves them in sight.
fn write_text(report: &Report, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{report}")?;
    for diagnostic in report.diagnostics() {
        writeln!(out, "{diagnostic}\n")?;
    }
    let counts =
        [Level::Error, Level::Warning, Level::Note].map(|level| match report.count(level) {
            1 => format!("1 {level}"),
            count => format!("{count} {level}s"),
        });
    writeln!(out, "{}", counts.join(", "))
}
