//! Shows a report that changes. A terminal has it redrawn, and a pipe gets each change as new lines.

use terminal_size::{Height, Width, terminal_size};

use super::text::Line;
use super::{CommandResult, Output, OutputFormat, structured, write};

pub(crate) struct LiveOutput<'a> {
    out: &'a Output,
    /// What was last shown.
    shown: Vec<String>,
}

impl<'a> LiveOutput<'a> {
    pub(crate) fn new(out: &'a Output) -> Self {
        LiveOutput { out, shown: Vec::new() }
    }

    /// Shows the latest state. A pipe gets the lines of `log` instead, without those that it got the last time.
    pub(crate) fn show(&mut self, report: &impl CommandResult, log: &[Line]) {
        if self.out.is_terminal && self.out.format.is_none() {
            return self.redraw(&report.lines());
        }
        let pieces = match self.out.format {
            Some(format @ OutputFormat::Json) => vec![structured(format, report)],
            Some(format @ OutputFormat::Yaml) => vec![format!("---\n{}", structured(format, report))],
            None => log.iter().map(|line| line.render(false) + "\n").collect(),
        };
        pieces.iter().filter(|piece| !self.shown.contains(piece)).for_each(|piece| write(piece));
        self.shown = pieces;
    }

    fn redraw(&mut self, lines: &[Line]) {
        let (Width(width), Height(height)) = terminal_size().unwrap_or((Width(80), Height(24)));
        let rows = lines.iter().flat_map(|line| line.wrapped(width.into()));
        // The cursor cannot go back to a row that has scrolled away.
        let rows = rows.take(usize::from(height).saturating_sub(1).max(1));
        let rows: Vec<_> = rows.map(|row| row.render(self.out.has_colour)).collect();
        if rows != self.shown {
            write(&frame(self.shown.len(), &rows));
            self.shown = rows;
        }
    }
}

/// Draws over the last `old_rows`. It leaves no mode changed, so an interrupt needs no cleaning up.
fn frame(old_rows: usize, rows: &[String]) -> String {
    const NO_WRAP: &str = "\x1b[?7l";
    const WRAP: &str = "\x1b[?7h";
    const CLEAR_ROW: &str = "\x1b[2K";
    const CLEAR_BELOW: &str = "\x1b[J";
    let up = if old_rows == 0 { String::new() } else { format!("\x1b[{old_rows}F") };
    let rows: String = rows.iter().map(|row| format!("{CLEAR_ROW}{row}\n")).collect();
    format!("{up}{NO_WRAP}{rows}{CLEAR_BELOW}{WRAP}")
}
