//! Command lines as Go's `flag` package reads them, so that existing manifests keep working.

use std::any::TypeId;
use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command};

/// A flag that is accepted for compatibility and has no effect.
#[derive(Clone, Copy)]
pub struct InertFlag {
    name: &'static str,
    is_switch: bool,
    because: &'static str,
}

impl InertFlag {
    /// Declares an inert boolean flag. `because` says why it has no effect.
    pub const fn switch(name: &'static str, because: &'static str) -> Self {
        Self { name, is_switch: true, because }
    }

    /// Declares an inert flag that takes a value. `because` says why it has no effect.
    pub const fn with_value(name: &'static str, because: &'static str) -> Self {
        Self { name, is_switch: false, because }
    }

    /// Describes the flag to clap.
    pub fn to_arg(&self) -> Arg {
        let arg = Arg::new(self.name).long(self.name).hide(true);
        if self.is_switch { arg.value_parser(clap::value_parser!(bool)) } else { arg }
    }

    /// Logs that the flag has no effect, if the command line has it.
    pub fn log_if_given(&self, matches: &ArgMatches) {
        if matches.contains_id(self.name) {
            tracing::info!("--{} has no effect: {}", self.name, self.because);
        }
    }
}

/// Reads `-flag` as `--flag`, and a boolean as `--flag` or `--flag=false`. A repeated flag takes its last
/// value, unless it collects a list. Booleans must state their default.
/// `args` begins with the program's name.
pub fn parse_flags(
    command: Command,
    args: impl IntoIterator<Item = impl Into<OsString>>,
) -> Result<ArgMatches, clap::Error> {
    let command = command.args_override_self(true).mut_args(|arg| {
        if arg.get_value_parser().type_id() != TypeId::of::<bool>() {
            return arg.allow_negative_numbers(true);
        }
        arg.action(ArgAction::Set)
            .value_parser(parse_bool)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
    });
    command.try_get_matches_from(args.into_iter().map(|arg| with_two_dashes(arg.into())))
}

/// Parses a rate per second, for which 0 or less stands for no limit.
pub fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let is_usable = |rate: &f64| rate.is_finite() && (*rate <= 0.0 || *rate >= 0.01);
    text.parse().ok().filter(is_usable).ok_or("expected 0, or a number of at least 0.01")
}

/// Returns an environment variable. An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn with_two_dashes(arg: OsString) -> OsString {
    match arg.to_str() {
        Some("-h" | "-V") | None => arg,
        Some(text) => match text.as_bytes() {
            [b'-', first, ..] if first.is_ascii_alphabetic() => format!("-{text}").into(),
            _ => arg,
        },
    }
}

fn parse_bool(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("expected true or false"),
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, FromArgMatches, Parser};

    use super::*;

    #[derive(Parser, Debug, PartialEq)]
    struct Example {
        #[arg(long, default_value_t = true)]
        elect: bool,
        #[arg(long, default_value_t = 0)]
        v: i32,
        #[arg(long)]
        gates: Vec<String>,
    }

    fn parse(line: &str) -> Result<Example, clap::Error> {
        let command = Example::command().arg(InertFlag::switch("pprof", "there is none").to_arg());
        Example::from_arg_matches(&parse_flags(command, format!("program {line}").split_whitespace())?)
    }

    #[test]
    fn every_spelling_of_a_flag_means_the_same() {
        for line in ["--v=-4 --elect=false", "-v -4 -elect=0", "-pprof --v -4 --elect=F", "-v=-4 -elect=f"] {
            assert_eq!(parse(line).unwrap(), Example { elect: false, v: -4, gates: vec![] }, "{line}");
        }
    }

    #[test]
    fn the_last_value_wins_but_lists_merge() {
        let flags = parse("--v=1 --gates=a --elect=false --v=2 --gates b --elect").unwrap();
        assert_eq!(flags, Example { elect: true, v: 2, gates: vec!["a".into(), "b".into()] });
    }

    #[test]
    fn an_unknown_flag_or_bad_value_is_named() {
        assert!(parse("-colour").unwrap_err().to_string().contains("--colour"));
        assert!(parse("--elect=maybe").unwrap_err().to_string().contains("--elect"));
    }
}
