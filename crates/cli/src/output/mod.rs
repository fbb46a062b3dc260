//! Prints results, either for people or for programs.

mod live;
pub(crate) mod text;

use std::io::{IsTerminal, Write};

pub(crate) use live::LiveOutput;
use serde::Serialize;
use text::{Line, Tone, line};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum OutputFormat {
    Json,
    Yaml,
}

/// A command's result.
pub(crate) trait CommandResult: Serialize {
    fn lines(&self) -> Vec<Line>;
}

pub(crate) struct Output {
    format: Option<OutputFormat>,
    is_terminal: bool,
    has_colour: bool,
}

impl Output {
    pub(crate) fn new(format: Option<OutputFormat>) -> Self {
        let is_terminal = is_capable(&std::io::stdout());
        Output { format, is_terminal, has_colour: is_terminal && wants_colour() }
    }

    pub(crate) fn report(&self, report: &impl CommandResult) {
        match self.format {
            None => self.print(&report.lines()),
            Some(format) => write(&structured(format, report)),
        }
    }

    /// Prints a line of progress. It goes to standard error if standard output is for a program.
    pub(crate) fn step(&self, step: Line) {
        match self.format {
            None => self.print(&[step]),
            Some(_) => print_to_stderr(&step),
        }
    }

    fn print(&self, lines: &[Line]) {
        write(&lines.iter().map(|line| line.render(self.has_colour) + "\n").collect::<String>());
    }
}

fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
        // A console on Windows prints escape sequences as text until it is told otherwise.
        && anstyle_query::windows::enable_ansi_colors() != Some(false)
}

fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn structured(format: OutputFormat, report: &impl Serialize) -> String {
    let text = match format {
        OutputFormat::Json => serde_json::to_string_pretty(report).unwrap_or_default() + "\n",
        OutputFormat::Yaml => serde_yaml::to_string(report).unwrap_or_default(),
    };
    // JSON escapes only the first 32 control characters.
    let escape =
        |c: char| if c != '\n' && text::is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(escape).collect()
}

/// Writes to standard output and ignores errors, so that a closed pipe cannot stop a command halfway through.
pub(crate) fn write(text: &str) {
    let mut stdout = std::io::stdout().lock();
    let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
}

fn print_to_stderr(line: &Line) {
    let mut stderr = std::io::stderr();
    let _ = writeln!(stderr, "{}", line.render(is_capable(&stderr) && wants_colour()));
}

pub(crate) fn error(message: &str) {
    print_to_stderr(&line(Tone::Bad, "error: ").add(Tone::Plain, message));
}

/// Prints a remark that is no part of the result.
pub(crate) fn note(message: &str) {
    print_to_stderr(&line(Tone::Dim, message));
}

pub(crate) fn warning(message: &str) {
    print_to_stderr(&line(Tone::Busy, "Warning: ").add(Tone::Plain, message));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_and_yaml_carry_no_control_characters() {
        let value = serde_json::json!({"message": "a\x1b[2J\u{9b}\u{7f}\u{202e}"});
        for format in [OutputFormat::Json, OutputFormat::Yaml] {
            let printed = structured(format, &value);
            assert!(printed.is_ascii() && !printed.contains(['\x1b', '\x7f']), "{printed}");
            assert_eq!(serde_yaml::from_str::<serde_json::Value>(&printed).unwrap(), value);
        }
    }
}
