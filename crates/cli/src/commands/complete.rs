//! Shell completion.

use std::process::ExitCode;
use std::time::Duration;

use clap::{Command, CommandFactory};

use crate::api::text;
use crate::reported::AnyKind;
use crate::{Cli, connection, output};

/// kubectl completes `kubectl refit` by running a program of this name. That program is a link to the plugin.
pub(crate) const PROGRAM: &str = "kubectl_complete-refit";
/// The last line tells the shell whether to offer files, and whether to add a space.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";
const NO_FILES_OR_SPACE: &str = ":6";

pub(crate) fn script(shell: clap_complete::Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubectl-refit", &mut script);
    output::write(&String::from_utf8_lossy(&script));
}

/// Prints what the last word could become.
pub(crate) async fn for_kubectl(words: &[String]) -> ExitCode {
    let (typed, before) = words.split_last().map_or(("", words), |(typed, before)| (typed, before));
    let mut root = Cli::command();
    root.build();
    let command = before.iter().fold(&root, |command, word| command.find_subcommand(word).unwrap_or(command));
    let (candidates, directive) = match fixed_candidates(command, before.last(), typed) {
        Some(found) => found,
        None => objects(command, before, typed).await,
    };
    let matching = candidates.iter().filter(|candidate| candidate.starts_with(typed));
    output::write(
        &matching
            .map(|candidate| format!("{candidate}\n"))
            .chain([format!("{directive}\n")])
            .collect::<String>(),
    );
    ExitCode::SUCCESS
}

/// Returns the candidates that need no cluster, or `None` where a workload is expected.
fn fixed_candidates(
    command: &Command,
    previous: Option<&String>,
    typed: &str,
) -> Option<(Vec<String>, &'static str)> {
    let spellings = |flag: &clap::Arg| {
        [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|short| format!("-{short}"))]
    };
    let values =
        |flag: &clap::Arg| flag.get_possible_values().iter().map(|value| value.get_name().into()).collect();
    let mut with_value = command.get_opts().filter(|flag| !flag.is_require_equals_set());
    if let Some(flag) =
        with_value.find(|flag| previous.is_some() && spellings(flag).contains(&previous.cloned()))
    {
        let takes_file = ["filename", "kubeconfig"].contains(&flag.get_id().as_str());
        return Some((values(flag), if takes_file { FILES } else { NO_FILES }));
    }
    let candidates = match command.get_positionals().next() {
        _ if typed.starts_with('-') => {
            command.get_arguments().filter_map(|flag| spellings(flag)[0].clone()).collect()
        }
        None => command.get_subcommands().map(|inner| inner.get_name().into()).collect(),
        Some(positional) if positional.get_possible_values().is_empty() => return None,
        Some(positional) => values(positional),
    };
    Some((candidates, NO_FILES))
}

async fn objects(command: &Command, before: &[String], typed: &str) -> (Vec<String>, &'static str) {
    let is_taken = |kind: &AnyKind| {
        matches!(kind, AnyKind::Workload(_)) || matches!(command.get_name(), "status" | "why")
    };
    let Some((word, kind)) =
        typed.split_once('/').and_then(|(word, _)| Some((word, AnyKind::named(word).filter(is_taken)?)))
    else {
        let names = |kind: AnyKind| {
            [kind.resource().kind.to_ascii_lowercase() + "/", format!("{}/", kind.short_name())]
        };
        let mut kinds: Vec<_> = AnyKind::all().filter(is_taken).flat_map(names).collect();
        kinds.dedup();
        return (kinds, NO_FILES_OR_SPACE);
    };
    let value = |names: &[&str]| {
        let apart = before.windows(2).find(|pair| names.contains(&&*pair[0])).map(|pair| &*pair[1]);
        let mut joined = before.iter().filter_map(|word| word.split_once('='));
        apart.or(joined.find(|(flag, _)| names.contains(flag)).map(|(_, value)| value)).map(String::from)
    };
    let flags = connection::ConnectionFlags {
        namespace: value(&["-n", "--namespace"]),
        context: value(&["--context"]),
        kubeconfig: value(&["--kubeconfig"]),
        request_timeout: Duration::from_secs(3),
        ..connection::ConnectionFlags::default()
    };
    let listed = async {
        let api = flags.connect().await?;
        api.list(kind.resource(), &api.namespace, "").await
    };
    let objects = listed.await.unwrap_or_default();
    let names = objects.iter().map(|object| text(object, "/metadata/name"));
    (
        names
            .filter(|name| refit_api::names::is_dns_subdomain(name))
            .map(|name| format!("{word}/{name}"))
            .collect(),
        NO_FILES,
    )
}
